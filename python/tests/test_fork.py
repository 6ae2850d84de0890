"""A child that is forked while Remand is at work inherits no lock and no open database."""

import textwrap

PRELUDE = """
    import os, signal, threading, time, traceback, warnings, remand
    warnings.simplefilter("ignore", DeprecationWarning)
    picky = remand.Agent(function=lambda _: "Four.", checks=lambda _: False, ledger="ledger", review=True)

    def queue_a_review():
        try:
            picky.run_sync("Count.")
        except remand.Rejected as error:
            assert error.outcome.status == "review", error
            return error.outcome.id

    def fork(work):
        if pid := os.fork():
            return pid
        signal.alarm(20)
        try:
            work()
        except BaseException:
            traceback.print_exc()
        os._exit(0)
"""


def program(code):
    return textwrap.dedent(PRELUDE) + textwrap.dedent(code)


def test_children_forked_during_writes_queue_their_reviews(printed):
    ids = printed(
        program("""
        stop = threading.Event()

        def write():
            while not stop.wait(0.001):
                queue_a_review()

        def run_batches():
            while not stop.is_set():
                assert remand.batch(lambda brief: brief.task, "a b c".split(), state="state", restart=True).rows

        threads = [threading.Thread(target=work) for work in (write, run_batches)]
        [thread.start() for thread in threads]
        try:
            for _ in range(30):
                time.sleep(0.01)
                pid = fork(lambda: print(remand.review(queue_a_review(), ledger="ledger").id, flush=True))
                assert os.waitpid(pid, 0)[1] == 0
        finally:
            stop.set()
    """)
    )
    assert len(set(ids.split())) == 30


def test_a_childs_review_is_safe_from_another_process_that_closes_the_ledger(printed):
    ids = printed(
        program("""
        queue_a_review()
        parent = os.getpid()

        def outlive_the_parent():
            import subprocess, sys
            print(queue_a_review(), flush=True)
            while os.getppid() == parent:
                time.sleep(0.01)
            # Whoever takes itself for the last user of a file deletes its log.
            visit = "import sqlite3; c = sqlite3.connect('ledger'); c.execute('PRAGMA user_version'); c.close()"
            subprocess.run([sys.executable, "-c", visit], check=True)
            print(queue_a_review(), flush=True)

        fork(outlive_the_parent)
    """)
    ).split()
    found = printed(f"import remand; print([remand.review(id, ledger='ledger') is not None for id in {ids}])")
    assert found == "[True, True]"


def test_a_batch_goes_on_while_its_function_forks_and_its_report_is_read_on_both_sides(printed):
    code = """
        def work(brief):
            os.waitpid(fork(queue_a_review), 0)
            return brief.task

        for state in ("state", None):
            report = remand.batch(work, list("abcdefgh"), state=state)
            show = lambda: print("".join(row.output for row in report.rows), flush=True)
            os.waitpid(fork(show), 0)
            show()
    """
    assert printed(program(code)).split() == ["abcdefgh"] * 4
