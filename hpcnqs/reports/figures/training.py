"""How the energy comes down: with steps, and with parameters."""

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


def record(run: StoredRun) -> Record | None:
    try:
        return run.folder.last_result() if "measuring" in run.summary else run.folder.newest()[0]
    except DamagedFileError:  # damaged since its summary was written
        return None


def title(study: Study, run: StoredRun) -> str:
    layers = f"$n_l$ = {run.row.layers}" if run.row.layers else ""
    return ", ".join(filter(None, [study.name(run.row.physics, run.row.L), layers]))


def standing(run: StoredRun) -> str:
    if not run.summary["results"]:
        return "unfinished"
    return "not trusted" if run.row.doubt else ""


def convergence(study: Study) -> Plot:
    runs = [run for run in study.runs() if run.has_history]
    doubtful = canvas.spaced([run for run in runs if standing(run)], _MAX_PANELS // 2)
    rest = canvas.spaced([run for run in runs if run not in doubtful], _MAX_PANELS - len(doubtful))
    records = [(run, record(run)) for run in runs if run in doubtful + rest]
    loaded = [(run, found) for run, found in records if found]
    if not loaded:
        raise Missing("needs a run that has saved a step")
    figure, axes = canvas.panels(len(loaded), 1.9 if len(loaded) > 1 else 2.4)
    for ax, (run, found) in zip(axes, loaded, strict=True):
        _history(ax, found.state.history, run)
        ax.set(xlabel="step", ylabel="$E/N$", title=title(study, run).replace(" K =", "\nK ="))
        ax.text(0.97, 0.88, standing(run), color=COLOURS[1], ha="right", transform=ax.transAxes)
    return Plot(
        figure,
        "The energy at each step, and its running mean. A dotted line starts a stage, labelled "
        "with its number of symmetry terms; a dashed one is the exact energy. The first steps "
        "are off scale." + canvas.selection(len(loaded), len(runs), "runs"),
    )


def _history(ax: Axes, history: dict[str, np.ndarray], run: StoredRun) -> None:
    energy = history["energy"] / run.summary["sites"]
    steps = np.arange(1, len(energy) + 1)
    width = max(len(energy) // 25, 1)
    ax.plot(steps, energy, color=COLOURS[5], linewidth=0.4, rasterized=len(energy) > 2000)
    smooth = [np.convolve(each, np.ones(width) / width, "valid") for each in (steps, energy)]
    ax.plot(*smooth, color=COLOURS[0])
    for start in (np.flatnonzero(np.diff(history["stage"])) + 1).tolist():
        ax.axvline(start, color="0.4", linestyle=":", linewidth=0.7)
        label = f" ×{history['terms'][start]:.0f}"
        ax.text(start, 0.95, label, va="top", fontsize=7, transform=ax.get_xaxis_transform())
    shown = list(np.nanpercentile(energy[len(energy) // 10 :], [0, 99]))
    exact = published.exact(run.row.physics, run.row.L)
    if exact is not None:
        ax.axhline(exact, color="k", linestyle="--", linewidth=0.7)
        shown.append(exact)
    margin = 0.08 * np.ptp(shown) + 1e-7
    ax.set(xlim=(0, len(energy)), ylim=(min(shown) - margin, max(shown) + 3 * margin))
    ax.locator_params(nbins=4)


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
    shown = sorted(series, key=lambda each: (each[0].endswith("*"), -len(each[2])))[:4]
    figure, (ax,) = canvas.panels(1, 2.6)
    for (label, reference, states), look in zip(
        shown, canvas.looks(range(4)).values(), strict=False
    ):
        _relative(ax, states, reference, label=label, **look)
        for along, style in ((lambda s: s.shape, "-"), (lambda s: s.layers, ":")):
            for alike in grouped(states, along).values():
                _relative(ax, alike, reference, color=look["color"], linestyle=style)
    ax.set(xscale="log", yscale="log", xlabel="parameters", ylabel="relative energy error")
    canvas.legend(figure, [ax])
    return Plot(
        figure,
        "The distance from the exact energy or, with a star, from the zero-variance limit. Solid "
        "lines add layers, and dotted ones add width."
        + canvas.selection(len(shown), len(series), "systems"),
    )


def _relative(ax: Axes, states: list[PooledState], reference: float, **style: object) -> None:
    states = sorted(states, key=lambda state: state.rows[0].parameters or 0)
    values = [
        Value(max(abs(mean / reference - 1), 1e-9), error and error / abs(reference))
        for mean, error in (state.values["energy_per_site"] for state in states)
    ]
    canvas.bars(ax, [state.rows[0].parameters or 0 for state in states], values, **style)
