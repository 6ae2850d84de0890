"""The recovery layer for LLM agents.

An agent fails in two ways: the call breaks, or the answer is wrong. `Agent` handles both in one bounded loop. It backs
off, falls back, judges each draft, sends the reasons back, and returns an answer only if one passed.
"""

import atexit as _atexit
import os as _os

from . import _native
from ._agent import Agent, Chat, Pipeline, clear_cache, pipeline
from ._batch import Pause, Progress, Report, Row, Summary, abatch, batch
from ._errors import Error, Fail, Failed, Invalid, Rejected, Retry, RunError, Timeout
from ._events import (
    AttemptEvent,
    DownloadEvent,
    Event,
    OutcomeEvent,
    PartialEvent,
    RequestEvent,
    RestartEvent,
    StageEvent,
    StderrEvent,
    TextEvent,
    ToolEvent,
    ToolResultEvent,
    VerdictEvent,
    WaitEvent,
)
from ._image import Image
from ._judge import Judge, ajudge, judge
from ._ledger import Review, Run, review, runs
from ._policy import PolicyResult, arun_with_policy, retry, run_with_policy
from ._records import (
    Attempt,
    Brief,
    CheckContext,
    Draft,
    Finding,
    Outcome,
    PassedOver,
    ToolContext,
    ToolRecord,
    ToolRequest,
    Totals,
    Usage,
    Verdict,
    Wait,
)
from ._result import Result
from ._settings import Settings
from ._stream import Stream
from ._tool import Tool, tool
from ._transport import Transport, outcome_of, wrap

__version__ = _native.VERSION

__all__ = [
    "Agent",
    "Attempt",
    "AttemptEvent",
    "Brief",
    "Chat",
    "CheckContext",
    "DownloadEvent",
    "Draft",
    "Error",
    "Event",
    "Fail",
    "Failed",
    "Finding",
    "Image",
    "Invalid",
    "Judge",
    "Outcome",
    "OutcomeEvent",
    "PartialEvent",
    "PassedOver",
    "Pause",
    "Pipeline",
    "PolicyResult",
    "Progress",
    "Rejected",
    "Report",
    "RequestEvent",
    "RestartEvent",
    "Result",
    "Retry",
    "Review",
    "Row",
    "Run",
    "RunError",
    "Settings",
    "StageEvent",
    "StderrEvent",
    "Stream",
    "Summary",
    "TextEvent",
    "Timeout",
    "Tool",
    "ToolContext",
    "ToolEvent",
    "ToolRecord",
    "ToolRequest",
    "ToolResultEvent",
    "Totals",
    "Transport",
    "Usage",
    "Verdict",
    "VerdictEvent",
    "Wait",
    "WaitEvent",
    "abatch",
    "ajudge",
    "arun_with_policy",
    "batch",
    "clear_cache",
    "judge",
    "outcome_of",
    "pipeline",
    "retry",
    "review",
    "run_with_policy",
    "runs",
    "tool",
    "wrap",
]

_atexit.register(_native.shut_down)
if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(
        before=_native.before_fork, after_in_parent=_native.after_fork, after_in_child=_native.after_fork
    )
