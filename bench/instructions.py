"""The gateway's instructions for one request, by callgrind, beside those of a bare proxy on the same libraries.

Unlike a time, this count is the same on a busy machine. It leaves out the kernel's work.
"""

import json
import re
import subprocess
from contextlib import closing
from http.client import HTTPConnection

from gateway import CASES, Case, Gateway, bare_proxy, providers_on, remand, request_of
from rig import Rig, Table, serving

REQUESTS = 200
COUNTED = ["1 KB", "100 KB", "1 KB, stream of 20 chunks", "100 KB, Chat to Messages"]


def instructions(rig: Rig, gateway: Gateway, case: Case) -> float:
    out = rig.folder / f"callgrind-{gateway.name}-{case.name}"
    command = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={out}", *gateway.command]
    body = json.dumps({"model": gateway.model.format(case.provider)} | request_of(rig, case), ensure_ascii=False)
    with (
        serving(command, gateway.port, rig.environment(), core=1) as pid,
        closing(HTTPConnection("127.0.0.1", gateway.port)) as connection,
    ):
        for then in ["--zero", "--dump"]:
            for _ in range(REQUESTS):
                connection.request("POST", gateway.prefix.format(case.provider) + case.path, body.encode())
                reply = connection.getresponse()
                assert reply.read() and reply.status == 200
            subprocess.run(["callgrind_control", then, str(pid)], check=True, capture_output=True)
    total = re.search(r"^totals: (\d+)", out.with_name(f"{out.name}.1").read_text(), re.MULTILINE)
    assert total
    return int(total[1]) / REQUESTS


def run(rig: Rig) -> None:
    table = Table("Instructions", "Bare hyper", "Remand")
    with providers_on(rig) as providers:
        for case in (case for case in CASES if case.name in COUNTED and rig.wants(case.name)):
            ours = remand(str(rig.remand), rig.folder, "Remand", providers, "--no-ledger")
            table.row(case.name, *(instructions(rig, gateway, case) for gateway in [bare_proxy(rig, providers), ours]))
