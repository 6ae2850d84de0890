import asyncio
from dataclasses import dataclass

import pytest
from cases import GROUNDED, TASK, Cases, need

pydantic_ai = need("pydantic_ai")

from remand import Invalid, Rejected  # noqa: E402
from remand.adapters.pydantic_ai import validator  # noqa: E402
from remand.testing import tool_call  # noqa: E402


def solve_with(options, task, settings):
    agent = pydantic_ai.Agent("openai-chat:m", **options)
    agent.output_validator(validator(**settings))
    return asyncio.run(agent.run(task)).output


class TestPydanticAI(Cases):
    @pytest.fixture
    def solve(self):
        return lambda task, **settings: solve_with({"retries": {"output": 5}}, task, settings)


def test_the_agents_own_cap_is_kept_and_never_silently_lowers_ours(mock):
    mock.replace("The crew size was 5.", "The crew size was 6.")
    with pytest.raises(Rejected, match="max_attempts"):
        solve_with({}, TASK, GROUNDED)
    with pytest.raises(Invalid, match='"output": 2'):
        solve_with({}, TASK, {"max_attempts": 3})


def test_structured_output_is_judged_as_json(mock):
    @dataclass
    class Crew:
        size: int

    mock.replace(tool_call("final_result", size=6), tool_call("final_result", size=4))
    checks = {"type": "equals", "path": "size", "value": 4}
    assert solve_with({"output_type": Crew}, TASK, {"checks": checks}) == Crew(4)
