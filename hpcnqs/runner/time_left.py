"""Time remaining."""

import math
import statistics
import time
from collections import deque


class TimeLeft:
    """Seconds for a unit of work: the median of recent steps, which ignores those that compile."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=25)
        self._last = time.monotonic()

    def seconds_left(self, work_done: float, work_left: float) -> float:
        now = time.monotonic()
        self._recent.append((now - self._last) / work_done)
        self._last = now
        return statistics.median(self._recent) * work_left if len(self._recent) > 2 else math.nan
