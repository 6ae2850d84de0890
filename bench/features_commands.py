"""The jobs of features.py through `remand` as a whole process, and through `remand serve`."""

import json
import resource
import subprocess
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from jobs import ORDER, Job, Timing, timed
from rig import CHAT, Rig, cpu_seconds


def flags(job: Job) -> list[str]:
    def flag(name: str, value: object) -> str:
        if name == "checks":
            return f"--check={json.dumps(value)}"
        return f"--{name}" if value is True else f"--{name}={value}"

    return [flag(name, value) for name, value in job.settings.items() if name != "providers"]


def judge_request(job: Job) -> str:
    return json.dumps({"agent_output": job.answer} | ({"evidence": job.evidence} if job.evidence else {}))


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def through_command(rig: Rig, job: Job) -> Timing:
    arguments, stdin = ["run", "-"], job.task
    if job.kind == "verdict":
        arguments, stdin = ["judge"], judge_request(job)
    elif job.kind == "batch":
        out = Path(job.rows).with_suffix(".jsonl")
        arguments = ["batch", job.rows, "--prompt={text}", f"--out={out}", "--restart", "--json"]
    elif job.kind == "stream":
        arguments.append("--stream")
    elif job.kind == "typed":
        (rig.folder / "order.json").write_text(json.dumps(ORDER))
        arguments.append("--schema=order.json")
    elif job.stages > 1:
        (rig.folder / "stages.toml").write_text("[agents.a]\n")
        arguments += ["--config=stages.toml", f"--agent={','.join('a' * job.stages)}"]
    command, environment = [str(rig.remand), *arguments, *flags(job)], rig.environment(job.url.removesuffix("/v1"))

    def work() -> str:
        ended = subprocess.run(command, input=stdin, cwd=rig.folder, env=environment, capture_output=True, text=True)
        assert ended.returncode in (0, job.kind == "verdict"), ended.stderr
        return ended.stdout.strip()

    return await timed(job, work, children_cpu)


async def through_server(rig: Rig, job: Job) -> Timing:
    request: dict[str, Any] = {"model": job.settings["model"], "messages": job.messages()}
    if job.tools:
        request["tools"] = job.functions()
    if job.kind == "typed":
        request["response_format"] = {"type": "json_schema", "json_schema": {"name": "order", "schema": ORDER}}

    with (
        rig.gateway(job.url.removesuffix("/v1"), *flags(job)) as (port, pid),
        closing(HTTPConnection("127.0.0.1", port)) as connection,
    ):

        def post(path: str, body: str) -> str:
            connection.request("POST", path, body.encode(), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            assert reply.status == 200, reply.read()
            return reply.read().decode()

        def ask(*more: object) -> Any:
            body = json.dumps(request | {"messages": [*request["messages"], *more]})
            message = json.loads(post(CHAT, body))["choices"][0]["message"]
            for call in message.get("tool_calls") or []:
                return ask(message, {"role": "tool", "tool_call_id": call["id"], "content": job.tool_result})
            return message["content"]

        def stream() -> str:
            lines = post(CHAT, json.dumps(request | {"stream": True})).splitlines()
            events = (json.loads(line[6:]) for line in lines if line.startswith("data: {"))
            return "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])

        judge = partial(post, "/v1/judge", judge_request(job))
        work = judge if job.kind == "verdict" else stream if job.kind == "stream" else ask
        return await timed(job, work, partial(cpu_seconds, pid))
