"""The extrapolations in size, depth and variance."""

from collections.abc import Sequence

from hpcnqs.models.model import VIT_PAPER
from hpcnqs.reports import published
from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import LABELS, MAX_SERIES, Missing, Plot, Study
from hpcnqs.reports.fits.fit import Fit
from hpcnqs.reports.fits.states import grouped
from hpcnqs.reports.physics import Physics

_OPEN = "An open marker at zero is the limit."


def _families(fits: Sequence[Fit], most: int, needs: str) -> tuple[list[Physics], str]:
    """The systems with most points, and a remark on those left out."""
    counts: dict[Physics, int] = {}
    for fit in fits:
        if len(fit.points) > 1:
            counts[fit.physics] = max(counts.get(fit.physics, 0), len(fit.points))
    if not counts:
        raise Missing(needs)
    least = sorted(counts.values(), reverse=True)[:most][-1]
    chosen = [physics for physics, count in counts.items() if count > least]
    chosen += canvas.spaced(
        [p for p, count in counts.items() if count == least], most - len(chosen)
    )
    return sorted(chosen, key=Physics.sort_key), canvas.selection(
        len(chosen), len(counts), "systems"
    )


def energy_scaling(study: Study) -> Plot:
    """Fig. 5c."""
    fits = study.find("size", "energy_per_site")
    shown, remark = _families(fits, 3, "needs ground-state energies at two sizes")
    figure, axes = canvas.panels(len(shown), 2.3)
    for ax, physics in zip(axes, shown, strict=True):
        fit = next(fit for fit in fits if fit.physics == physics)
        canvas.extrapolation(ax, fit, {"color": canvas.COLOURS[0], "marker": "o"}, "this work")
        for point in fit.points:
            for source, energy in published.references(physics, point.rows[0].L):
                look = {"marker": _reference_marker(source), "color": "k", "linestyle": "none"}
                canvas.line(ax, point.x, energy, label=source, markersize=6, zorder=4, **look)
        ax.set(
            xlabel="$1/L$" if physics.is_open else "$1/L^2$",
            ylabel="$E/N$",
            title=canvas.wrapped(study.name(physics), 24),
        )
    canvas.legend(figure, axes)
    form = "quadratic in 1/L" if study.model.is_open else "straight line in 1/L²"
    return Plot(figure, f"The energy, with a {form}. {_OPEN}{remark}")


def _reference_marker(source: str) -> str:
    if source == published.EXACT:
        return "x"
    return "+" if VIT_PAPER in source else "_"


def order_scaling(study: Study) -> Plot:
    """Fig. 7a."""
    fits = study.find("size", *study.orders("m2", "m_p", of_any_lattice="order_parameter"))
    shown, remark = _families(fits, 5, "needs an order parameter of ground states at two sizes")
    by_quantity = grouped((fit for fit in fits if fit.physics in shown), lambda fit: fit.quantity)
    figure, axes = canvas.panels(len(by_quantity), 2.6)
    looks = canvas.looks(shown)
    for ax, (quantity, some) in zip(axes, by_quantity.items(), strict=True):
        for fit in some:
            canvas.extrapolation(ax, fit, looks[fit.physics], study.name(fit.physics))
        for fit in study.find("critical", quantity):
            if fit.physics in shown and fit.value and fit.value.mean > -1:
                canvas.curve(ax, fit, looks[fit.physics]["color"], "-")
        ax.axhline(0, color="0.6", linewidth=0.5)
        ax.set(xlabel="$1/L$", ylabel=LABELS[quantity])
    canvas.legend(figure, axes)
    return Plot(
        figure,
        f"Dashed curves are quadratic in 1/L; any solid ones are A·L^−(1 + η). {_OPEN}{remark}",
    )


def gap_scaling(study: Study) -> Plot:
    """Fig. 9."""
    needs = "needs an excited state and its ground state, each with its energy, at two sizes"
    shown, remark = _families(study.find("gap", "gap"), 4, needs)
    figure, axes = canvas.panels(2, 2.4)
    looks = canvas.looks(shown)
    for ax, kind, label in zip(axes, ("gap", "gap-times-L"), ("", r"$\,L$"), strict=True):
        for fit in study.find(kind, "gap"):
            if fit.physics in shown and fit.points:
                canvas.extrapolation(ax, fit, looks[fit.physics], study.name(fit.physics))
        ax.set(xlabel="$1/L$", ylabel=LABELS["gap"] + label)
    axes[0].axhline(0, color="0.6", linewidth=0.5)
    canvas.legend(figure, axes)
    return Plot(
        figure,
        f"The gap with a quadratic in 1/L, and Δ·L with a line: it stays finite only if the gap "
        f"closes. {_OPEN}{remark}",
    )


def extrapolations(study: Study) -> Plot:
    """Fig. 13."""
    quantities = ("energy_per_site", "m2", "m_p")
    fits = [f for kind in ("layers", "variance") for f in study.find(kind, *quantities) if f.value]
    if not fits:
        raise Missing("needs two depths of one network, or two variances, for one system")
    families = grouped(fits, lambda fit: fit.physics)
    most = max(map(len, families.values()))
    fullest = sorted((p for p in families if len(families[p]) == most), key=Physics.sort_key)
    physics = fullest[len(fullest) // 2]
    kinds = list(dict.fromkeys(fit.kind for fit in families[physics]))
    columns = [q for q in quantities if any(fit.quantity == q for fit in families[physics])]
    looks = canvas.looks(sorted({fit.L or 0 for fit in families[physics]})[-MAX_SERIES:])
    figure, axes = canvas.grid(len(kinds), len(columns), 2.1)
    for fit in families[physics]:
        if look := looks.get(fit.L or 0):
            ax = axes[kinds.index(fit.kind), columns.index(fit.quantity)]
            canvas.extrapolation(ax, fit, look, study.name(physics, fit.L))
            x = "$1/n_l$" if fit.kind == "layers" else r"$\mathrm{Var}(H)/N$"
            ax.set(xlabel=x, ylabel=LABELS[fit.quantity])
            ax.locator_params(axis="x", nbins=3)
    canvas.legend(figure, axes.flat)
    return Plot(
        figure,
        f"Straight lines to infinite depth and to zero variance. {_OPEN}"
        + canvas.selection(1, len(families), "systems"),
    )
