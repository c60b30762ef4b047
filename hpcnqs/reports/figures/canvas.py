"""What every figure shares: its data, its look, and how it is saved."""

import io
import math
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcnqs.reports.fits.fit import DataPoint, Fit
from hpcnqs.reports.fits.states import PooledState
from hpcnqs.reports.physics import Physics, describe
from hpcnqs.reports.rows import Value
from hpcnqs.reports.source import StoredRun

T = TypeVar("T")
COLUMN, PAGE = 3.4, 7.0  # a two-column journal's widths, in inches
STYLE: dict[Any, Any] = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "errorbar.capsize": 1.5,
    "pdf.fonttype": 42,  # journals refuse Type 3
    "savefig.dpi": 300,
}
LABELS = {
    "energy_per_site": "$E/N$",
    "m2": "$m^2$",
    "m_p": "$m_p$",
    "gap": r"$\Delta$",
    "r_neel": r"$R_\mathrm{N\acute{e}el}$",
    "r_plaquette": r"$R_\mathrm{plaq}$",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^v<>"
MAX_SERIES = len(COLOURS)


class Missing(Exception):
    """The data does not support a figure. The message says what it would take."""


@dataclass(frozen=True)
class Study:
    """All that is known of one model."""

    model: Physics
    states: list[PooledState]
    gaps: list[PooledState]
    fits: list[Fit]
    stored: list[StoredRun]

    def find(self, kind: str, *quantities: str) -> list[Fit]:
        return [fit for fit in self.fits if fit.kind == kind and fit.quantity in quantities]

    def name(self, physics: Physics, L: int | None = None) -> str:
        """What tells a system from the others of this model, safe to draw."""
        own = self.model.where()
        text = describe({k: v for k, v in physics.where(L).items() if k not in own})
        return text.replace("$", r"\$")[:60]

    @property
    def axis_label(self) -> str:
        return self.model.model_class.axis_label

    def runs(self) -> list[StoredRun]:
        if not self.stored:
            raise Missing("needs the runs' folders, with a saved step; a table does not hold this")
        return self.stored


@dataclass(frozen=True)
class Plot:
    figure: Figure
    caption: str

    def rendered(self) -> dict[str, bytes]:
        images = {}
        for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            buffer = io.BytesIO()
            self.figure.savefig(buffer, format=kind, metadata=metadata)
            self.figure.set_layout_engine("none")  # it is the slow part, and is now done
            images[kind] = buffer.getvalue()
        return images


def grid(rows: int, columns: int, height: float = 2.4, **shared: Any) -> tuple[Figure, np.ndarray]:
    size = (COLUMN if columns == 1 else PAGE, rows * height + 0.2)
    figure = Figure(size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def panels(count: int, height: float = 2.2) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    figure, axes = grid(math.ceil(count / columns), columns, height)
    for unused in axes.flat[count:]:
        unused.remove()
    return figure, list(axes.flat[:count])


def looks(keys: Iterable[Hashable]) -> dict[Any, dict[str, Any]]:
    """A colour and a marker for each series."""
    return {
        key: {
            "color": COLOURS[n % MAX_SERIES],
            "marker": _MARKERS[(n + n // MAX_SERIES) % MAX_SERIES],
        }
        for n, key in enumerate(dict.fromkeys(keys))
    }


def spaced(items: Sequence[T], most: int) -> list[T]:
    """At most so many, evenly from first to last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[n] for n in np.unique(places)]


def selection(shown: int, available: int, things: str) -> str:
    return f" It shows {shown} of {available} {things}." if shown < available else ""


def bars(ax: Axes, x: Sequence[float], values: Sequence[Value], **style: Any) -> None:
    errors = [value.error or 0 for value in values]
    style.setdefault("linestyle", "none")
    ax.errorbar(x, [value.mean for value in values], errors, elinewidth=0.8, zorder=3, **style)


def points(ax: Axes, data: Sequence[DataPoint], **style: Any) -> None:
    bars(ax, [point.x for point in data], [point.value for point in data], **style)


def curve(ax: Axes, fit: Fit, color: str, linestyle: str = "--") -> None:
    if fit.curve:
        x = np.linspace(1e-3 * fit.points[0].x, 1.04 * max(point.x for point in fit.points), 100)
        ax.plot(x, fit.curve(x), color=color, linestyle=linestyle, linewidth=0.9)


def extrapolation(ax: Axes, fit: Fit, look: dict[str, Any], label: str | None = None) -> None:
    """The data, the dashed fit, and its limit as an open marker at zero."""
    points(ax, fit.points, label=label, **look)
    curve(ax, fit, look["color"])
    if fit.value:
        bars(ax, [0], [fit.value], markerfacecolor="white", **look)
    ax.xaxis.set_major_locator(mpl.ticker.MaxNLocator(5))


def legend(figure: Figure, axes: Iterable[Axes]) -> None:
    """One for all panels, above them, where it covers no data."""
    entries = {
        label: handle
        for ax in axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if entries:
        widest = max(len(re.sub(r"\\\w+|[$_^{}]", "", label)) for label in entries)
        room = figure.get_figwidth() * 19 // (widest + 9)
        columns = int(min(max(room, 1), len(entries)))
        figure.set_figheight(figure.get_figheight() + 0.18 * math.ceil(len(entries) / columns))
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
