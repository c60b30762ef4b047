"""How the energy comes down: with steps, and with parameters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hpcnqs.errors import DamagedFileError
from hpcnqs.reports import published
from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import COLOURS, Missing, Plot, Study
from hpcnqs.reports.fits.states import PooledState, grouped
from hpcnqs.reports.rows import Value
from hpcnqs.reports.source import StoredRun
from hpcnqs.store.records import Record

_MAX_PANELS = 12
_SMALLEST = 1e-12  # that a logarithmic axis shows


def last_record(run: StoredRun) -> Record | None:
    try:
        return run.folder.last_result() if "measuring" in run.summary else run.folder.newest()[0]
    except DamagedFileError:  # damaged since its summary was written
        return None


def title(study: Study, run: StoredRun) -> str:
    layers = f"$n_l$ = {run.row.layers}" if run.row.layers and study.has_several_depths else ""
    return canvas.wrapped(", ".join(filter(None, [study.name(run.row.physics, run.row.L), layers])))


def standing(run: StoredRun) -> str:
    if not run.summary["results"]:
        return "unfinished"
    return "not trusted" if run.row.doubt else ""


def convergence(study: Study) -> Plot:
    runs = [run for run in study.runs() if run.has_history]
    doubtful = canvas.spaced([run for run in runs if standing(run)], _MAX_PANELS // 2)
    rest = canvas.spaced([run for run in runs if run not in doubtful], _MAX_PANELS - len(doubtful))
    records = [(run, last_record(run)) for run in runs if run in doubtful + rest]
    loaded = [(run, found) for run, found in records if found]
    if not loaded:
        raise Missing("needs a run that has saved a step")
    figure, axes = canvas.panels(len(loaded), 1.9 if len(loaded) > 1 else 2.4)
    ranges = []
    for ax, (run, found) in zip(axes, loaded, strict=True):
        source, reference = _reference(study, run, found.state.history["energy"])
        ranges += _history(ax, found.state.history, run.summary["sites"], reference)
        ax.set(xlabel="step", ylabel="per site", title=title(study, run), yscale="log")
        ax.text(0.05, 0.06, rf"$E_\mathrm{{ref}}$: {source}", fontsize=8, transform=ax.transAxes)
        if standing(run):
            ax.set_title(f"{title(study, run)}\n{standing(run)}", color="#B00020")
    for ax in axes:  # on one scale, a poor run stands out
        ax.set_ylim(min(ranges) / 30, max(ranges) * 10)
    canvas.legend(figure, axes)
    return Plot(
        figure,
        "The energy's distance from E_ref, and its variance, at each step and as running means. "
        "E_ref is the exact energy where that is listed, and else the system's most precise limit; "
        "its error is the grey band. A run's own end stands in where there is neither, and then "
        "says nothing of its accuracy. A dotted line starts a stage, labelled with its number of "
        "symmetry terms." + canvas.selection(len(loaded), len(runs), "runs"),
    )


def _reference(study: Study, run: StoredRun, energies: np.ndarray) -> tuple[str, Value]:
    """The total energy that a run should reach, and where that is known from."""
    physics, L = run.row.physics, run.row.L
    if (exact := published.exact(physics, L)) is not None:
        return published.EXACT, Value(exact * run.summary["sites"], 0)
    trusted = (s.limit("energy") for s in study.states if (s.physics, s.L) == (physics, L))
    limits = [*filter(None, trusted)] or [*filter(None, [run.row.values.get("energy_limit")])]
    if limits:
        return "limit", min(limits, key=lambda limit: limit.error or 0)
    last = Value(float(np.nanmean(energies[-max(len(energies) // 25, 1) :])), None)
    return "its own end", run.row.values.get("energy", last)


def _history(ax: Axes, history: dict[str, np.ndarray], sites: int, reference: Value) -> list[float]:
    """Returns the ranges of the running means."""
    steps, ranges = np.arange(1, len(history["energy"]) + 1), []
    width = max(len(steps) // 25, 1)
    curves = {
        r"$|E - E_\mathrm{ref}|/N$": (history["energy"] - reference.mean) / sites,
        r"$\mathrm{Var}(H)/N$": history["variance"] / sites,
    }
    for (label, values), colour in zip(curves.items(), COLOURS, strict=False):
        faint = {"color": colour, "alpha": 0.3, "lw": 0.4, "rasterized": len(steps) > 2000}
        canvas.line(ax, steps, np.maximum(abs(values), _SMALLEST), label, **faint)
        x, means = (np.convolve(each, np.ones(width) / width, "valid") for each in (steps, values))
        means = np.maximum(abs(means), _SMALLEST)
        canvas.line(ax, x, means, f"running mean of {label}", color=colour, label=label)
        ranges += np.nanpercentile(means, [10, 100]).tolist()
    if reference.error:
        ax.axhspan(_SMALLEST / 100, reference.error / sites, color="0.88", lw=0, zorder=0)
    terms = history["terms"]
    for start in (np.flatnonzero(np.diff(history["stage"])) + 1).tolist():
        ax.axvline(start, color="0.4", linestyle=":", linewidth=0.7)
        label = f" ×{terms[start]:.0f}" if terms[start] != terms[start - 1] else ""
        ax.text(start, 0.95, label, va="top", fontsize=7, transform=ax.get_xaxis_transform())
    ax.set_xlim(0, len(steps))
    ax.locator_params(axis="x", nbins=4)
    return [each for each in ranges if np.isfinite(each)] or [1.0]


def accuracy(study: Study) -> Plot:
    """Fig. 5a."""
    limits = {(f.physics, f.L): f.value for f in study.find("variance", "energy_per_site")}
    sized = (s for s in study.states if s.rows[0].parameters and "energy_per_site" in s.values)
    series = []
    for (physics, L), states in grouped(sized, lambda s: (s.physics, s.L)).items():
        exact = published.exact(physics, L)
        limit = limits.get((physics, L))
        if len({state.rows[0].parameters for state in states}) > 1 and (exact or limit):
            reference = exact or (limit.mean if limit else 0)
            star = "*" if exact is None else ""
            series.append((study.name(physics, L) + star, reference, states))
    if not series:
        raise Missing(
            "needs two sizes of network for one system, with `parameters`, and an exact or "
            "zero-variance energy"
        )
    fullest = sorted(series, key=lambda each: (each[0].endswith("*"), -len(each[2])))[:4]
    shown = [each for each in series if each in fullest]
    figure, (ax,) = canvas.panels(1, 2.6)
    for (label, reference, states), look in zip(
        shown, canvas.looks(range(4)).values(), strict=False
    ):
        x, *errors = _relative(states, reference)
        canvas.bars(ax, x, list(map(Value, *errors)), label=label, **look)
        for along, style in ((lambda s: s.shape, "-"), (lambda s: s.layers, ":")):
            for alike in grouped(states, along).values():
                ax.plot(*_relative(alike, reference)[:2], color=look["color"], linestyle=style)
    ax.set(xscale="log", yscale="log", xlabel="parameters", ylabel="relative energy error")
    canvas.legend(figure, [ax])
    return Plot(
        figure,
        "The distance from the exact energy or, with a star, from the zero-variance limit. Solid "
        "lines add layers, and dotted ones add width."
        + canvas.selection(len(shown), len(series), "systems"),
    )


def _relative(states: list[PooledState], reference: float) -> list[Any]:
    """The parameters, the relative distances of the energies, and their errors."""
    states = sorted(states, key=lambda state: state.rows[0].parameters or 0)
    energies = [state.values["energy_per_site"].times(1 / reference) for state in states]
    return [
        [state.rows[0].parameters for state in states],
        [max(abs(energy.mean - 1), 1e-9) for energy in energies],
        [energy.error for energy in energies],
    ]
