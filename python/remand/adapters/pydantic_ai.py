"""An output validator for pydantic-ai."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from pydantic_ai import ModelRetry, RunContext

from .._errors import Invalid
from ._gate import Gate

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._settings import Settings

__all__ = ["validator"]


def validator(**settings: Unpack[Settings]) -> Callable[[RunContext[Any], Any], Awaitable[Any]]:
    """For `agent.output_validator(...)`: sends the reasons back, and raises `Rejected` on `fail` or at the cap.

    Without `max_attempts`, the cap is the agent's own output retries plus one, which by default is two drafts.
    `evidence` may be a function of the `RunContext`.
    """
    gate, max_attempts = Gate(settings), settings.get("max_attempts")

    async def remand(context: RunContext[Any], output: Any) -> Any:
        if context.partial_output:
            return output
        if max_attempts is not None and max_attempts > context.max_retries + 1:
            raise Invalid(
                f"`max_attempts` is {max_attempts}, and this agent allows {context.max_retries + 1} drafts; "
                f'make it with retries={{"output": {max_attempts - 1}}}'
            )
        prompt = [context.prompt] if isinstance(context.prompt, str) else context.prompt or []
        task = "\n\n".join(part for part in prompt if isinstance(part, str))
        judged = await gate.start_in(context.run_id, task, output, context).wait()
        cap = None if max_attempts else context.max_retries + 1
        step = gate.decide_in(context.run_id, task, output, judged, cap)
        if step.feedback is not None:
            raise ModelRetry(step.feedback)
        # The judge may have accepted only the JSON within a text.
        return step.output if isinstance(output, str) else output

    return remand
