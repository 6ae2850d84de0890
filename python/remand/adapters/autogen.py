"""A gate after an AutoGen agent or team."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autogen_agentchat.base import TaskResult, TaskRunner
from autogen_agentchat.messages import BaseChatMessage

from ._gate import drive

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._settings import Settings

__all__ = ["gate"]


def _last_message(result: TaskResult) -> Any:
    return next((message for message in reversed(result.messages) if isinstance(message, BaseChatMessage)), None)


async def gate(
    agent: TaskRunner,
    task: str,
    *,
    answer: Callable[[TaskResult], Any] = _last_message,
    **settings: Unpack[Settings],
) -> TaskResult:
    """Runs an agent or a team on `task`, and again on the reasons, until its answer passes.

    Returns the `TaskResult` of the run that passed. A stop raises, since AutoGen's own look like success.

    Args:
        answer: Picks the message to judge from a `TaskResult`. Default: the last chat message.
        **settings: The judge's, such as `checks`, `evidence` and `max_attempts`.

    Raises:
        Rejected: The verdict was `fail`, or no draft passed within `max_attempts`.
        Failed: The judge could not decide, or time ran out.
    """

    async def produce(feedback: str | None) -> TaskResult:
        # The agent keeps its own context, so the feedback follows the task and the draft.
        return await agent.run(task=feedback or task, output_task_messages=False)

    def content(result: TaskResult) -> object:
        message = answer(result)
        return getattr(message, "content", message)

    result, accepted = await drive(task, produce, content, settings)
    # The judge may have accepted only the JSON within a text.
    if isinstance(getattr(message := answer(result), "content", None), str):
        message.content = accepted
    return result
