import pytest
from cases import EVIDENCE, GROUNDED, TASK, Cases, need

crewai = need("crewai")

from remand.adapters.crewai import guardrail  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:crewai")


@pytest.fixture(autouse=True)
def storage(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def kick_off(mock, task, guard, **options):
    llm = crewai.LLM(model="openai/m", base_url=mock.openai_url)
    agent = crewai.Agent(role="Historian", goal="Answer.", backstory="Careful.", llm=llm)
    task = crewai.Task(description=task, expected_output="A sentence.", agent=agent, guardrail=guard, **options)
    return crewai.Crew(agents=[agent], tasks=[task]).kickoff().raw


class TestCrewAI(Cases):
    @pytest.fixture
    def solve(self, mock):
        return lambda task, **settings: kick_off(mock, task, guardrail(**settings))


def test_an_execution_that_crewai_ends_takes_no_drafts_from_the_next(mock):
    guard = guardrail(max_attempts=2, **GROUNDED)
    mock.replace("The crew size was 5.", "The crew size was 6.", EVIDENCE)
    with pytest.raises(Exception, match="after 0 retries"):
        kick_off(mock, TASK, guard, guardrail_max_retries=0)
    assert kick_off(mock, TASK, guard) == EVIDENCE
