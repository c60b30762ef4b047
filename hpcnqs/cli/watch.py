"""`status --watch`."""

import contextlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from hpcnqs.cli import text
from hpcnqs.store.digest import as_json

Rows = list[dict[str, Any]]
_IDLE_SECONDS = 30  # a sweep without Slurm has pauses between its runs
_DUTY = 5  # a pause is at least this many times as long as a look, to spare the file system
_URGENCY = ("running", "failed", "unreadable", "stopped", "queued", "pending", "finished")
_OTHER_LINES = 6  # of a frame, beside its runs


def _looks(look: Callable[[], Rows], every: float) -> Iterator[Rows]:
    """Until all runs have ended, or none has been running or queued for a while."""
    active = time.monotonic()
    while True:
        begun = time.monotonic()
        yield (rows := look())
        states, now = {row["state"] for row in rows}, time.monotonic()
        if states & {"running", "queued"}:
            active = now
        elif states <= {"finished", "failed"} or now - active > _IDLE_SECONDS:
            return
        time.sleep(max(every, _DUTY * (now - begun)))


def watch(look: Callable[[], Rows], every: float, in_json: bool) -> None:
    """A terminal is redrawn. Anything else gets one table, or one line of JSON, for each look."""
    with contextlib.suppress(KeyboardInterrupt):
        if sys.stdout.isatty() and not in_json:
            return _redrawing(_looks(look, every))
        for rows in _looks(look, every):
            print(as_json(rows) if in_json else f"{text.status(rows, curves=True)}\n", flush=True)


def _redrawing(looks: Iterator[Rows]) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as display:
        for rows in looks:
            room = max(shutil.get_terminal_size().lines - _OTHER_LINES, 1)
            urgent = sorted(rows, key=lambda row: _URGENCY.index(row["state"]))[:room]
            frame = text.status(rows, curves=True, only={row["name"] for row in urgent})
            display.update(Text(frame, no_wrap=True, overflow="ellipsis"), refresh=True)
