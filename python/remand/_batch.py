"""Batches: one run for each row. An interrupted batch resumes without paying for a row twice."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from . import _native
from ._agent import Agent, AgentOptions, Pipeline, _listed
from ._callbacks import Callback, name_of
from ._errors import Invalid
from ._functions import fingerprint
from ._json import as_plain, dumps
from ._pump import Pump
from ._records import Brief, Record, Status
from ._spec import Spec

if TYPE_CHECKING:
    from typing_extensions import Unpack

Path = str | os.PathLike[str]
Worker = Agent[Any] | Pipeline[Any] | Callable[[Brief], object]


class Progress(Record):
    """How far a batch has come. Counts, tokens and cost cover its earlier runs too; `rate` is rows a second."""

    total: int
    accepted: int
    rejected: int
    failed: int
    pending: int
    running: int
    waiting: int
    resumed: int
    calls: int
    tokens: int
    cost: float
    seconds: float
    rate: float
    seconds_left: float | None
    pace: float | None
    is_in_outage: bool
    _headline = ("total", "accepted", "rejected", "failed", "pending")


class Row(Record):
    """The result of one row, counted from 1. In `Report.failures` it has only `row`, `status` and `reasons`."""

    row: int
    input: dict[str, Any]
    status: Status | Literal["pending"]
    output: Any
    reasons: list[str]
    calls: int
    id: str | None


class Pause(Record):
    """Why a batch ended with rows still pending, such as `auth`, `quota` or `outage`. Running it again goes on."""

    cause: str
    message: str


class Summary(Progress):
    """The final counts, the first 1,000 rows that were rejected or failed, and why any are pending."""

    failures: list[Row]
    pause: Pause | None
    _nested: ClassVar = {"failures": Row, "pause": Pause}


class Report:
    """A batch that has ended. `str` gives one line, such as `973 of 1000 rows accepted (97.3%), 27 failed`."""

    def __init__(self, native: _native.Batch, done: _native.Message.Done, reader: Callback | None) -> None:
        self._native, self._line, self._reader = native, done.output or "", reader
        self.summary = Summary(json.loads(done.json))

    @property
    def completion_rate(self) -> float:
        """The share of rows that were accepted, from 0 to 1."""
        return self.summary.accepted / self.summary.total if self.summary.total else 1.0

    @property
    def failures(self) -> list[Row]:
        """The first 1,000 rows that were rejected or failed."""
        return self.summary.failures

    @cached_property
    def rows(self) -> list[Row]:
        """Every row's result, in the order of the input. An accepted `output` is of the agent's `output` type."""
        rows = [Row(json.loads(line)) for line in self._native.results()]
        for row in rows:
            if self._reader is not None and row.status == "accepted":
                # A reviewer's answer was never checked, and stays text if it is not of the type.
                row["output"] = getattr(self._reader.call(row.output), "value", row.output)
        return rows

    def __str__(self) -> str:
        return self._line

    def __repr__(self) -> str:
        return f"Report({self._line!r})"


class BatchOptions(AgentOptions, total=False):
    """The batch's own options, and the settings for a worker that is a function."""

    prompt: str | None
    evidence_column: str | Sequence[str] | None
    sheet: str | int | None
    header: int | None
    encoding: str | None
    quoting: bool | None
    out: Path | None
    state: Path | None
    concurrency: int | None
    limit: int | None
    batch_max_cost: float | None
    batch_max_tokens: int | None
    retry_failed: bool
    restart: bool
    keep_results: bool
    on_progress: Callable[[Progress], object] | None


_OWN_OPTIONS = BatchOptions.__annotations__.keys() - AgentOptions.__annotations__.keys()


def _log(event: Mapping[str, str]) -> None:
    import logging

    logging.getLogger("remand").warning("%s", event["note"])


def _start(worker: Worker, rows: Any, keywords: Mapping[str, Any]) -> tuple[_native.Batch, Pump, Callback | None]:
    options = {name: value for name, value in keywords.items() if name in _OWN_OPTIONS and value is not None}
    settings = {name: value for name, value in keywords.items() if name not in _OWN_OPTIONS}
    if not isinstance(worker, Agent | Pipeline):
        # A resumed batch identifies the function by its name, as well as by its code.
        named: dict[str, Any] = {} if settings.get("config") else {"name": name_of(worker)}
        worker = Agent(function=worker, **{**named, **settings})
    elif settings:
        own = ", ".join(sorted(_OWN_OPTIONS))
        raise Invalid(f"a batch takes no `{next(iter(settings))}`; it takes {own}, and settings go to the Agent")

    spec = Spec()
    if isinstance(rows, str | os.PathLike):
        options["file"] = rows
    elif isinstance(rows, Iterable) and not isinstance(rows, Mapping | bytes) and not hasattr(rows, "columns"):
        options["rows"] = as_plain(list(rows))
    else:
        raise Invalid('give the rows as a path or a list of dicts or strings; for a table, use to_dict("records")')
    if hook := options.pop("on_progress", None):
        options["on_progress"] = spec.add(Callback("inline", hook, lambda event: hook(Progress(event))))
    options["on_note"] = spec.add(Callback("inline", _log, _log))
    options["evidence_column"] = list(_listed(options.get("evidence_column", ())))
    if "sheet" in options:
        options["sheet"] = str(options["sheet"])
    if "out" in options or "state" in options:
        callbacks = worker._callbacks.values()
        options["functions"] = [fingerprint(callback.function) for callback in callbacks if callback.role != "inline"]

    stages = worker.stages if isinstance(worker, Pipeline) else [worker]
    native = _native.Batch([stage._native for stage in stages], dumps(options))
    pump = Pump(native.task, {**worker._callbacks, **spec.callbacks}, needs_threads=True)
    pump.is_group = True
    return native, pump, worker._callbacks.get(worker._output_slot or 0)


@contextlib.contextmanager
def _gentle_interrupt(native: _native.Batch) -> Iterator[None]:
    """The first Ctrl-C lets the running items finish, and is raised after them. A second is raised at once."""
    import signal

    usual = signal.default_int_handler
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        native.stop()
        _log({"note": "Letting the running items finish. Press Ctrl-C again to stop at once."})

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        was_interrupted = signal.signal(signal.SIGINT, usual) is usual
    if was_interrupted:
        raise KeyboardInterrupt


def batch(worker: Worker, rows: Path | Iterable[object], /, **options: Unpack[BatchOptions]) -> Report:
    """A run for each row. With `out` or `state`, the same call resumes where an earlier one stopped.

    Rows that fail are not errors, and nor is a pause for a bad key, a spent quota or an outage: see `Report.summary`.
    Ctrl-C lets the running items finish and writes the output; a second one stops at once.

    Args:
        worker: An agent, a pipeline, or a sync or async function of a `Brief`. For a command, use `Agent(exec=...)`.
        rows: The path of a CSV, TSV, JSON Lines, JSON, XLSX or text file; or dicts, or strings (the column `text`).
        prompt: The task, in which `{column}` stands for a row's value. Default: the row's only value, or its JSON.
        evidence_column: Columns that hold a row's evidence.
        sheet: The sheet of a workbook, by name or by number from 1.
        header: The row that names the columns, from 1, or 0 if none does.
        encoding: That of a text file which is not UTF-8, such as `windows-1252`.
        quoting: Whether a quote at the start of a cell opens a quoted text.
        out: A `.jsonl`, `.json`, `.csv`, `.tsv` or `.xlsx` file to write. The state goes beside it.
        state: The state file, for a batch that resumes and has no output.
        concurrency: The most items at work at once. Default: 16.
        limit: Take only the first rows.
        batch_max_cost: Pause before the whole batch could cost more.
        batch_max_tokens: The same for tokens.
        retry_failed: Run again what was rejected or failed.
        restart: Forget every result, and start over.
        keep_results: Go on after a change of settings, and keep the results got under the old ones.
        on_progress: Called with a `Progress` ten times a second.
        **options: If the worker is a function, any setting, such as `retries` or `checks`.

    Raises:
        Invalid: The batch cannot start, or its state or output cannot be written.
    """
    native, pump, reader = _start(worker, rows, options)
    with _gentle_interrupt(native):
        return Report(native, pump.block().done, reader)


async def abatch(worker: Worker, rows: Path | Iterable[object], /, **options: Unpack[BatchOptions]) -> Report:
    """As `batch`, without blocking the event loop. Cancelling it stops it at once, and what had finished is kept."""
    native, pump, reader = _start(worker, rows, options)
    return Report(native, (await pump.wait()).done, reader)
