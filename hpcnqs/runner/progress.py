"""Progress on stderr: a bar on a terminal, plain lines in a log."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from hpcnqs import errors
from hpcnqs.runner.watcher import Watcher

_LINE_SECONDS = 10.0


def _remaining(seconds: float) -> str:
    if math.isnan(seconds):
        return "-:--:-- left"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d} left"


class LogLines(Watcher):
    def __init__(self) -> None:
        self._task, self._printed = "", 0.0

    def say(self, text: str) -> None:
        errors.say(text)

    def progress(self, task: str, done: int, total: int, seconds_left: float, detail: str) -> None:
        if task != self._task or done == total or time.monotonic() - self._printed > _LINE_SECONDS:
            self._task, self._printed = task, time.monotonic()
            self.say(f"{task}  {done}/{total}  {_remaining(seconds_left)}  {detail}".rstrip())


class Bar(Watcher):
    def __init__(self, display: Progress) -> None:
        self._display, self._task = display, display.add_task("", visible=False, detail="")

    def say(self, text: str) -> None:
        self._display.console.print(text, markup=False, highlight=False)

    def progress(self, task: str, done: int, total: int, seconds_left: float, detail: str) -> None:
        self._display.update(
            self._task,
            description=task,
            completed=done,
            total=total,
            visible=True,
            detail=f"{_remaining(seconds_left)}  {detail}",
        )


class _Terminal:
    """Stderr for the bar. A terminal that has hung up must not end a run before it saves."""

    def __init__(self) -> None:
        self._stream = sys.stderr

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            errors.leave_closed_terminal()

    def flush(self) -> None:
        """Each write has done so."""


@contextmanager
def on_stderr() -> Iterator[Watcher]:
    if not sys.stderr.isatty():
        yield LogLines()
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TextColumn("{task.fields[detail]}"),
    )
    console = Console(file=cast(IO[str], _Terminal()))
    with Progress(*columns, console=console, refresh_per_second=2) as display:
        yield Bar(display)
