"""Correlations in real and in momentum space, and the lattice that they live on."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle

from hpcnqs.lattices.square import torus
from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import COLOURS, Missing, Plot, Study
from hpcnqs.reports.figures.sheet import amend, record, record_segments
from hpcnqs.reports.figures.training import standing, title
from hpcnqs.reports.fits.states import grouped
from hpcnqs.reports.rows import Value
from hpcnqs.reports.source import StoredRun

_REAL = {
    "spin": r"$\langle\mathbf{S}_\mathbf{0}\cdot\mathbf{S}_\mathbf{r}\rangle$",
    "plaquette": r"$C(\mathbf{r})$",
}
_FOURIER = {"spin": r"$S(\mathbf{k})$", "plaquette": r"$C(\mathbf{k})$"}


def merit(run: StoredRun) -> tuple[bool, bool, int]:
    """Of runs to show: trusted, then ground states, then large."""
    return not run.row.doubt, run.row.physics.is_ground, run.row.sites or 0


def _has_square_maps(run: StoredRun) -> bool:
    maps = (stored_map(run, f"{kind}_correlation") for kind in _REAL)
    return any(each is not None and each.shape == (run.row.L,) * 2 for each in maps)


def chosen(runs: list[StoredRun]) -> tuple[list[StoredRun], str]:
    """The deepest run at up to three couplings, and a remark."""
    groups = grouped(runs, merit)

    def preference(group: tuple[bool, bool, int]) -> tuple[bool, bool, int, int]:
        """The size with most couplings shows most of the physics."""
        is_trusted, is_ground, sites = group
        couplings = len({run.row.physics for run in groups[group]})
        return is_trusted, is_ground, min(couplings, 3), sites

    best = max(groups, key=preference)
    families = grouped(groups[best], lambda run: run.row.physics)
    deepest = [
        max(families[physics], key=lambda run: run.row.layers or 0)
        for physics in sorted(families, key=lambda physics: physics.sort_key())
    ]
    shown = canvas.spaced(deepest, 3)
    remark = f" These runs are {standing(shown[0])}." if standing(shown[0]) else ""
    return shown, remark + canvas.selection(len(shown), len(runs), "runs")


def _chosen(study: Study) -> tuple[list[StoredRun], list[str], str]:
    """With the kinds of correlation that they have."""
    if not (runs := [run for run in study.runs() if _has_square_maps(run)]):
        raise Missing("needs a finished L×L run with the spin or the plaquette observable")
    shown, remark = chosen(runs)
    measured = {name for run in shown for name in run.summary["correlations"]}
    return shown, [kind for kind in _REAL if f"{kind}_correlation" in measured], remark


def stored_map(run: StoredRun, name: str, part: str = "mean") -> np.ndarray | None:
    """Its limit, where the run has one."""
    maps = [run.summary["correlations"].get(name + ending) for ending in ("_limit", "")]
    found = next((each for each in maps if each and each["mean"] is not None), None)
    return np.array(found[part], float) if found else None


def real_space(study: Study) -> Plot:
    """Fig. 5b."""
    runs, kinds, remark = _chosen(study)
    half = (runs[0].row.L or 0) // 2
    steps = range(1, half + 1)
    path = [(n, 0) for n in steps] + [(half, n) for n in steps] + [(n, n) for n in steps][-2::-1]
    figure, axes = canvas.panels(len(kinds), 2.4)
    for ax, kind in zip(axes, kinds, strict=True):
        for run, look in zip(runs, canvas.looks(range(3)).values(), strict=False):
            mean, error = (
                stored_map(run, f"{kind}_correlation", part) for part in ("mean", "error")
            )
            if mean is not None and error is not None:
                values = [Value(mean[r], error[r]) for r in path]
                canvas.bars(
                    ax, range(len(path)), values, label=title(study, run), linestyle="-", **look
                )
                amend(ax, rx=[r[0] for r in path], ry=[r[1] for r in path])
        corners = sorted({0, half - 1, 2 * half - 1, len(path) - 1})
        ax.set_xticks(corners, ["({}, {})".format(*path[n]) for n in corners])
        ax.set(xlabel=r"$\mathbf{r}$", ylabel=_REAL[kind])
    canvas.legend(figure, axes)
    return Plot(figure, "Correlations out along an axis, up, and back along the diagonal." + remark)


def structure_factors(study: Study) -> Plot:
    """Fig. 6."""
    runs, kinds, remark = _chosen(study)
    figure, axes = canvas.grid(len(kinds), len(runs), 2.1 if len(runs) == 3 else 2.5)
    edge = 1 / (runs[0].row.L or 1)
    for row, kind in zip(axes, kinds, strict=True):
        maps = [stored_map(run, f"{kind}_structure_factor") for run in runs]
        for values in maps:
            if values is not None and kind == "plaquette":
                values[0, 0] = np.nan  # nothing is subtracted from C(r), so k = 0 dwarfs the rest
        top = max(np.nanmax(values) for values in maps if values is not None)
        for ax, run, values in zip(row, runs, maps, strict=True):
            ax.set_facecolor("0.8")
            if values is not None:
                closed = np.pad(values, (0, 1), "wrap").T
                extent = (-edge, 2 + edge) * 2
                image = ax.imshow(closed, "magma", origin="lower", extent=extent, vmin=0, vmax=top)
                x, y = 2 * np.pi * edge * np.indices(values.shape)
                errors = stored_map(run, f"{kind}_structure_factor", "error")
                record(ax, _FOURIER[kind], x=x, y=y, value=values, value_error=errors)
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_ticks([0, 1, 2], ["0", "π", "2π"])
            ax.set(xlabel="$k_x$", ylabel="$k_y$", title=title(study, run))
            ax.tick_params(direction="out", top=False, right=False)
        figure.colorbar(image, ax=list(row), label=_FOURIER[kind], shrink=0.85)
    return Plot(
        figure,
        "Néel order is a peak of S(k) at (π, π), and plaquette order peaks of C(k) at (π, 0) and "
        "(0, π). C(0) is left grey." + remark,
    )


def the_lattice(study: Study) -> Plot:
    """Fig. 12."""
    L = 6
    lattice = torus(L)
    families = study.model.model_class.drawn_bonds(lattice)
    if not (families and study.is_plain):
        raise Missing("is drawn for the built-in antiferromagnets on the periodic square lattice")
    figure, (ax,) = canvas.panels(1, 3.1)
    sites = lattice.cells().T
    looks = [("0.25", "-"), (COLOURS[1], "--")]
    for (label, bonds), (colour, style) in zip(families.items(), looks, strict=False):
        ends = sites[bonds]
        step = (ends[:, 1] - ends[:, 0] + 1) % L - 1  # the short way round the torus
        leaving = np.stack([ends[:, 0], ends[:, 0] + step], axis=1)
        arriving = np.stack([ends[:, 1] - step, ends[:, 1]], axis=1)
        lines = np.unique(np.concatenate([leaving, arriving]), axis=0)
        ax.add_collection(LineCollection([*lines], color=colour, linestyle=style, label=label))
        record_segments(ax, label, lines)
    for x, y in sites[(sites % 2 == 0).all(axis=1)]:
        ax.add_patch(Rectangle((x, y), 1, 1, color=COLOURS[5], alpha=0.4, lw=0, label="patch"))
    ax.plot(*sites.T, "o", color="k")
    ax.set(xlim=(-0.5, L - 0.5), ylim=(-0.5, L - 0.5), aspect=1, xlabel="$x$", ylabel="$y$")
    canvas.legend(figure, [ax])
    return Plot(figure, "The periodic lattice at L = 6, with the network's 2×2 patches.")
