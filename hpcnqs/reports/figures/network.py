"""What the network has learnt: attention maps and hidden vectors."""

import warnings
from importlib.util import find_spec

import numpy as np

from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import COLOURS, Missing, Plot, Study
from hpcnqs.reports.figures.correlations import merit
from hpcnqs.reports.figures.sheet import Sheet, record
from hpcnqs.reports.figures.training import last_record, standing, title
from hpcnqs.reports.source import StoredRun

_MAX_VECTORS = 5000
_MIN_VECTORS = 20


def _best_run_with(
    runs: list[StoredRun], key: str, needs: str
) -> tuple[StoredRun, dict[str, np.ndarray], str]:
    """The best run that has stored `key`, and a sentence that names it."""
    finished = (run for run in runs if run.summary["results"])
    for run in sorted(finished, key=lambda r: (merit(r), r.row.layers or 0), reverse=True)[:5]:
        found = last_record(run)
        if found and found.outcome and key in found.outcome.representations:
            caveat = f", which is {standing(run)}" if standing(run) else ""
            remark = f" From {run.row.name}{caveat}."
            return run, found.outcome.representations, remark
    raise Missing(needs)


def attention(study: Study) -> Plot:
    """Fig. 11."""
    run, stored, remark = _best_run_with(
        study.runs(), "attention", "needs a finished run of a network with attention"
    )
    maps = stored["attention"]
    layers, heads, width, _ = maps.shape
    figure = Sheet(canvas.PAGE, np.clip(4 * layers / heads + 0.8, 2.2, 8))
    each, mean = figure.subplots(1, 2, width_ratios=(2.4, 1))
    # One image with gaps, since a hundred axes would take seconds.
    gap = max(width // 4, 1)
    top = np.percentile(abs(maps), 99.5)
    fine = np.kron(maps.transpose(0, 1, 3, 2)[..., ::-1, :], np.ones((4, 4)))
    spaced = np.pad(fine, [(0, 0), (0, 0), (gap, gap), (gap, gap)], constant_values=np.nan)
    sheet = spaced.transpose(0, 2, 1, 3).reshape(layers * spaced.shape[2], -1)
    extent = (0.5, heads + 0.5, layers + 0.5, 0.5)
    image = each.imshow(sheet, "RdBu_r", extent=extent, vmin=-top, vmax=top, interpolation="none")
    each.set(xlabel="head", ylabel="layer", title=title(study, run), frame_on=False)
    each.set(xticks=range(1, heads + 1), yticks=range(1, layers + 1))
    each.tick_params(length=0)
    layer, head, dx, dy = np.indices(maps.shape)
    offset = {"offset_x": dx - width // 2, "offset_y": dy - width // 2}
    record(each, "attention", x=head + 1, y=layer + 1, **offset, value=maps)
    figure.colorbar(image, ax=each, label=r"$\alpha$", shrink=0.6)
    offsets = (-(width // 2) - 0.5, width - width // 2 - 0.5) * 2
    image = mean.imshow(
        abs(maps).mean(axis=(0, 1)).T, "magma", origin="lower", extent=offsets, vmin=0
    )
    mean.set(xlabel="offset in $x$", ylabel="offset in $y$", title=r"mean of $|\alpha|$")
    mean.locator_params(integer=True)
    figure.colorbar(image, ax=mean, shrink=0.6)
    return Plot(
        figure, "Each head's attention by offset in patches, with 0 at the centre." + remark
    )


def hidden_vectors(study: Study) -> Plot:
    """Figs. 10 and 16."""
    runs = [r for r in study.runs() if r.summary["config"]["measure"]["hidden"] >= _MIN_VECTORS]
    needs = "needs hidden vectors: run `hpcnqs measure RUN --hidden 2000`"
    run, stored, remark = _best_run_with(runs, "z_after", needs)
    if not find_spec("umap"):
        raise Missing("needs the package umap-learn, which the extra `umap` installs")
    if run.summary["prior"] == "marshall":
        remark += " Its prior holds the Marshall sign, so the network has no need to learn it."
    # A repeated configuration would be its own nearest neighbour.
    rows = np.sort(np.unique(stored["spins"], axis=0, return_index=True)[1])[:_MAX_VECTORS]
    if len(rows) < _MIN_VECTORS:
        raise Missing(f"needs {_MIN_VECTORS} different configurations, and has {len(rows)}")
    before, after = (_embedded(stored[key][rows]) for key in ("z_before", "z_after"))
    figure, axes = canvas.panels(3, 2.1)
    for ax, plane in zip(axes, (before, after), strict=False):
        for sign, colour in ((1, COLOURS[0]), (-1, COLOURS[1])):
            some = plane[stored["marshall_sign"][rows] == sign]
            canvas.line(
                ax,
                some[:, 0],
                some[:, 1],
                marker=".",
                linestyle="none",
                ms=3,
                mew=0,
                color=colour,
                label=f"Marshall sign {sign:+d}".replace("-", "−"),
            )
    amplitude = stored["log_psi"][rows].real
    image = axes[2].scatter(after[:, 0], after[:, 1], 2.5, amplitude - amplitude.max(), lw=0)
    record(axes[2], "log amplitude", x=after[:, 0], y=after[:, 1], value=image.get_array())
    figure.colorbar(image, ax=axes[2], label=r"$\log|\Psi/\Psi_\mathrm{max}|$")
    for ax, text in zip(axes, ("random weights", "trained", "trained"), strict=True):
        ax.set(title=text, xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
    canvas.legend(figure, axes)
    return Plot(figure, f"The hidden vectors z of {len(rows):,} sampled configurations.{remark}")


def _embedded(vectors: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # a seed costs it its threads, and it says so
        import umap

        return umap.UMAP(random_state=0, init="pca").fit_transform(vectors)
