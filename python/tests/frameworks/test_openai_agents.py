import asyncio

import openai
import pytest
from cases import EVIDENCE, GROUNDED, TASK, Cases, need

agents = need("agents")

from remand.adapters.openai_agents import output_guardrail, run  # noqa: E402
from remand.testing import tool_call  # noqa: E402

LOOP_LIMITS = ("deadline", "max_calls", "max_total_tokens")


def agent_with(**options):
    return agents.Agent(name="historian", model=agents.OpenAIResponsesModel("m", openai.AsyncOpenAI()), **options)


@pytest.fixture(params=["runner", "guardrail"])
def solve(request):
    def solve(task, max_attempts=None, tools=(), run_options=None, **settings):
        limits = {name: settings.pop(name) for name in LOOP_LIMITS if name in settings}
        # Tokens are counted by whoever asks the judge model.
        is_guarded = request.param == "guardrail" and "max_total_tokens" not in limits
        guardrails, own = ([output_guardrail(**settings)], limits) if is_guarded else ([], limits | settings)
        agent = agent_with(output_guardrails=guardrails, tools=list(tools))
        return asyncio.run(run(agent, task, max_attempts=max_attempts, run_options=run_options, **own)).final_output

    return solve


class TestOpenAIAgents(Cases): ...


@pytest.mark.parametrize("has_session", [False, True])
def test_a_retry_sees_what_the_tools_returned_once(mock, solve, has_session):
    @agents.function_tool
    def archive() -> str:
        return "Box 17"

    mock.replace(tool_call("archive"), "The crew size was 6.", EVIDENCE)
    options = {"session": agents.SQLiteSession("one")} if has_session else None
    assert solve(TASK, tools=[archive], run_options=options, **GROUNDED) == EVIDENCE
    assert str(mock.requests[2].body["input"]).count("Box 17") == 1


def test_the_guardrail_alone_trips_with_the_verdict(mock):
    mock.replace("The crew size was 6.")
    with pytest.raises(agents.OutputGuardrailTripwireTriggered) as caught:
        asyncio.run(agents.Runner.run(agent_with(output_guardrails=[output_guardrail(**GROUNDED)]), TASK))
    assert EVIDENCE in caught.value.guardrail_result.output.output_info.reasons[0]


def test_json_is_repaired_only_where_the_repair_is_returned(mock):
    mock.replace("{size: 4,}")
    checks = {"type": "json"}
    assert asyncio.run(run(agent_with(), TASK, checks=checks)).final_output == '{"size": 4}'
    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        asyncio.run(agents.Runner.run(agent_with(output_guardrails=[output_guardrail(checks=checks)]), TASK))
