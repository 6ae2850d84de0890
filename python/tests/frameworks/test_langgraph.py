import asyncio
from typing import TypedDict

import pytest
from cases import EVIDENCE, TASK, Cases, need

need("langgraph")

from langchain_openai import ChatOpenAI  # noqa: E402
from langgraph.checkpoint.memory import InMemorySaver  # noqa: E402
from langgraph.graph import START, StateGraph  # noqa: E402

from remand import Invalid, Rejected  # noqa: E402
from remand.adapters.langgraph import JudgeState, feedback, judge_node, route  # noqa: E402


class Bare(TypedDict, total=False):
    task: str
    output: str | None
    source: str


class State(Bare, JudgeState): ...


def graph_of(judge, state=State, **options):
    model = ChatOpenAI(model="m")

    def worker(state):
        retry = [("assistant", state["output"]), ("user", feedback(state))] if feedback(state) else []
        return {"output": model.invoke([("user", state["task"]), *retry]).content}

    graph = StateGraph(state).add_sequence([("worker", worker), ("judge", judge)]).add_edge(START, "worker")
    graph.add_node("accept", lambda _: {}).add_node("reject", lambda _: {})
    return graph.add_conditional_edges("judge", route).compile(**options)


class TestLangGraph(Cases):
    @pytest.fixture(params=["sync", "async"])
    def solve(self, request):
        def solve(task, **settings):
            graph, given = graph_of(judge_node(**settings)), {"task": task}
            state = graph.invoke(given) if request.param == "sync" else asyncio.run(graph.ainvoke(given))
            if route(state) == "reject":
                assert state["output"] is None
                raise Rejected(state["remand"]["error"], None)
            return state["output"]

        return solve


def test_each_run_of_a_checkpointed_thread_has_its_own_cap_and_evidence(mock):
    judge = judge_node(max_attempts=2, evidence=lambda state: state["source"], grounding="lexical")
    graph = graph_of(judge, checkpointer=InMemorySaver())
    for _ in range(2):
        mock.replace("The crew size was 6.", EVIDENCE)
        state = graph.invoke({"task": TASK, "source": EVIDENCE}, {"configurable": {"thread_id": "1"}})
        assert (state["output"], state["remand"]["attempts"], feedback(state)) == (EVIDENCE, 2, None)


def test_a_state_without_the_field_still_cannot_loop_without_a_cap(mock):
    mock.replace("six")
    with pytest.raises(Invalid, match="JudgeState"):
        graph_of(judge_node(checks=lambda _: False), Bare).invoke({"task": TASK}, {"recursion_limit": 20})
