"""The correlator paper's figures."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from hpcnqs import fourier
from hpcnqs.ansatz import Ansatz
from hpcnqs.config import registry
from hpcnqs.lattices.links import Links
from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import COLOURS, MAX_SERIES, Missing, Plot, Study
from hpcnqs.reports.figures.sheet import record, record_segments
from hpcnqs.reports.figures.training import last_record, standing
from hpcnqs.reports.fits.states import grouped
from hpcnqs.reports.source import StoredRun

_SMALLEST_ERROR = 1e-8  # that the logarithmic axis shows


def _ansatz(run: StoredRun) -> type[Ansatz]:
    return registry.known(Ansatz, run.summary["config"]["ansatz"]["name"])


def _label(run: StoredRun) -> str:
    support = run.row.values.get("support")
    name = _ansatz(run).legend(run.summary["config"]["ansatz"], support.mean if support else None)
    return ", ".join(filter(None, [name, standing(run)]))


def training_curves(study: Study) -> Plot:
    """Figs. 1, 3 and 4."""
    runs = [run for run in study.runs() if run.has_history]
    systems = grouped(runs, lambda run: (run.row.physics.without("ansatz"), run.row.L))
    if not systems:
        raise Missing("needs a run that has saved a step")
    shown = canvas.spaced(list(systems), 3)
    drawn = 0
    figure, axes = canvas.grid(len(shown), 2, 2.5)
    looks = canvas.looks(_label(run) for system in shown for run in systems[system])
    for (energy, error), system in zip(axes, shown, strict=True):
        some = canvas.spaced(systems[system], MAX_SERIES)
        known = (run.row.values.get("ground_energy") for run in systems[system])
        ground = next((value.mean for value in known if value), None)
        for run in some:
            if _draw_curve(energy, error, run, ground, looks[_label(run)]["color"]):
                drawn += 1
        energy.set(xlabel="step", ylabel="$E$", xscale="log", title=study.name(*system))
        error.set(xlabel="step", ylabel="relative energy error", xscale="log", yscale="log")
        if ground is None:
            error.remove()
        else:
            energy.axhline(ground, color="k", linewidth=0.5, zorder=1, label="ground state")
    canvas.legend(figure, axes[:, 0])
    caption = (
        "A dashed line is the exact floor of the network in its colour: the lowest energy of any "
        "polynomial of that order and parity."
    )
    if study.model["model.J"] == 0:
        caption += " A dotted one is the floor on the links outside a spanning tree."
    return Plot(figure, caption + canvas.selection(drawn, len(runs), "runs"))


def _draw_curve(
    energy: Axes, error: Axes, run: StoredRun, ground: float | None, colour: str
) -> bool:
    found = last_record(run)
    if found is None:
        return False
    history = found.state.history["energy"]
    values = run.row.values
    floors = {"--": values.get("floor")}
    if run.row.physics["model.J"] == 0:  # beside the stars' energy it would only crowd the figure
        floors[":"] = values.get("floor_outside_tree")
    width = _ansatz(run).line_width
    steps = np.arange(1, len(history) + 1)
    canvas.line(energy, steps, history, color=colour, lw=width, label=_label(run))
    if ground:
        relative = np.maximum(abs(history / ground - 1), _SMALLEST_ERROR)
        canvas.line(error, steps, relative, _label(run), color=colour, lw=width)
    for style, floor in floors.items():
        if not (floor and ground):
            continue
        above = abs(floor.mean / ground - 1)
        if above > _SMALLEST_ERROR:
            energy.axhline(floor.mean, color=colour, linestyle=style, linewidth=0.7)
            error.axhline(above, color=colour, linestyle=style, linewidth=0.7)
            record(
                energy,
                f"floor{' outside the tree' * (style == ':')} of {_label(run)}",
                y=floor.mean,
            )
    return True


def decision_tree(study: Study) -> Plot:
    """Fig. 2."""
    states = fourier.configurations(3)
    states = states[states.sum(axis=1) == 1]
    tree = fourier.decision_tree(states)
    routes = fourier.paths(tree)
    figure, (ax,) = canvas.panels(1, 2.2)
    places = itertools.count()
    box: dict[str, Any] = {
        "ha": "center",
        "va": "center",
        "bbox": {"fc": "white", "ec": "none", "pad": 1.5},
    }

    def draw(node: fourier.Branch | int, depth: int) -> float:
        if isinstance(node, int):
            x = float(next(places))
            ket = "".join(r"\uparrow" if s > 0 else r"\downarrow" for s in states[node])
            factors = (
                rf"\frac{{1{'+' if s > 0 else '-'}\sigma_{i + 1}}}{{2}}"
                for i, s in routes[node].items()
            )
            ax.text(x, -depth, rf"$|{ket}\rangle$", **box)
            ax.text(
                x, -depth - 0.22, "$" + r"\,".join(factors) + "$", ha="center", va="top", size=11
            )
            return x
        ends = [draw(side, depth + 1) for side in (node.up, node.down)]
        x = float(np.mean(ends))
        for end, answer, colour in zip(ends, ("+1", "−1"), COLOURS, strict=False):
            canvas.line(
                ax, [x, end], [-depth, -depth - 1], f"σ{node.spin + 1} = {answer}", color=colour
            )
            ax.text((x + end) / 2, -depth - 0.5, answer, color=colour, **box)
        ax.text(x, -depth, rf"$\sigma_{node.spin + 1}$", **box)
        return x

    draw(tree, 0)
    ax.set(xlim=(-0.5, 2.5), ylim=(-2.6, 0.2))
    ax.set_axis_off()
    return Plot(
        figure,
        "Three spins with Σσ = 1, and each state's indicator polynomial. A constraint ends the "
        "branches early, and so lowers the order that a state needs.",
    )


def spanning_tree(study: Study) -> Plot:
    """Fig. 5."""
    if study.model.model_class.lattice_type is not Links:
        raise Missing("is drawn for spins on links")
    L = min(max((run.L or 2 for run in study.states), default=4), 8)
    links = Links(extent=(L, L))
    starts = links.cells().T
    segments = np.stack([starts, starts + np.tile(np.eye(2), (L * L, 1))], axis=1)
    figure, (ax,) = canvas.panels(1, 3.0)
    for chosen, colour, label in [
        (links.spanning_tree("comb"), "k", "fixed by Gauss's law"),
        (links.outside_tree("comb"), COLOURS[1], "free"),
    ]:
        ax.add_collection(LineCollection([*segments[chosen]], color=colour, lw=1.6, label=label))
        record_segments(ax, label, segments[chosen])
    ax.plot(*starts[::2].T, "o", color="0.4")
    ax.set(xlim=(-0.3, L + 0.1), ylim=(-0.3, L + 0.1), aspect=1, xlabel="$x$", ylabel="$y$")
    ax.locator_params(integer=True)
    canvas.legend(figure, [ax])
    return Plot(figure, f"The comb tree at L = {L}. The {L * L + 1} links outside it are free.")
