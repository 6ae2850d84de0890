"""`remand serve` beside nginx and other gateways, under load.

Each gateway is pinned to one core. wrk and the provider, an nginx that answers at once, share another. The figure is
the gateway's user and system time for each request.
"""

import json
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ledger import fetch, report
from rig import CHAT, Rig, Table, cpu_seconds, figure, free_port, memory_mib, serving

ANSWER = "The crew size was four."
ROUNDS = 3
NGINX = """daemon off; master_process off; pid {name}.pid; error_log stderr warn;
events {{ worker_connections 4096; }}
http {{
  access_log off; log_not_found off; keepalive_requests 100000000; default_type application/json;
  client_body_buffer_size 2m; client_max_body_size 8m;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  {servers}
}}"""
KEY = "a-key-of-the-benchmark"
# What Remand's cases name beside the providers.
SETTINGS = """
grounding = "lexical"
pools.pool.models = ["whole/a", "whole/b", "whole/c"]
agents.observed = { model = "whole/m", observe = true, checks = { type = "no_secrets" } }
agents.by-sentence = { model = "stream/m", checks = { type = "no_secrets" } }
"""
NAMED_KEY = f"keys.team = {{ key = '{KEY}', rpm = 100_000_000, max_cost = 1e9 }}"


@dataclass
class Gateway:
    name: str
    command: list[str]
    port: int
    environment: dict[str, str] = field(default_factory=dict)
    prefix: str = ""
    model: str = "{}/m"
    # Where a gateway that picks its own port writes its URL. `port` then only says that it is ready.
    url_file: Path | None = None

    def url(self, provider: str, path: str = CHAT) -> str:
        port = urlsplit(self.url_file.read_text()).port if self.url_file else self.port
        return f"http://127.0.0.1:{port}{self.prefix.format(provider)}{path}"


@dataclass
class Case:
    name: str
    provider: str
    size: int
    fields: dict[str, Any] = field(default_factory=dict)
    is_for_peers: bool = True
    # Our targets as multiples of nginx, with the ledger off and on.
    limits: tuple[float, ...] = ()
    # The client's route.
    path: str = CHAT


CASES = [
    Case("1 KB", "whole", 1_000, limits=(1.75, 2.2)),
    Case("100 KB", "whole", 100_000, limits=(3, 3)),
    Case("1 MB", "whole", 1_000_000, is_for_peers=False),
    Case("1 KB, stream of 20 chunks", "stream", 1_000, {"stream": True}),
    Case("1 KB, Chat to Messages", "claude", 1_000),
    Case("100 KB, Chat to Messages", "claude", 100_000, limits=(3, 3)),
    Case("1 KB, Responses to Messages", "claude", 1_000, is_for_peers=False, path="/v1/responses"),
    Case("1 KB, TLS to the provider", "tls", 1_000, is_for_peers=False),
    Case("100 KB, TLS to the provider", "tls", 100_000, is_for_peers=False),
    Case("1 KB, 20 chunks 2 ms apart", "paced", 1_000, {"stream": True}),
    Case("1 KB, a pool of 3", "whole", 1_000, {"model": "pool"}, False),
    Case("1 KB, observed", "whole", 1_000, {"model": "observed"}, False),
    Case("1 KB, stream held by the sentence", "stream", 1_000, {"model": "by-sentence", "stream": True}, False),
    Case("1 KB, metadata", "whole", 1_000, {"remand": {"metadata": {"user": "u7"}}}, False),
    Case("1 KB, a check", "whole", 1_000, {"remand": {"checks": {"type": "contains", "value": "four"}}}, False),
    Case("1 KB, lexical grounding", "whole", 1_000, {"remand": {"evidence": f"Mir flew in 1986. {ANSWER}"}}, False),
]


def nginx(folder: Path, name: str, servers: str) -> list[str]:
    config = folder / f"{name}.conf"
    config.write_text(NGINX.format(name=name, servers=servers))
    return ["nginx", "-p", str(folder), "-e", "stderr", "-c", str(config)]


def nginx_proxy(folder: Path, providers: dict[str, str]) -> Gateway:
    port, upstreams, locations = free_port(), "", ""
    for name, url in providers.items():
        scheme, host, *_ = urlsplit(url)
        upstreams += f"upstream {name} {{ server {host}; keepalive 128; keepalive_requests 100000000; }}"
        # Chunks that come apart are passed on as they come.
        unbuffered = "proxy_buffering off;" if name == "paced" else ""
        locations += f"location /{name}/ {{ proxy_pass {scheme}://{name}{urlsplit(url).path}/; {unbuffered} }}"
    server = f'listen 127.0.0.1:{port} backlog=4096; proxy_http_version 1.1; proxy_set_header Connection "";'
    return Gateway(
        "nginx", nginx(folder, "proxy", f"{upstreams} server {{ {server} {locations} }}"), port, prefix="/{}"
    )


@contextmanager
def providers_on(rig: Rig) -> Iterator[dict[str, str]]:
    """Gives each provider's URL. The one with TLS has `cert.pem` in the rig's folder."""
    folder, port, tls_port = rig.folder, free_port(), free_port()
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=provider -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(f"{certify} {names}".split(), cwd=folder, check=True, capture_output=True)
    listen = f"listen 127.0.0.1:{port} backlog=4096; listen 127.0.0.1:{tls_port} ssl;"
    tls = "ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.2 TLSv1.3;"
    command = nginx(folder, "provider", f"server {{ {listen} {tls} {provider_locations()} }}")
    with serving(command, port, {}, core=0), rig.mock(0, replies=[{"text": "word " * 20, "pace": 0.002}]) as paced:
        plain = {name: f"http://127.0.0.1:{port}/{name}" for name in ["whole", "stream", "claude"]}
        yield plain | {"tls": f"https://127.0.0.1:{tls_port}/whole", "paced": paced}


def provider_locations() -> str:
    head = {"id": "c1", "created": 1700000000, "model": "m"}
    usage = {"prompt_tokens": 250, "completion_tokens": 8, "total_tokens": 258}
    choice = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
    words = re.findall(r"\S+ ?", f"{ANSWER} They flew for ten days and came home well. None of them was hurt.")
    deltas: list[tuple[dict[str, str], str | None]] = [*(({"content": word}, None) for word in words), ({}, "stop")]
    chunks = [{"index": 0, "delta": delta, "finish_reason": reason} for delta, reason in deltas]
    events = [json.dumps(head | {"object": "chat.completion.chunk", "choices": [chunk]}) for chunk in chunks]
    message = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    said = {"content": [{"type": "text", "text": ANSWER}], "usage": {"input_tokens": 250, "output_tokens": 8}}
    replies = {
        "whole": (
            "application/json",
            json.dumps(head | {"object": "chat.completion", "choices": [choice], "usage": usage}),
        ),
        "stream": ("text/event-stream", "".join(f"data: {event}\\n\\n" for event in [*events, "[DONE]"])),
        "claude": ("application/json", json.dumps(message | said)),
    }
    # The mirror makes nginx read the whole request before it answers.
    return "location = /drain { internal; return 204; }" + "".join(
        f"location /{name}/ {{ mirror /drain; try_files /none @{name}; }}"
        f"location @{name} {{ default_type {kind}; return 200 '{body}'; }}"
        for name, (kind, body) in replies.items()
    )


def conversation(rig: Rig, size: int) -> list[dict[str, str]]:
    """In messages of about 1 KB, the last of them the user's."""
    return [{"role": ["user", "assistant"][at % 2], "content": rig.prose(900)} for at in range(size // 1000 | 1)]


def load(folder: Path, url: str, body: str, connections: int) -> tuple[int, int]:
    """Posts `body` for a second. Returns how many replies came, and how many of them were errors."""
    (folder / "body.json").write_text(body)
    script = folder / "post.lua"
    script.write_text(
        'wrk.method = "POST"; wrk.headers["Content-Type"] = "application/json"\n'
        f'wrk.headers["Authorization"] = "Bearer {KEY}"\n'
        f'wrk.body = io.open("{folder}/body.json"):read("*a")'
    )
    wrk = ["wrk", "-t1", f"-c{connections}", "-d1s", "--timeout", "60s", "-s", str(script), url]
    printed = subprocess.run(["taskset", "-c", "0", *wrk], capture_output=True, text=True, check=True).stdout
    replies, errors = (re.search(pattern, printed) for pattern in [r"(\d+) requests in", r"responses: (\d+)"])
    return int(replies[1]) if replies else 0, int(errors[1]) if errors else 0


def micros_per_request(folder: Path, gateway: Gateway, pid: int, case: Case, request: dict[str, Any]) -> float:
    url = gateway.url(case.provider, case.path)
    body = json.dumps({"model": gateway.model.format(case.provider)} | request, ensure_ascii=False)
    before = cpu_seconds(pid)
    # Requests still in flight at the end are paid for and not counted, so slow ones go fewer at a time.
    is_slow = gateway.name == "LiteLLM" or case.size >= 1_000_000
    replies, errors = load(folder, url, body, 2 if is_slow else 64)
    if errors or not replies:
        raise RuntimeError(f"{gateway.name}, {case.name}: {errors} errors in {replies} replies")
    return (cpu_seconds(pid) - before) / replies * 1e6


def remand(binary: str, folder: Path, name: str, providers: dict[str, str], *flags: str, keys: str = "") -> Gateway:
    port = free_port()
    config = folder / f"remand-{port}.toml"
    prices = "prices = { '*' = { input = 1, output = 1 } }" if keys else ""
    dialects = {"claude": "dialect = 'anthropic'"}
    tables = [
        f"[providers.{it}]\nbase_url = '{url}/v1'\n{prices}\n{dialects.get(it, '')}" for it, url in providers.items()
    ]
    config.write_text("\n".join([SETTINGS, keys, *tables]))
    command = [binary, "serve", "--listen", f"127.0.0.1:{port}", "--config", str(config), *flags]
    return Gateway(name, command, port, {"SSL_CERT_FILE": str(folder / "cert.pem")})


def litellm(python: Path, folder: Path, providers: dict[str, str]) -> Gateway:
    port, config = free_port(), folder / "litellm.json"
    routes = {name: ("openai/m", f"{url}/v1") for name, url in providers.items()}
    routes["claude"] = ("anthropic/m", providers["claude"])
    models = [
        {"model_name": name, "litellm_params": {"model": model, "api_base": url, "api_key": "none"}}
        for name, (model, url) in routes.items()
    ]
    # Like the others, it listens on loopback and checks no key.
    general = {"dangerously_permit_weak_or_unset_master_key": True}
    config.write_text(json.dumps({"model_list": models, "general_settings": general}))
    command = [str(python.with_name("litellm")), "--config", str(config), "--host", "127.0.0.1", "--port", str(port)]
    return Gateway("LiteLLM", command, port, {"LITELLM_LOG": "ERROR"}, model="{}")


def tensorzero(python: Path, folder: Path, providers: dict[str, str]) -> Gateway:
    port, config = free_port(), folder / "tensorzero.toml"
    models = [
        f'[models.{name}]\nrouting = ["p"]\n[models.{name}.providers.p]\ntype = "{kind}"\nmodel_name = "m"\n'
        f'api_base = "{providers[name]}/v1/"\napi_key_location = "env::BENCH_KEY"\n'
        for name, kind in [("whole", "openai"), ("stream", "openai"), ("paced", "openai"), ("claude", "anthropic")]
    ]
    quiet = "[gateway]\ndisable_pseudonymous_usage_analytics = true\nobservability.enabled = false\n"
    config.write_text(quiet + "".join(models))
    start = (
        "import pathlib, socket, sys, time, tensorzero\n"
        "gateway = tensorzero.tensorzero._start_http_gateway(config_file=sys.argv[1], clickhouse_url=None,"
        " postgres_url=None, valkey_url=None, async_setup=False)\n"
        "pathlib.Path(sys.argv[2]).write_text(gateway.base_url)\n"
        "ready = socket.create_server(('127.0.0.1', int(sys.argv[3]))); time.sleep(86400)"
    )
    address = folder / "tensorzero.url"
    command = [str(python), "-c", start, str(config), str(address), str(port)]
    return Gateway("TensorZero", command, port, {"BENCH_KEY": "none"}, "/openai", "tensorzero::model_name::{}", address)


def ledger_kept_up(rig: Rig, port: int) -> None:
    time.sleep(1)
    served = sum(map(int, re.findall(r"^remand_runs_total.* (\d+)$", fetch(port, "/metrics"), re.MULTILINE)))
    total = report(rig)["total"]
    rig.at_most(f"Of {served:,} runs, those missing from the ledger", 0, served - total["runs"] - total["judgements"])


def bare_proxy(rig: Rig, providers: dict[str, str]) -> Gateway:
    port = free_port()
    command = [str(rig.programs / "bare-proxy"), str(port), str(urlsplit(providers["whole"]).port)]
    return Gateway("Bare hyper", command, port, prefix="/{}")


def request_of(rig: Rig, case: Case) -> dict[str, Any]:
    limit, messages = ("max_tokens", "messages") if case.path == CHAT else ("max_output_tokens", "input")
    return {limit: 100, messages: conversation(rig, case.size)} | case.fields


def run(rig: Rig) -> None:
    folder, binary = rig.folder, str(rig.remand)
    with ExitStack() as stack:
        providers = stack.enter_context(providers_on(rig))
        ours = [
            remand(binary, folder, "Remand", providers, "--no-ledger"),
            remand(binary, folder, "Remand, ledger on", providers),
            remand(
                binary, folder, "And a capped key", providers, "--ledger", str(folder / "keyed.sqlite"), keys=NAMED_KEY
            ),
        ]
        floor, bare = nginx_proxy(folder, providers), bare_proxy(rig, providers)
        peers = [peer(rig.python("gateways"), folder, providers) for peer in [tensorzero, litellm]]
        pids = {
            g.name: stack.enter_context(serving(g.command, g.port, rig.environment() | g.environment, core=1))
            for g in [floor, bare, *ours, *peers]
        }
        idle = {name: memory_mib(pid) for name, pid in pids.items()}

        table = Table("CPU, µs (times nginx)", *pids)
        for case in filter(lambda case: rig.wants(case.name), CASES):
            request, runners = request_of(rig, case), [floor, *ours, *peers * case.is_for_peers]
            runners += [bare] * (case.provider == "whole" and not case.fields)
            rounds = [
                [micros_per_request(folder, g, pids[g.name], case, request) for g in runners] for _ in range(ROUNDS)
            ]
            medians = map(statistics.median, zip(*rounds, strict=True))
            micros = dict(zip((g.name for g in runners), medians, strict=True))
            least = micros.pop(floor.name)
            cells = {name: f"{figure(own)} ({figure(own / least)})" for name, own in micros.items()}
            table.row(case.name, least, *map(cells.get, list(pids)[1:]))
            for gateway, limit in zip(ours, case.limits, strict=False):
                rig.at_most(f"Gateway at {case.name} over nginx: {gateway.name}", limit, micros[gateway.name] / least)
        table.row("Memory when idle, MiB", *idle.values())
        rig.at_most("The gateway when idle, MiB", 20, idle["Remand, ledger on"])
        ledger_kept_up(rig, ours[1].port)
