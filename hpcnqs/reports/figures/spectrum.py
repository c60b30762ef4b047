"""The dispersion of the lowest excited states."""

from hpcnqs.reports import published
from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import LABELS, Missing, Plot, Study
from hpcnqs.reports.fits.states import grouped, surest
from hpcnqs.reports.physics import Physics

_END = 1 + 0.5**0.5  # the length of Γ-X-M-Γ, in units of 2π/a


def along_path(physics: Physics) -> list[float]:
    """Where a momentum, or its image under the point group, lies on Γ-X-M-Γ."""
    if physics.momentum is None:
        return []
    small, large = sorted(float(min(k, 1 - k)) for k in physics.momentum)
    if small == 0:
        return [large] if large else [0, _END]
    if large == 0.5:
        return [0.5 + small]
    return [_END - small * 2**0.5] if small == large else []


def dispersion(study: Study) -> Plot:
    """Fig. 8."""
    branches = grouped(
        (state for state in study.gaps if along_path(state.physics)),
        lambda state: (state.physics.without("sector.K"), state.L),
    )
    branches = {
        key: found for key, found in branches.items() if len({s.physics for s in found}) > 1
    }
    if not branches:
        raise Missing(
            "needs excited states at two momenta of one L×L lattice, and their ground state"
        )
    shown = canvas.spaced(list(branches), 4)
    figure, (ax,) = canvas.panels(1, 2.5)
    for (physics, L), look in canvas.looks(shown).items():
        by_momentum = grouped(branches[physics, L], lambda s: s.physics).values()
        best = dict(filter(None, (surest(same, "gap") for same in by_momentum)))
        placed = [(x, gap) for state, gap in best.items() for x in along_path(state.physics)]
        placed.sort(key=lambda pair: pair[0])
        x, values = zip(*placed, strict=True)
        canvas.bars(ax, x, values, linestyle="-", label=study.name(physics, L), **look)
        ground = published.exact(physics.without("sector"), L)
        for state in best:
            level = published.exact(state.physics, L)
            if L and ground and level:
                at = along_path(state.physics)
                gap = (level - ground) * L * L
                ax.plot(at, [gap] * len(at), "ko", mfc="none", ms=8, label=published.EXACT)
    ax.set_xticks([0, 0.5, 1, _END], ["Γ", "X", "M", "Γ"])
    ax.set(xlabel=r"$\mathbf{K}$", ylabel=LABELS["gap"])
    canvas.legend(figure, [ax])
    return Plot(
        figure,
        "The gap along K·a = (0, 0), (0, π), (π, π) and back, where a is two sites."
        + canvas.selection(len(shown), len(branches), "systems"),
    )
