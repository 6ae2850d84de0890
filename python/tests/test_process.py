"""What goes wrong where Rust's threads meet Python's: signals, exit, fork, loops, context and the GIL."""

import signal
import subprocess
import sys
import time

import pytest

from remand.testing import tool_call

ways = pytest.mark.parametrize("run", ["agent.run_sync('Go.')", "asyncio.run(agent.run('Go.'))"], ids=["sync", "async"])


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    "run", ["agent.run_sync('Go.')", "asyncio.run(agent.run('Go.'))", "list(agent.stream('Go.'))"], ids=str
)
def test_ctrl_c_stops_a_run_and_hangs_up(mock, script, until, run):
    mock.replace({"silence": True})
    process = script(f"""
        import asyncio, signal, time, remand
        signal.signal(signal.SIGINT, signal.default_int_handler)
        agent = remand.Agent()
        try:
            {run}
        except KeyboardInterrupt:
            print("stopped", flush=True)
            time.sleep(60)
    """)
    until(lambda: mock.open == 1)
    sent = time.monotonic()
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "stopped\n"
    assert time.monotonic() - sent < 5
    until(lambda: mock.open == 0)
    assert process.poll() is None


def test_cancelling_a_task_cancels_its_request_and_its_tool(printed):
    assert (
        printed("""
        import asyncio, remand
        from remand.testing import Mock, tool_call

        async def cancel(agent, has_begun):
            task = asyncio.create_task(agent.run("Go."))
            while not has_begun():
                await asyncio.sleep(0.005)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()

        async def main(mock):
            log = []

            async def hang():
                try:
                    log.append("began")
                    await asyncio.sleep(600)
                finally:
                    await asyncio.sleep(0)
                    log.append("clean")

            agent = remand.Agent(tools=[hang])
            await cancel(agent, lambda: mock.open)
            while mock.open:
                await asyncio.sleep(0.005)
            await cancel(agent, lambda: log)
            assert (mock.count, len(asyncio.all_tasks())) == (2, 1)
            print(log[-1])

        with Mock({"silence": True}, tool_call("hang")) as mock:
            asyncio.run(main(mock))
    """)
        == "clean"
    )


def test_exit_with_calls_in_flight_is_clean(printed, tmp_path, until):
    assert (
        printed("""
        import asyncio, pathlib, threading, time, remand
        from remand.testing import Mock, tool_call

        def block(): time.sleep(600)
        async def hang(): await asyncio.sleep(600)
        def forever(agent):
            while True:
                agent.run_sync("Busy.")

        mock = Mock({"when": "Silent", "silence": True}, {"when": "Block", **tool_call("block")},
                    {"when": "Hang", **tool_call("hang")}, "Fine.").__enter__()
        agent = remand.Agent(tools=[block, hang], on_event=lambda event: None)
        command = remand.Agent(exec="echo $$ > pid.new; mv pid.new pid; exec sleep 600")
        jobs = [(agent.run_sync, task) for task in ("Silent", "Block", "Hang")]
        jobs += [(forever, agent), (forever, agent), (command.run_sync, "Go."), (asyncio.run, agent.run("Silent"))]
        for work, argument in jobs:
            threading.Thread(target=work, args=[argument], daemon=True).start()
        unread = iter(agent.stream("Silent"))
        next(unread)
        while mock.count < 100 or not pathlib.Path("pid").exists():
            time.sleep(0.01)
        print("leaving")
    """)
        == "leaving"
    )
    until(lambda: not is_alive(int((tmp_path / "pid").read_text())))


def test_a_run_still_works_in_a_later_exit_handler(mock, printed):
    assert (
        printed("""
        import atexit
        atexit.register(lambda: print(agent.run_sync("Bye.")))
        import remand
        agent = remand.Agent()
        agent.run_sync("Hi.")
    """)
        == "Bye."
    )


@ways
def test_fork_after_use_leaves_both_sides_working(mock, printed, run):
    mock.replace({"when": "pong", "text": "Done."}, tool_call("ping"))
    assert (
        printed(f"""
        import asyncio, gc, os, sys, warnings, remand
        warnings.simplefilter("ignore", DeprecationWarning)

        async def ping(): return "pong"
        agent = remand.Agent(tools=[ping], timeout=10, retries=0)
        chat = agent.chat()
        chat.run_sync("Go.")
        {run}
        for _ in range(3):
            if os.fork() == 0:
                assert {run}.output == chat.run_sync("Again.").output == "Done."
                assert len(chat.messages) == 5
                del agent, chat
                gc.collect()
                sys.exit(0)
            assert os.wait()[1] == 0
        print(len(chat.messages), {run}.calls + {run}.calls)
    """)
        == "3 4"
    )
    assert mock.connections == 4


def test_errors_and_results_cross_a_process_pool(mock, printed):
    assert (
        printed("""
        import concurrent.futures, multiprocessing, remand

        def work(wanted):
            return remand.Agent(function=lambda brief: brief.task, checks=lambda draft: draft == wanted).run_sync("Go.")

        if __name__ == "__main__":
            with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                error = pool.submit(work, "No.").exception()
                print(pool.submit(work, "Go.").result(), type(error).__name__, error.outcome.stop)
    """)
        == "Go. Rejected repeated_draft"
    )


def test_run_sync_works_from_many_threads_and_inside_a_loop(mock, printed):
    mock.replace({"when": "inner", "echo": True}, {"when": "pong", "text": "Done."}, tool_call("ping"))
    assert (
        printed("""
        import asyncio, concurrent.futures, remand

        async def ping(): return "pong"
        async def passes(draft): return True
        agent = remand.Agent(tools=[ping])

        async def nested():
            assert remand.Agent(checks=passes, deadline=20).run_sync("inner").output == "inner"
            return "pong"

        async def cell():
            return agent.run_sync("Go."), remand.Agent(tools=[remand.tool(nested, name="ping")]).run_sync("Go.")

        with concurrent.futures.ThreadPoolExecutor(32) as pool:
            print(set(pool.map(lambda n: agent.run_sync(f"Go {n}.").output, range(200))), *asyncio.run(cell()))
    """)
        == "{'Done.'} Done. Done."
    )


@ways
def test_context_variables_reach_every_callback(mock, printed, run):
    mock.replace({"tool_calls": [{"name": name, "arguments": {}} for name in ("blocking", "waiting")]}, "Done.")
    assert (
        printed(f"""
        import asyncio, contextvars, remand
        user, seen = contextvars.ContextVar("user", default=None), dict()

        def blocking(): seen["blocking"] = user.get()
        async def waiting(): seen["waiting"] = user.get()
        def check(draft): seen["check"] = user.get()
        def hook(event): seen["hook"] = user.get()

        agent = remand.Agent(tools=[blocking, waiting], checks=check, on_event=hook)
        user.set("ada")
        {run}
        print(list(set(seen.values())), sorted(seen))
    """)
        == "['ada'] ['blocking', 'check', 'hook', 'waiting']"
    )


def test_the_gil_is_released_while_waiting_and_judging(mock, printed):
    # With no forced switches, the other thread runs only when this one lets go of the GIL.
    mock.replace({"text": "Slow.", "delay": 0.2})
    assert (
        printed("""
        import sys, threading, time, remand
        ticks = 0

        def tick():
            global ticks
            while True:
                ticks += 1
                time.sleep(0)

        def lets_others_run(work, times):
            work()
            before = ticks
            return any(work() and ticks > before for _ in range(times))

        text = " ".join(f"Crate {n} weighs {n * 7} kg." for n in range(300))
        agent, judge = remand.Agent(), remand.Judge(grounding="lexical", evidence=text)
        sys.setswitchinterval(1000)
        threading.Thread(target=tick, daemon=True).start()
        print(lets_others_run(lambda: agent.run_sync("Go."), 1), lets_others_run(lambda: judge.verdict("", text), 200))
    """)
        == "True True"
    )


def test_closed_loops_leak_no_sockets(mock, printed):
    assert (
        printed("""
        import asyncio, gc, os, remand
        agent = remand.Agent()

        def descriptors(runs):
            for _ in range(runs):
                asyncio.run(agent.run("Go."))
            gc.collect()
            return len(os.listdir("/dev/fd"))

        before = descriptors(5)
        print(descriptors(50) < before + 10)
    """)
        == "True"
    )


@pytest.mark.skipif(sys.version_info < (3, 11), reason="there, `Timeout` needs asyncio's own class")
def test_a_blocking_program_imports_nothing_heavy(mock, printed):
    assert (
        printed("""
        import sys, remand
        remand.Agent().run_sync("Go.").outcome
        remand.judge("Go.", "4", checks={"type": "json"})
        print([name for name in ("asyncio", "inspect", "dataclasses", "pydantic") if name in sys.modules])
    """)
        == "[]"
    )


def test_the_package_holds_the_command(mock):
    command = [sys.executable, "-m", "remand", "run"]
    assert subprocess.run([*command, "Hello."], capture_output=True, text=True).stdout == "Hello.\n"
    assert subprocess.run([*command, "--nonsense"], capture_output=True).returncode == 2
