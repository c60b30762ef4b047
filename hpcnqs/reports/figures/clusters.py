"""Bond energies, dimer correlations and moments on the cluster, and S(k) on its Brillouin zone."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.spatial
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize

from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import COLOURS, Missing, Plot, Study
from hpcnqs.reports.figures.correlations import chosen, stored_map
from hpcnqs.reports.figures.sheet import record, record_segments
from hpcnqs.reports.figures.training import title
from hpcnqs.reports.rows import Value
from hpcnqs.reports.source import StoredRun

_WITHOUT_YELLOW = ListedColormap(colormaps["viridis"](np.linspace(0, 0.85, 256)))  # on white paper


class _Map:
    """One run's values with their geometry, as arrays."""

    def __init__(self, run: StoredRun, name: str) -> None:
        self.run, self.model = run, run.row.physics.built(run.row.L)
        self.parts = {k: np.array(v, float) for k, v in run.summary["correlations"][name].items()}
        self.mean, self.error = (np.array(stored_map(run, name, p)) for p in ("mean", "error"))

    def centred(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The copies of these points that lie nearest to the centre."""
        if self.model is None or not self.model.has_positions:
            return points
        return centre + self.model.lattice().shortest(points - centre)

    def tidied(self, points: np.ndarray) -> np.ndarray:
        """A tilted cluster is numbered along a strip, which does not show its shape."""
        is_tilted = self.run.row.physics["model.periods"]
        return self.centred(points, np.array([0.01, 0.02])) if is_tilted else points


def _figure(
    study: Study,
    name: str,
    label: str,
    colours: Callable[[list[_Map]], ScalarMappable],
    draw: Callable[[Axes, _Map, ScalarMappable], None],
    caption: str,
    shows: Callable[[StoredRun], bool] = lambda run: True,
) -> Plot:
    """A panel for each of up to three runs. On a chain, it is a curve."""
    having = [run for run in study.runs() if stored_map(run, name) is not None]
    if not having:
        raise Missing(f"needs a finished run that has measured `{name}`")
    if not (runs := [run for run in having if shows(run)]):
        raise Missing("would show nothing: every value is 0 within its error")
    shown, remark = chosen(runs)
    maps = [_Map(run, name) for run in shown]
    scale, is_flat = colours(maps), not _places(maps[0])[:, 1].any()
    figure, axes = canvas.panels(len(maps), 2.3 if len(maps) == 3 else 2.7)
    for ax, each in zip(axes, maps, strict=True):
        ax.set_title(title(study, each.run))
        if is_flat:
            _curve(ax, each, label)
        else:
            ax.set_aspect(1)
            draw(ax, each, scale)
    if is_flat:
        canvas.legend(figure, axes)
        return Plot(
            figure,
            "Along the chain."
            + " A bond stands at its middle." * ("bonds" in maps[0].parts)
            + remark,
        )
    if axes[0].get_autoscale_on():  # longer bonds must not shrink one panel alone
        for ax in axes:
            ax.update_datalim([corner for other in axes for corner in other.dataLim.get_points()])
            ax.autoscale_view()
    figure.colorbar(scale, ax=axes, label=label, shrink=0.8)
    return Plot(figure, caption + remark)


def _places(each: _Map) -> np.ndarray:
    if "segments" in each.parts:
        return each.parts["segments"].mean(axis=1)
    return each.parts["k" if "k" in each.parts else "positions"]


def _curve(ax: Axes, each: _Map, label: str) -> None:
    x = _places(each)[:, 0]
    lengths = np.zeros(len(x))
    if "segments" in each.parts:
        lengths = np.ptp(each.parts["segments"][..., 0], axis=1).round()
    for length, look in canvas.looks(sorted(set(lengths))).items():
        some = [n for n in np.argsort(x) if lengths[n] == length]
        values = [Value(each.mean[n], each.error[n]) for n in some]
        series = f"bonds of length {length:g}" if length else ""
        canvas.bars(ax, x[some].tolist(), values, label=series, linestyle="-", **look)
    ax.set(xlabel="$k$" if "k" in each.parts else "$x$", ylabel=label)


def _about_zero(top: float) -> ScalarMappable:
    return ScalarMappable(Normalize(-top or -1, top or 1), "coolwarm")


def _bonds(ax: Axes, each: _Map, scale: ScalarMappable, starts: np.ndarray) -> np.ndarray:
    """Drawn from these starts, the stronger the wider. Returns their segments."""
    segments = each.parts["segments"] - each.parts["segments"][:, :1] + starts[:, None]
    lengths = np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1)
    extent = np.ptp(segments.reshape(-1, 2), axis=0).max() / lengths.min()
    strength = np.minimum(abs(each.mean) / max(map(abs, scale.get_clim())), 1)
    widest, order = min(20 / extent, 4), np.argsort(strength)
    widths, colours = 0.4 + widest * strength[order], scale.to_rgba(each.mean[order])
    ax.add_collection(LineCollection([*segments[order]], colors=colours, linewidths=widths))
    ends = np.unique(segments.reshape(-1, 2).round(6), axis=0)
    ax.plot(*ends.T, "o", color="0.25", markersize=0.8 * widest, markeredgewidth=0)
    ax.set_axis_off()
    record_segments(ax, "", segments, value=each.mean, value_error=each.error)
    return segments


def bond_energies(study: Study) -> Plot:
    def colours(maps: list[_Map]) -> ScalarMappable:
        values = np.concatenate([[0], *(each.mean for each in maps)])
        return ScalarMappable(Normalize(values.min(), values.max()), _WITHOUT_YELLOW)

    def draw(ax: Axes, each: _Map, scale: ScalarMappable) -> None:
        _bonds(ax, each, scale, each.tidied(each.parts["segments"][:, 0]))

    caption = "The energy of each bond, with its coupling. One across a periodic edge sticks out."
    return _figure(study, "bond_energies", "bond energy", colours, draw, caption)


def dimer_correlations(study: Study) -> Plot:
    def colours(maps: list[_Map]) -> ScalarMappable:
        """The bonds that touch the reference would dwarf the rest."""
        far = [e.mean[~np.isin(e.parts["bonds"], e.parts["bonds"][0]).any(axis=1)] for e in maps]
        return _about_zero(abs(np.concatenate(far)).max(initial=0))

    def draw(ax: Axes, each: _Map, scale: ScalarMappable) -> None:
        middles, starts = _places(each), each.parts["segments"][:, 0]
        reference = _bonds(ax, each, scale, starts + each.centred(middles, middles[0]) - middles)[0]
        ax.plot(*reference.T, color="k", linewidth=4, solid_capstyle="butt")

    caption = (
        "The connected correlation of each bond's Sᵢ·Sⱼ with that of the black one. The bonds "
        "that touch it may be off scale."
    )
    return _figure(study, "dimer_correlation", "dimer correlation", colours, draw, caption)


def moments(study: Study) -> Plot:
    def has_some(run: StoredRun) -> bool:
        each = _Map(run, "moments")
        return bool((abs(each.mean) > 3 * each.error + 1e-9).any())

    def colours(maps: list[_Map]) -> ScalarMappable:
        return _about_zero(max(abs(each.mean).max() for each in maps))

    def draw(ax: Axes, each: _Map, scale: ScalarMappable) -> None:
        x, y = (positions := each.tidied(each.parts["positions"])).T
        distances = scipy.spatial.distance.pdist(positions)
        pairs = np.transpose(np.triu_indices(len(x), 1))[distances < 1.01 * distances.min()]
        ax.add_collection(LineCollection([*positions[pairs]], color="0.7", lw=0.5, zorder=0))
        widest = min(100 * distances.min() / np.ptp(positions, axis=0).max(), 16)
        areas = 2 + widest**2 * abs(each.mean) / scale.get_clim()[1]
        discs = scale.to_rgba(each.mean)
        ax.scatter(x, y, areas, discs, edgecolors="0.25", linewidths=0.4, clip_on=False)
        ax.margins(0.15)
        ax.set_axis_off()
        record(ax, "", x=x, y=y, value=each.mean, value_error=each.error)

    caption = "The moment of each site, which a disc's area follows."
    return _figure(study, "moments", r"$\langle S^z_i\rangle$", colours, draw, caption, has_some)


def brillouin_zone(study: Study) -> Plot:
    def colours(maps: list[_Map]) -> ScalarMappable:
        return ScalarMappable(Normalize(0, max(each.mean.max() for each in maps)), "magma")

    def draw(ax: Axes, each: _Map, scale: ScalarMappable) -> None:
        k, outline = each.parts["k"] / np.pi, each.parts["zone"] / np.pi
        copies = (k + _periods(each)[:, None] / np.pi).reshape(-1, 2)
        edge = 1.15 * abs(np.r_[k, -k, outline]).max()
        pixels = np.stack(np.meshgrid(*[np.linspace(-edge, edge, 600)] * 2), axis=-1)
        nearest = scipy.spatial.KDTree(copies).query(pixels)[1] % len(k)
        image: dict[str, Any] = {"extent": (-edge, edge) * 2, "origin": "lower"}
        ax.imshow(scale.to_rgba(each.mean)[nearest], **image)
        ax.plot(*np.r_[outline, outline[:1]].T, color="white", linewidth=0.8)
        ax.plot(*copies.T, ".", color=COLOURS[5], markersize=3, markeredgewidth=0)
        ax.set(xlim=(-edge, edge), ylim=(-edge, edge), xlabel=r"$k_x/\pi$", ylabel=r"$k_y/\pi$")
        ax.locator_params(nbins=5)
        ax.tick_params(direction="out", top=False, right=False)
        record(ax, "", x=k[:, 0], y=k[:, 1], value=each.mean, value_error=each.error)

    caption = (
        "S(k) at the cluster's momenta, which are the dots; each colours the region nearest to it. "
        "The line is the first Brillouin zone."
    )
    return _figure(study, "structure_factor", r"$S(\mathbf{k})$", colours, draw, caption)


def _periods(each: _Map) -> np.ndarray:
    """The reciprocal vectors under which S(k) repeats. With several sites a cell, not all do."""
    if each.model is None:
        return np.zeros((1, 2))
    reciprocal = 2 * np.pi * np.linalg.inv(each.model.lattice().vectors).T
    vectors = np.array(list(itertools.product(range(-4, 5), repeat=2))) @ reciprocal
    positions = each.model.positions()
    return vectors[np.cos(vectors @ (positions - positions[0]).T).min(axis=1) > 1 - 1e-9]
