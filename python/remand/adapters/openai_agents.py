"""An output guardrail for the OpenAI Agents SDK, and a runner that tries again when it trips."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from agents import (
    Agent,
    GuardrailFunctionOutput,
    ItemHelpers,
    OutputGuardrail,
    OutputGuardrailTripwireTriggered,
    Runner,
    RunResult,
)

from .. import _native
from .._json import as_text
from .._judge import verdict_of
from .._records import Verdict
from ._gate import Gate, drive

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._settings import Settings

__all__ = ["output_guardrail", "run"]

# With any of these, the SDK or the provider keeps the history.
_REMEMBERING_OPTIONS = ("session", "conversation_id")
_FEEDBACK_OPENING = _native.feedback("", []).partition("\n")[0]


def _task_of(items: Any) -> str:
    """All that the user said."""
    if isinstance(items, str):
        return items
    contents = [item.get("content") for item in items if isinstance(item, Mapping) and item.get("role") == "user"]
    parts = [part for content in contents for part in (content if isinstance(content, list) else [{"text": content}])]
    return "\n\n".join(str(part["text"]) for part in parts if part.get("text"))


def output_guardrail(**settings: Unpack[Settings]) -> OutputGuardrail[Any]:
    """For `Agent(output_guardrails=[...])`: trips unless the output passes. Its `output_info` is the `Verdict`.

    A tripwire alone only stops. Start the agent with `run` to send the reasons back.
    `evidence` may be a function of the `RunContextWrapper`.
    """
    gate = Gate(settings)

    async def judge(context: Any, agent: Agent[Any], output: Any) -> GuardrailFunctionOutput:
        # Feedback quotes the faults, whose names and numbers must not count as given by the user.
        task = _task_of([item for item in context.turn_input if not _is_feedback(item)])
        verdict = verdict_of(await gate.start(task, output, context, None).wait())
        return GuardrailFunctionOutput(output_info=verdict, tripwire_triggered=not verdict.passed)

    return OutputGuardrail(judge, name="remand")


def _is_feedback(item: Any) -> bool:
    content = item.get("content") if isinstance(item, Mapping) else None
    return isinstance(content, str) and content.startswith(_FEEDBACK_OPENING)


class _Draft(NamedTuple):
    output: Any
    agent: Agent[Any]
    history: list[Any]
    result: RunResult | None = None
    objection: Verdict | None = None


async def run(
    agent: Agent[Any],
    input: str | list[Any],
    *,
    run_options: Mapping[str, Any] | None = None,
    **settings: Unpack[Settings],
) -> RunResult:
    """As `Runner.run`, but a draft that does not pass goes back with the reasons and the record of its tools.

    A draft is held to the agent's `output_guardrail`, if it has one, and to `settings`.

    Args:
        run_options: Keywords for `Runner.run`, such as `context` and `max_turns`.
        **settings: `max_attempts`, and any of the judge's, such as `checks` and `evidence`.

    Raises:
        Rejected: The verdict was `fail`, or no draft passed within `max_attempts`.
        Failed: The judge could not decide, or time ran out.
    """
    options = dict(run_options or {})
    is_remembered = any(options.get(name) is not None for name in _REMEMBERING_OPTIONS)
    last = _Draft(None, agent, [])

    async def produce(feedback: str | None) -> _Draft:
        nonlocal last
        items = input
        if feedback is not None:
            items = [*([] if is_remembered else last.history), {"role": "user", "content": feedback}]
        try:
            result = await Runner.run(last.agent, items, **options)
        except OutputGuardrailTripwireTriggered as tripped:
            tripwire, data = tripped.guardrail_result, tripped.run_data
            if not isinstance(tripwire.output.output_info, Verdict) or data is None:
                raise
            history = ItemHelpers.input_to_new_input_list(data.input) + [new.to_input_item() for new in data.new_items]
            last = _Draft(tripwire.agent_output, tripwire.agent, history, objection=tripwire.output.output_info)
        else:
            last = _Draft(result.final_output, result.last_agent, result.to_input_list(), result)
        return last

    def guardrail(_: str) -> Verdict | None:
        return last.objection

    own = settings.get("checks")
    checks = [guardrail, *(own if isinstance(own, list | tuple) else [own] * (own is not None))]
    task = _task_of(input) or as_text(input)
    draft, accepted = await drive(task, produce, lambda draft: draft.output, {**settings, "checks": checks})
    assert draft.result is not None, "a draft that tripped the guardrail never passes"
    # The judge may have accepted only the JSON within a text.
    if isinstance(draft.output, str):
        draft.result.final_output = accepted
    return draft.result
