"""Progress on standard error: a live bar on a terminal, and a few plain lines in a log."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from icelift.core.progress import Progress
from icelift.core.quoting import printable

_LOG_INTERVAL_SECONDS = 30


class _Lines:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._step = ""
        self._printed_at = 0.0

    def start(self, step: str) -> None:
        if step != self._step:
            self._step = step
            self._print(f"{step} ...")

    def advance(self, done: int, total: int | None) -> None:
        if time.monotonic() - self._printed_at >= _LOG_INTERVAL_SECONDS:
            self._print(f"{self._step}: {_count(done, total)}")

    def _print(self, line: str) -> None:
        self._printed_at = time.monotonic()
        self._console.print(printable(line), markup=False, highlight=False, soft_wrap=True)


class _Bar:
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._task = display.add_task("Starting", total=None, count="")

    def start(self, step: str) -> None:
        finished, self._task = self._task, self._display.add_task(printable(step), total=None, count="")
        self._display.update(finished, visible=False)

    def advance(self, done: int, total: int | None) -> None:
        self._display.update(self._task, completed=done, total=total, count=_count(done, total))


def _count(done: int, total: int | None) -> str:
    return f"{done:,} files" if total is None else f"{done:,} of {total:,} tasks"


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines(console)
        return
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), "{task.fields[count]}")
    with bars.Progress(
        *columns, bars.TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
    ) as display:
        yield _Bar(display)
