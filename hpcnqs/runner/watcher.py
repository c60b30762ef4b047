"""Where a run sends its progress. This one stays silent."""

import math
from typing import Any


class Watcher:
    def say(self, text: str) -> None:
        """A line worth keeping."""

    def progress(self, task: str, done: int, total: int, seconds_left: float, detail: str) -> None:
        """`seconds_left` is NaN until there is something to judge by."""


class Remembering(Watcher):
    """Passes everything on, and keeps the latest progress."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.latest: dict[str, Any] = {"task": "starting", "done": 0, "total": 0}

    def say(self, text: str) -> None:
        self._watcher.say(text)

    def progress(self, task: str, done: int, total: int, seconds_left: float, detail: str) -> None:
        left = None if math.isnan(seconds_left) else float(seconds_left)
        self.latest = {"task": task, "done": int(done), "total": int(total), "seconds_left": left}
        self._watcher.progress(task, done, total, seconds_left, detail)
