"""The types of the keywords. The native module validates them by name; docs/settings.md says what each does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ._events import Event
from ._records import CheckContext

if TYPE_CHECKING:
    from datetime import timedelta

    Seconds = float | timedelta
else:
    Seconds = float

Check = Mapping[str, Any] | Callable[[str], object] | Callable[[str, CheckContext[Any]], object]
Checks = Check | Sequence[Check] | None
Criteria = str | Sequence[str] | None
Evidence = object
Hook = Callable[[Event], object]


class Provider(TypedDict, total=False):
    """A provider of your own, or changes to a built-in one."""

    base_url: str
    dialect: str
    api_key: str | None
    api_key_env: str
    headers: Mapping[str, str]
    headers_env: Mapping[str, str]
    region: str
    project: str
    profile: str
    credentials_file: str | PathLike[str]
    cloud_credentials: bool
    default_model: str
    rpm: int
    tpm: int
    prices: Mapping[str, Mapping[str, float]]
    extra_body: Mapping[str, Any]


class Pool(TypedDict, total=False):
    """Several models under one name."""

    models: Sequence[str]
    weights: Sequence[float]


class Limits(TypedDict, total=False):
    """The settings that bound tries and time."""

    retries: int | None
    backoff: Seconds | None
    max_wait: Seconds | None
    timeout: Seconds | None
    deadline: Seconds | None
    max_calls: int | None
    debug: bool | None
    on_event: Hook | None


class RunSettings(Limits, total=False):
    """The settings that one run may change."""

    model: str | None
    provider: str | None
    fallback: str | Sequence[str] | None
    exec: str | None
    system: str | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    stop: str | Sequence[str] | None
    seed: int | None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None
    tool_choice: str | None
    prompt_cache: bool | None
    idle_timeout: Seconds | None
    first_token_timeout: Seconds | None
    hedge_after: Seconds | None
    max_steps: int | None
    max_total_tokens: int | None
    max_cost: float | None
    max_messages: int | None
    max_context_tokens: int | None
    cache: bool | None
    cache_ttl: Seconds | None
    checks: Checks
    inherit_checks: bool | None
    show_evidence: bool | None
    structured_output: bool | None
    ground_on_tools: bool | None
    ground_on_prompt: bool | None
    ungrounded_fields: str | Sequence[str] | None
    grounding: Literal["auto", "llm", "model", "lexical"] | None
    grounding_model: str | PathLike[str] | None
    grounding_threshold: float | None
    judge_model: str | None
    judge_url: str | None
    judge_api_key: str | None
    escalate_to: str | None
    fallback_answer: str | None
    tool_timeout: Seconds | None
    observe: bool | None
    observe_sample: float | None
    hold: bool | Literal["sentence"] | None
    retain: bool | None
    review: bool | None


class Options(RunSettings, total=False):
    """Every setting but `evidence`, `criteria` and `max_attempts`, which some functions take by position."""

    config: str | PathLike[str] | None
    name: str | None
    providers: Mapping[str, Provider] | None
    pools: Mapping[str, Pool] | None
    redis: str | None
    mcp: str | Sequence[str] | None
    mcp_timeout: Seconds | None
    ledger: bool | str | PathLike[str] | None


class Settings(Options, total=False):
    """The keywords of `Agent` and `Judge`. None means the default."""

    evidence: Evidence
    criteria: Criteria
    max_attempts: int | None
