"""What every figure shares: its data, its look, and how it is saved."""

import io
import math
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from hpcnqs.reports import published
from hpcnqs.reports.fidelities import Neighbours
from hpcnqs.reports.figures.sheet import Sheet, plain, record
from hpcnqs.reports.fits.fit import DataPoint, Fit
from hpcnqs.reports.fits.level_crossings import level_name
from hpcnqs.reports.fits.magnetisation import Magnetisation
from hpcnqs.reports.fits.states import PooledState
from hpcnqs.reports.physics import IMPLIED, Physics, describe
from hpcnqs.reports.rows import COUPLINGS, Row, Value
from hpcnqs.reports.source import StoredRun
from hpcnqs.spins.sector import ANY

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
    "order_parameter": r"$S(\mathbf{k}_\mathrm{peak})/N$",
    "correlation_ratio": "correlation ratio",
    "gap": r"$\Delta$",
    "r_neel": r"$R_\mathrm{N\acute{e}el}$",
    "r_plaquette": r"$R_\mathrm{plaq}$",
}
_COUPLINGS = {"J2": "$J_2$", "j3": "$J_3$", "j_b": "$J_b$", "J": "$J$", "h": "$h$"}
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
    levels: list[PooledState]
    gaps: list[PooledState]
    magnetisations: list[Magnetisation]
    fits: list[Fit]
    stored: list[StoredRun]
    neighbours: list[Neighbours]

    def find(self, kind: str, *quantities: str) -> list[Fit]:
        return [fit for fit in self.fits if fit.kind == kind and fit.quantity in quantities]

    def name(self, physics: Physics, L: int | None = None) -> str:
        """What tells a system from the others of this model, safe to draw."""
        own = [
            *self.model.where(),
            *self._shared,
            *["sector.sz"] * (physics["sector.spin"] is not None),
        ]
        return safe(describe({k: v for k, v in physics.where(L).items() if k not in own}))

    def level_name(self, sector: Physics) -> str:
        return safe(level_name(sector.without(*self._shared)))

    @cached_property
    def _rows(self) -> list[Row]:
        return [*(state.rows[0] for state in self.states), *(run.row for run in self.stored)]

    @cached_property
    def _shared(self) -> list[str]:
        """A label need not say that every run has searched all momenta."""
        is_any = {row.physics["sector.momentum"] for row in self._rows} == {ANY}
        return ["sector.momentum"] * is_any

    @cached_property
    def has_several_depths(self) -> bool:
        return len({row.layers for row in self._rows}) > 1

    @property
    def axis_label(self) -> str:
        key = self.model.swept.removeprefix("model.")
        return _COUPLINGS.get(key, safe(key)) or self.model.model_class.axis_label

    @property
    def is_plain(self) -> bool:
        """Whether it is the model that its class's published values and drawing are of."""
        changed = self.model.where().keys() & {*IMPLIED, *COUPLINGS} - {"model.name", "model.J"}
        return not (changed or self.model.swept)

    def orders(self, *of_the_square: str, of_any_lattice: str) -> tuple[str, ...]:
        """The quantities that tell its order."""
        is_square = any(q in state.values for state in self.states for q in of_the_square)
        return of_the_square if is_square else (of_any_lattice,)

    def runs(self) -> list[StoredRun]:
        if not self.stored:
            raise Missing("needs the runs' folders, with a saved step; a table does not hold this")
        return self.stored


@dataclass(frozen=True)
class Plot:
    figure: Sheet
    caption: str

    def rendered(self) -> dict[str, bytes]:
        images = {"csv": self.figure.csv()}
        for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            buffer = io.BytesIO()
            self.figure.savefig(buffer, format=kind, metadata=metadata)
            self.figure.set_layout_engine("none")  # it is the slow part, and is now done
            images[kind] = buffer.getvalue()
        return images


def safe(text: str, longest: int = 60) -> str:
    """A user's text, which Matplotlib must not take for TeX."""
    return text[:longest].replace("$", r"\$")


def wrapped(title: str, width: int = 32) -> str:
    """Broken after commas, so that it fits a third of a page."""
    lines = [""]
    for part in re.split(r"(?<=,) (?=[^ ]+ = )", title):
        if lines[-1] and len(plain(lines[-1] + part)) >= width:
            lines.append("")
        lines[-1] += f" {part}"
    return "\n".join(map(str.strip, lines))


def grid(rows: int, columns: int, height: float = 2.4, **shared: Any) -> tuple[Sheet, np.ndarray]:
    figure = Sheet(COLUMN if columns == 1 else PAGE, rows * height + 0.2)
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def panels(count: int, height: float = 2.2) -> tuple[Sheet, list[Axes]]:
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


def bars(
    ax: Axes, x: Sequence[float], values: Sequence[Value], series: str = "", **style: Any
) -> None:
    """`series` names it in the CSV file, if the legend's label does not."""
    means, errors = [value.mean for value in values], [value.error for value in values]
    style.setdefault("linestyle", "none")
    ax.errorbar(x, means, [e or 0 for e in errors], elinewidth=0.8, zorder=3, **style)
    record(ax, series or style.get("label") or "", x=x, y=means, y_error=errors)


def line(ax: Axes, x: ArrayLike, y: ArrayLike, series: str = "", **style: Any) -> None:
    ax.plot(x, y, **style)
    record(ax, series or style["label"], x=x, y=y)


def exact_rings(ax: Axes, x: ArrayLike, y: ArrayLike) -> None:
    line(ax, x, y, label=published.EXACT, color="k", ls="none", marker="o", mfc="none", ms=8)


def points(ax: Axes, data: Sequence[DataPoint], **style: Any) -> None:
    bars(ax, [point.x for point in data], [point.value for point in data], **style)


def curve(ax: Axes, fit: Fit, color: str, linestyle: str = "--") -> None:
    if fit.curve:
        x = np.linspace(1e-3 * fit.points[0].x, 1.04 * max(point.x for point in fit.points), 100)
        series = f"fit {fit.form} at {describe(fit.where) or 'all'}"
        line(ax, x, fit.curve(x), series, color=color, linestyle=linestyle, linewidth=0.9)


def extrapolation(
    ax: Axes, fit: Fit, look: dict[str, Any], label: str | None = None, at_zero: str | None = None
) -> None:
    """The data, the dashed fit, and its limit as an open marker at zero."""
    points(ax, fit.points, label=label, **look)
    curve(ax, fit, look["color"])
    if fit.value:
        hollow = look | {"markerfacecolor": "white", "marker": at_zero or look["marker"]}
        bars(ax, [0], [fit.value], f"limit of {label or fit.quantity}", **hollow)
    ax.xaxis.set_major_locator(mpl.ticker.MaxNLocator(5))


def legend(figure: Sheet, axes: Iterable[Axes]) -> None:
    """One for all panels, above them, where it covers no data."""
    entries = {
        label: handle
        for ax in axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if entries:
        widest = max(len(plain(label)) for label in entries)
        room = figure.get_figwidth() * 19 // (widest + 9)
        columns = int(min(max(room, 1), len(entries)))
        figure.set_figheight(figure.get_figheight() + 0.18 * math.ceil(len(entries) / columns))
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
