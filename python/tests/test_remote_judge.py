import http.server
import json
import os
import socket
import subprocess
import sys
import threading

import pytest

from remand import Agent, Failed, Invalid, Rejected, judge
from remand.testing import tool_call

TASK, EVIDENCE, KEY = "State the crew size.", "The crew size was 4.", "judge-secret"
PASS = (200, {"verdict": "pass", "score": 0.9, "reasons": None, "engine": "hybrid-v2", "billed": 1})


@pytest.fixture
def serve():
    """Starts `remand serve` with flags, in which {url} is its own address."""
    started = []

    def start(*flags):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = [sys.executable, "-m", "remand", "serve", "--listen", address]
        command += [flag.format(url=f"http://{address}") for flag in flags]
        environment = {**os.environ, "REMAND_API_KEYS": KEY, "REMAND_JUDGE_API_KEY": KEY}
        started.append(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True))
        assert any(address in line for line in started[-1].stderr)
        return f"http://{address}"

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def hosted():
    """Another maker's judge. It plays `replies` in order, and the last one repeats."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.requests.append((self.path, self.headers["authorization"], body))
            status, reply = server.replies[min(len(server.requests), len(server.replies)) - 1]
            self.send_response(status)
            self.send_header("retry-after-ms", "30")
            self.send_header("location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_): ...

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_our_own_server_judges_and_its_reasons_go_back(mock, serve):
    url = serve("--grounding", "lexical")
    mock.replace("The crew size was 6.", EVIDENCE)
    result = Agent(judge_url=url, judge_api_key=KEY, show_evidence=False).run_sync(TASK, evidence=EVIDENCE)
    assert [attempt.role for attempt in result.attempts] == ["draft", "judge"] * 2
    assert (result.output, result.verdict.checked) == (EVIDENCE, ["basics", "grounding", "remote"])
    assert EVIDENCE in mock.requests[1].text
    with pytest.raises(Failed) as caught:
        judge(TASK, EVIDENCE, judge_url=url, judge_api_key="another-key")
    assert (caught.value.outcome.stop, caught.value.outcome.calls) == ("judge_unavailable", 1)


def test_a_server_that_is_its_own_judge_does_not_loop(serve):
    with pytest.raises(Failed, match="may be its own address"):
        judge(TASK, EVIDENCE, judge_url=serve("--judge-url", "{url}"), judge_api_key=KEY, backoff=0)


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/judge"])
def test_a_hosted_judge_gets_no_checks_and_may_name_its_own_engine(hosted, monkeypatch, ending):
    monkeypatch.setenv("REMAND_JUDGE_API_KEY", KEY)
    hosted.replies = [(429, {}), PASS]
    verdict = judge(TASK, 'So: {"a": 4}', EVIDENCE, "Be brief.", checks={"type": "json"}, judge_url=hosted.url + ending)
    assert (verdict.passed, verdict.engine, verdict.score) == (True, "hybrid-v2", 0.9)
    body = {"task": TASK, "agent_output": '{"a": 4}', "evidence": [EVIDENCE], "criteria": ["Be brief."]}
    assert hosted.requests == [("/v1/judge", f"Bearer {KEY}", body)] * 2


@pytest.mark.parametrize("check", [{"type": "contains", "value": "4"}, {"type": "command", "run": "false"}, "4".__eq__])
def test_a_remote_pass_never_overrules_a_check(hosted, check):
    hosted.replies = [PASS]
    assert not judge(TASK, "Six.", checks=check, judge_url=hosted.url).passed


@pytest.mark.parametrize(
    ("reply", "requests"),
    [((503, {}), 3), ((402, {}), 1), ((307, {}), 1), ((200, {"verdict": "maybe"}), 3), ((200, "<html>"), 3)],
)
def test_an_outage_is_no_verdict(mock, hosted, reply, requests):
    hosted.replies = [reply]
    with pytest.raises(Failed) as caught:
        Agent(judge_url=hosted.url, backoff=0).run_sync(TASK)
    assert (caught.value.outcome.stop, caught.value.outcome.verdict) == ("judge_unavailable", None)
    assert (mock.count, [path for path, *_ in hosted.requests]) == (1, ["/v1/judge"] * requests)


def test_its_requests_draw_on_the_runs_budget_and_its_fail_stops_the_run(mock, hosted):
    hosted.replies = [(503, {})]
    with pytest.raises(Failed, match="max_calls"):
        Agent(judge_url=hosted.url, backoff=0, max_calls=2).run_sync(TASK)
    hosted.replies = [(200, {"verdict": "fail"})]
    with pytest.raises(Rejected, match="gave no reason"):
        Agent(judge_url=hosted.url).run_sync(TASK)
    assert (mock.count, len(hosted.requests)) == (2, 2)


def test_the_key_goes_to_the_judge_alone(mock, hosted):
    def environment():
        return KEY

    mock.replace(tool_call("environment"), "Six.", "Four.")
    hosted.replies = [(500, {"error": f"Bad {KEY}"}), (200, {"verdict": "retry", "reasons": [f"Bad {KEY}"]}), PASS]
    result = Agent(tools=[environment], judge_url=hosted.url, judge_api_key=KEY, backoff=0).run_sync(TASK)
    assert KEY not in json.dumps([result.outcome, mock.requests])
    assert "mock-" not in str(hosted.requests)


@pytest.mark.parametrize(
    "settings",
    [
        {"judge_url": "127.0.0.1:1"},
        {"judge_url": "http://user:12345678@127.0.0.1:1"},
        {"judge_url": "http://127.0.0.1:1", "judge_api_key": 12345678},
        {"judge_url": "http://127.0.0.1:1", "judge_api_key": "12345678\n9"},
        {"judge_url": "http://127.0.0.1:1", "judge_model": "openai"},
    ],
)
def test_bad_settings_are_refused_without_quoting_a_secret(mock, settings):
    with pytest.raises(Invalid, match="judge") as caught:
        Agent(**settings)
    assert "12345678" not in str(caught.value)
