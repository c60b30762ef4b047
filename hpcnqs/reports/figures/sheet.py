"""A figure that keeps the numbers that are drawn on it, for the CSV file beside it."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcnqs.reports.spreadsheet import as_csv

_SIGNS = {r"\Delta": "Δ", r"\chi": "χ", r"\alpha": "α", r"\Psi": "Ψ", r"\pi": "π", r"\,": " "}
_SIGNS |= {r"\langle": "⟨", r"\rangle": "⟩", r"\cdot": "·", r"\to": " → ", r"\infty": "∞"}


class Sheet(Figure):
    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), layout="constrained")
        self.drawn: list[tuple[Axes, str, dict[str, Any]]] = []

    def csv(self) -> bytes:
        """One line a point. `x_axis` and `y_axis` say what x and y are."""
        names = list(dict.fromkeys(name for *_, columns in self.drawn for name in columns))
        panels = [ax for ax in self.axes if any(ax is each for each, *_ in self.drawn)]
        lines: list[Any] = [["panel", "title", "series", "x_axis", "y_axis", *names]]
        for ax, series, columns in self.drawn:
            texts = map(plain, (ax.get_title(), series, ax.get_xlabel(), ax.get_ylabel()))
            where = [panels.index(ax) + 1, *texts]
            cells = np.broadcast_arrays(*(np.asarray(columns.get(n), float) for n in names))
            numbers = np.ma.masked_invalid([each.ravel() for each in cells]).T.tolist()
            lines += [where + row for row in numbers]
        return as_csv(lines)


def record(ax: Axes, series: str, **columns: Any) -> None:
    assert isinstance(ax.figure, Sheet)
    ax.figure.drawn.append((ax, series, columns))


def record_segments(ax: Axes, series: str, segments: np.ndarray, **columns: Any) -> None:
    """They are [segment, end, axis]."""
    (x, y), (x_end, y_end) = segments.transpose(1, 2, 0)
    record(ax, series, x=x, y=y, x_end=x_end, y_end=y_end, **columns)


def amend(ax: Axes, **columns: Any) -> None:
    """Further columns for what was recorded last."""
    assert isinstance(ax.figure, Sheet)
    ax.figure.drawn[-1][2].update(columns)


def plain(label: str) -> str:
    """Without its TeX."""

    def formula(match: re.Match[str]) -> str:
        return re.sub(r"\\(\w+|,)|[{}]", lambda word: _SIGNS.get(word[0], ""), match[1])

    return " ".join(re.sub(r"(?<!\\)\$(.*?)\$", formula, label).replace(r"\$", "$").split())
