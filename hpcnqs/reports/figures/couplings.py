"""Gaps, levels, order and fidelity against the coupling."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from hpcnqs.reports.fidelities import Neighbours
from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import LABELS, MAX_SERIES, Missing, Plot, Study
from hpcnqs.reports.figures.sheet import record
from hpcnqs.reports.fits.crossings import along_the_axis
from hpcnqs.reports.fits.fit import DataPoint, Fit
from hpcnqs.reports.fits.gaps import may_be_the_ground
from hpcnqs.reports.fits.level_crossings import Levels, apart, level_name, spectra
from hpcnqs.reports.fits.peaks import peak
from hpcnqs.reports.fits.states import grouped
from hpcnqs.reports.physics import Physics
from hpcnqs.reports.rows import Value

Lines = dict[tuple[Physics, int | None], list[DataPoint]]


def _swept(lines: Lines, needs: str) -> Lines:
    """In order of size. A size with one coupling is drawn only beside one with several."""
    if max(map(len, lines.values()), default=0) < 2:
        raise Missing(needs)
    return dict(sorted(lines.items(), key=lambda pair: pair[1][0].rows[0].sites or 0))


def gap(study: Study) -> Plot:
    needs = "needs an excited state and its ground state at two couplings"
    lines = _swept(along_the_axis(study.gaps, "gap"), needs)
    by_level = grouped(lines, lambda key: key[0].without("model", "ansatz"))
    swept = [level for level, keys in by_level.items() if any(len(lines[k]) > 1 for k in keys)]
    shown = sorted(swept, key=lambda level: (abs(level["sector.sz"]), level.sort_key()))[:6]
    clusters = list(dict.fromkeys((physics.without("sector"), L) for physics, L in lines))
    looks = canvas.looks(canvas.spaced(clusters, MAX_SERIES))
    figure, axes = canvas.panels(len(shown), 2.4)
    for ax, level in zip(axes, shown, strict=True):
        for physics, L in by_level[level]:
            if look := looks.get(cluster := (physics.without("sector"), L)):
                label = study.name(*cluster)
                canvas.points(ax, lines[physics, L], linestyle="-", label=label, **look)
        ax.set(
            xlabel=study.axis_label,
            ylabel=LABELS["gap"],
            title=canvas.wrapped(study.level_name(level)),
        )
    canvas.legend(figure, axes)
    return Plot(
        figure,
        "The total energy above the ground state of the same cluster, from the limits where both "
        "states have one."
        + canvas.selection(len(shown), len(swept), "levels")
        + canvas.selection(len(looks), len(clusters), "clusters"),
    )


def levels(study: Study) -> Plot:
    systems = {
        system: found
        for system, found in spectra(study.levels).items()
        if sum(len(points) > 1 for points in found.values()) > 2 or _crossings(study, *system)
    }
    if not systems:
        raise Missing("needs three levels of one cluster at two couplings, or two that cross")
    by_size = sorted(systems, key=lambda s: next(iter(systems[s].values()))[0].rows[0].sites or 0)
    shown = canvas.spaced(by_size, 5)
    above = {system: _above_the_first(systems[system]) for system in shown}
    sectors = list(dict.fromkeys(sector for found in above.values() for sector in found))
    looks = canvas.looks(sectors[:MAX_SERIES])
    limits = [f for f in study.fits if f.kind == "level-crossing-limit" and f.value][:MAX_SERIES]
    figure, axes = canvas.panels(len(shown) + bool(limits), 2.3)
    for ax, system in zip(axes, shown, strict=False):
        drawn = {sector: points for sector, points in above[system].items() if sector in looks}
        for sector, points in drawn.items():
            label = study.level_name(sector)
            canvas.points(ax, points, linestyle="-", label=label, **looks[sector])
        for fit in _crossings(study, *system):
            _mark(ax, fit, drawn)
        ax.set(
            xlabel=study.axis_label, ylabel="$E - E_0$", title=canvas.wrapped(study.name(*system))
        )
    for fit, marker in zip(limits, "xP*1234", strict=False):
        label = (
            canvas.safe(fit.quantity.replace(", momentum = any", ""), 120)
            if len(limits) > 1
            else ""
        )
        canvas.extrapolation(axes[-1], fit, {"color": "k", "marker": marker}, label, "o")
        axes[-1].set(xlabel="$1/L^2$", ylabel=f"crossing in {study.axis_label}")
    canvas.legend(figure, axes)
    return Plot(
        figure,
        "Total energies, counted from the level that is drawn at 0. A cross marks where two of "
        "them cross."
        + " The last panel takes the crossings to infinite size." * bool(limits)
        + canvas.selection(len(shown), len(systems), "clusters")
        + canvas.selection(len(looks), len(sectors), "levels"),
    )


def _crossings(study: Study, physics: Physics, L: int | None) -> list[Fit]:
    made = (fit for fit in study.fits if fit.kind == "level-crossing" and fit.value)
    return [fit for fit in made if (fit.physics, fit.L) == (physics, L)]


def _above_the_first(found: Levels) -> Levels:
    """The lowest first. They count from the ground state, or else from the fullest level."""
    base = max(found, key=lambda sector: (len(found[sector]), may_be_the_ground(sector)))
    above = {sector: apart(points, found[base]) for sector, points in found.items()}
    above[base] = [DataPoint(p.label, p.x, Value(0, 0), p.rows) for p in found[base]]
    heights = {s: np.mean([p.value.mean for p in points]) for s, points in above.items() if points}
    return {sector: above[sector] for sector in sorted(heights, key=heights.__getitem__)}


def _mark(ax: Axes, crossing: Fit, drawn: Levels) -> None:
    assert crossing.value
    names = crossing.quantity.split(" with ")
    both = [points for sector, points in drawn.items() if level_name(sector) in names]
    if len(both) == 2:
        x, error = crossing.value
        y = np.mean([np.interp(x, *np.transpose([(p.x, p.value.mean) for p in c])) for c in both])
        ax.errorbar(x, y, xerr=error, fmt="kx", markersize=6, elinewidth=0.8, zorder=4)
        record(ax, f"crossing of {crossing.quantity}", x=x, y=y, x_error=error or 0)


def order(study: Study) -> Plot:
    needs = "needs the structure-factor observable on ground states at two couplings"
    ground = [state for state in study.states if state.physics.is_ground]
    quantities = ("order_parameter", "correlation_ratio")
    by_quantity = [_swept(along_the_axis(ground, quantity), needs) for quantity in quantities]
    looks = canvas.looks(canvas.spaced(list(by_quantity[0]), MAX_SERIES))
    figure, axes = canvas.panels(2, 2.4)
    for ax, quantity, lines in zip(axes, quantities, by_quantity, strict=True):
        for key in filter(looks.get, lines):
            for _, alike in itertools.groupby(lines[key], lambda point: peak(point.rows[0])):
                label = study.name(*key)
                canvas.points(ax, stretch := list(alike), linestyle="-", label=label, **looks[key])
                if ax is axes[0] and key == list(looks)[-1]:
                    _name_the_peak(ax, stretch, looks[key]["color"])
        ax.set(xlabel=study.axis_label, ylabel=LABELS[quantity])
    axes[0].margins(x=0.1, y=0.2)
    canvas.legend(figure, axes)
    return Plot(
        figure,
        "S(k)/N at the peak of S(k), and the correlation ratio there. A line breaks where the peak "
        "moves, and the largest cluster's peak is named in units of π."
        + canvas.selection(len(looks), len(by_quantity[0]), "clusters"),
    )


def _name_the_peak(ax: Axes, stretch: Sequence[DataPoint], colour: str) -> None:
    point = stretch[len(stretch) // 2]
    k = [point.rows[0].values.get(f"peak_k{axis}") for axis in "xy"]
    text = ", ".join(f"{round(each.mean / math.pi, 2) + 0:g}" for each in k if each)
    x, text = (stretch[0].x + stretch[-1].x) / 2, text and f"({text})".replace("-", "−")
    ax.text(x, 0.9, text, ha="center", fontsize=8, color=colour, transform=ax.get_xaxis_transform())


def fidelity(study: Study) -> Plot:
    measured = [pair for pair in study.neighbours if pair.value()]
    stale = sum(pair.is_stale for pair in study.neighbours)
    if not measured:
        again = " again, since the states have changed" if stale else ""
        raise Missing(f"needs `hpcnqs fidelity SWEEP`{again}, on runs at two couplings")
    lines = grouped(measured, lambda p: (p.first.physics.without(p.first.physics.axis), p.first.L))
    ground = sorted(lines, key=lambda line: not line[0].is_ground)[:MAX_SERIES]
    figure, axes = canvas.panels(2, 2.4)
    for line, look in canvas.looks(ground).items():
        for ax, of in zip(axes, (Neighbours.value, Neighbours.susceptibility), strict=True):
            pairs = {sum(pair.couplings) / 2: pair for pair in lines[line]}
            found = {x: value for x, pair in pairs.items() if (value := of(pair))}
            label = study.name(*line)
            canvas.bars(ax, list(found), list(found.values()), linestyle="-", label=label, **look)
            doubted = [x for x in found if pairs[x].first.doubt or pairs[x].second.doubt]
            hollow = look | {"markerfacecolor": "white"}
            canvas.bars(ax, doubted, [found[x] for x in doubted], "not trusted", **hollow)
            if exact := {
                x: value.mean for x, pair in pairs.items() if (value := of(pair, "exact"))
            }:
                canvas.exact_rings(ax, list(exact), list(exact.values()))
    axes[0].set(xlabel=study.axis_label, ylabel="fidelity $F$")
    axes[1].set(xlabel=study.axis_label, ylabel=r"$\chi_F/N$")
    canvas.legend(figure, axes)
    lacking = len(study.neighbours) - len(measured)
    return Plot(
        figure,
        "F = |⟨ψ_a|ψ_b⟩| midway between neighbouring couplings, and χ_F = −2 ln F/δ², where δ is "
        "their distance. The errors are those of sampling alone. An open marker rests on an "
        "untrusted run."
        + canvas.selection(len(ground), len(lines), "systems")
        + (
            f" {lacking} pair(s) are left out, {stale} of them because a state has changed since "
            "it was measured; run `hpcnqs fidelity` again."
            if lacking
            else ""
        ),
    )
