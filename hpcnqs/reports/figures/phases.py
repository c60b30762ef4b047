"""Correlation ratios with their crossings, and the phase diagram."""

import numpy as np
from matplotlib.axes import Axes

from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import COLOURS, LABELS, Missing, Plot, Study
from hpcnqs.reports.figures.sheet import record
from hpcnqs.reports.fits.boundaries import extrapolated
from hpcnqs.reports.fits.crossings import curves
from hpcnqs.reports.fits.fit import Fit

_ORDERS = {
    "m_p": ("r_plaquette", "plaquette", 1),
    "m2": ("r_neel", "Néel", 0),
    "order_parameter": ("correlation_ratio", "magnetic", 0),
}


def _ratios(study: Study) -> tuple[str, ...]:
    return study.orders("r_neel", "r_plaquette", of_any_lattice="correlation_ratio")


def ratios(study: Study) -> Plot:
    """Fig. 7b."""
    found = {}
    for ratio in _ratios(study):
        families = curves(study.states, ratio).items()
        best = max(families, key=lambda pair: sum(map(len, pair[1].values())), default=None)
        if best and max(map(len, best[1].values())) > 1:
            found[ratio] = best
    if not found:
        raise Missing("needs a correlation ratio of L×L ground states at two couplings")
    crossed = any(fit.value for fit in study.find("crossing", *found))
    figure, axes = canvas.grid(2 if crossed else 1, len(found), 2.3)
    looks = canvas.looks(sorted({L for _, by_size in found.values() for L in by_size}))
    for column, (ratio, (physics, by_size)) in zip(axes.T, found.items(), strict=True):
        for L, points in by_size.items():
            canvas.points(column[0], points, linestyle="-", label=f"L = {L}", **looks[L])
        column[0].set(xlabel=study.axis_label, ylabel=LABELS[ratio])
        pairs, limits = (
            [fit for fit in study.find(kind, ratio) if fit.value and fit.physics == physics]
            for kind in ("crossing", "crossing-limit")
        )
        if crossed:
            _crossings(column[0], column[1], pairs, limits, study.axis_label)
    canvas.legend(figure, axes.flat)
    caption = (
        "The most precise limit at each point, or else the deepest run. Order makes a ratio grow "
        "with L, so the curves cross at a transition."
    )
    if crossed:
        caption += " Below, the crossings against the mean size L_m of each pair, and their limit."
    return Plot(figure, caption)


def _crossings(above: Axes, below: Axes, pairs: list[Fit], limits: list[Fit], axis: str) -> None:
    for fit in pairs:
        assert fit.value and fit.curve
        x, name = np.array([fit.value.mean]), "crossing of L = {} and {}".format(*fit.sizes)
        canvas.line(above, x, fit.curve(x), name, color="k", marker="x", zorder=4)
        canvas.bars(below, [2 / sum(fit.sizes)], [fit.value], name, color="k", marker="x")
    for fit in limits:
        assert fit.value
        canvas.curve(below, fit, "k")
        canvas.bars(
            below, [0], [fit.value], "limit", color="k", marker="o", markerfacecolor="white"
        )
    below.set(xlabel="$1/L_m$", ylabel=f"crossing in {axis}")
    if not pairs:
        below.set_axis_off()
        below.text(0.5, 0.5, "no crossing", ha="center", color="0.4")


def phase_diagram(study: Study) -> Plot:
    """Fig. 1."""
    orders = study.orders("m_p", "m2", of_any_lattice="order_parameter")
    limits = {
        quantity: max(extrapolated(study.fits, quantity).values(), key=len, default=[])
        for quantity in orders
    }
    crossed = [fit for fit in study.find("crossing-limit", *_ratios(study)) if fit.value]
    if max(map(len, limits.values())) < 2 and not crossed:
        raise Missing(
            "needs order parameters or correlation ratios at three sizes and two couplings"
        )
    figure, (ax,) = canvas.panels(1, 2.6)
    for quantity, (ratio, phase, colour) in _ORDERS.items():
        look = {"color": COLOURS[colour], "marker": "os"[colour]}
        if points := limits.get(quantity):
            canvas.points(ax, points, linestyle="-", label=f"{LABELS[quantity]}, {phase}", **look)
        for fit in study.find("boundary", quantity):
            if fit.value and quantity in orders:
                record(ax, f"{phase} order ends", x=fit.value.mean, x_error=fit.value.error)
                ends = [point.x for point in fit.points]
                ax.axvspan(
                    *ends, color=look["color"], alpha=0.15, lw=0, label=f"{phase} order ends"
                )
        for fit in crossed:
            if fit.quantity == ratio and fit.value:
                record(ax, f"{LABELS[ratio]} crossings", x=fit.value.mean, x_error=fit.value.error)
                ax.errorbar(
                    fit.value.mean,
                    0.9 - 0.07 * colour,
                    xerr=fit.value.error,
                    fmt="D",
                    color=look["color"],
                    markerfacecolor="white",
                    transform=ax.get_xaxis_transform(),
                    label=f"{LABELS[ratio]} crossings",
                )
    for source, boundaries in study.model.model_class.published_boundaries.items():
        for boundary in boundaries if study.is_plain else ():
            record(ax, source, x=boundary)
            ax.axvline(boundary, color="k", linestyle=":", lw=0.7, label=source)
    ax.axhline(0, color="0.6", linewidth=0.5)
    ax.set(xlabel=study.axis_label, ylabel=r"order parameter, $L\to\infty$")
    ax.margins(y=0.2)
    canvas.legend(figure, [ax])
    return Plot(
        figure,
        "The order parameters at infinite size, from quadratics in 1/L; a limit at or below zero "
        "means no order. A band brackets the coupling at which one vanishes, and a diamond is the "
        "limit of the crossings.",
    )
