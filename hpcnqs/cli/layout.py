"""Numbers, times and curves as text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

_BARS = "▁▂▃▄▅▆▇█"


def number(result: Mapping[str, Any]) -> str:
    mean, error = result["mean"], result["error"]
    if mean is None:
        return "no estimate" if "reason" in result else "undefined"
    if not error:
        return f"{round(mean, 10) + 0:.10f}"
    digits = min(max(1 - math.floor(math.log10(error)), 0), 12)
    return f"{mean:.{digits}f} ± {error:.{digits}f}"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def without_empty_columns(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """The first row holds the headings."""
    return list(zip(*(each for each in zip(*rows, strict=True) if any(each[1:])), strict=True))


def rounded(x: float) -> str:
    """To two digits, and with no exponent."""
    digits = max(1 - math.floor(math.log10(x)), 0) if x > 0 else 0
    return f"{float(f'{x:.2g}'):,.{digits}f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"


def spent(hours: Mapping[str, float]) -> str:
    kinds = {"gpu_hours": "GPU-hours", "core_hours": "core-hours"}
    return ", ".join(f"{rounded(hours[key])} {words}" for key, words in kinds.items() if hours[key])


def curve(energies: Sequence[float], noise: float) -> str:
    """The height above the lowest on a logarithmic scale, on which the last digits show too."""
    lowest = min(energies)
    floor = max(noise, 1e-9 * abs(lowest), 1e-300)
    heights = [math.log1p((energy - lowest) / floor) for energy in energies]
    top = max(*heights, 2)  # so that mere noise stays low
    return "".join(_BARS[round((len(_BARS) - 1) * height / top)] for height in heights)
