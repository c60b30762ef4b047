"""The magnetisation curve."""

import itertools
from fractions import Fraction
from typing import Any

from matplotlib.axes import Axes

from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import Missing, Plot, Study
from hpcnqs.reports.figures.sheet import record
from hpcnqs.reports.fits.magnetisation import Magnetisation

_TICKS = [Fraction(text) for text in ("0", "1/4", "1/3", "1/2", "2/3", "3/4", "1")]


def magnetisation(study: Study) -> Plot:
    curves = [curve for curve in study.magnetisations if len(curve.steps) > 1]
    if not curves:
        raise Missing("needs the energies of one cluster at three values of sector.sz")
    shown = canvas.spaced(sorted(curves, key=lambda c: c.steps[0].energy.rows[0].sites or 0), 4)
    figure, (ax,) = canvas.panels(1, 2.7)
    edge = 1.08 * max(step.begins.mean for each in shown for step in each.steps if step.begins)
    cautions = []
    for curve, look in zip(shown, canvas.looks(range(4)).values(), strict=False):
        name = study.name(curve.physics, curve.L)
        _staircase(ax, curve, edge, name, look["color"])
        cautions += [f" At {name}, {caution}." for caution in curve.cautions]
    ax.set(xlabel="$h$", ylabel=r"$m/m_\mathrm{sat}$", xlim=(0, edge))
    ax.set_yticks([*map(float, _TICKS)], map(str, _TICKS))
    canvas.legend(figure, [ax])
    return Plot(
        figure,
        "The lowest state of H − h·Sz, from the lower convex hull of E(Sz). A dotted line passes "
        "values of Sz that have no energy."
        + canvas.selection(len(shown), len(curves), "systems")
        + "".join(cautions),
    )


def _staircase(ax: Axes, curve: Magnetisation, edge: float, name: str, colour: str) -> None:
    first, last = curve.steps[0], curve.steps[-1]
    style: dict[str, Any] = {"color": colour, "label": name}
    for below, above in itertools.pairwise(curve.steps):
        assert above.begins
        (field, error), heights = above.begins, [below.magnetisation, above.magnetisation]
        is_unsure = any(below.energy.x < sz < above.energy.x for sz in curve.missing)
        start = below.begins.mean if below.begins else field
        x, y = [start, field, field], [float(heights[n]) for n in (0, 0, 1)]
        ax.plot(x, y, **{"color": colour, "linestyle": ":"} if is_unsure else style)
        ax.errorbar(field, sum(y[1:]) / 2, xerr=error or None, color=colour, elinewidth=0.8)
    if last.magnetisation == 1 and last.begins and first is not last:
        ax.plot([last.begins.mean, edge], [1, 1], **style)
    for step in curve.steps:
        fields = {"x": step.begins, "x_end": step.ends}
        columns: dict[str, Any] = {key: each and each.mean for key, each in fields.items()}
        columns |= {f"{key}_error": each and each.error for key, each in fields.items()}
        energy = {"energy": step.energy.value.mean, "energy_error": step.energy.value.error}
        record(ax, name, y=float(step.magnetisation), sz=step.energy.x, **columns | energy)
