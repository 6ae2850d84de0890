"""A guardrail for a CrewAI task."""

# Annotations are not postponed here: CrewAI inspects the guardrail's return type.
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from crewai.events.event_context import get_enclosing_parent_id

from ._gate import Gate

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._settings import Settings

__all__ = ["guardrail"]


def guardrail(**settings: "Unpack[Settings]") -> Callable[[Any], tuple[bool, Any]]:
    """For `Task(guardrail=...)`: sends a draft back with the reasons, and raises `Rejected` on `fail` or at the cap.

    CrewAI's own cap is four drafts, so for a higher `max_attempts` raise the task's `guardrail_max_retries` too.
    `evidence` may be a function of the `TaskOutput`.
    """
    gate = Gate(settings)

    def remand(output: Any) -> tuple[bool, Any]:
        task = getattr(output, "description", "")
        # The scope round this guardrail's own is one execution of the task, even among copies of a crew.
        run = get_enclosing_parent_id(), task
        step = gate.decide_in(run, task, output.raw, gate.start_in(run, task, output.raw, output).block())
        if step.feedback is not None:
            return False, step.feedback
        return True, output if step.output == output.raw else step.output

    return remand
