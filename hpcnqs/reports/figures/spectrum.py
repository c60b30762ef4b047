"""The dispersion of the lowest excited states."""

from fractions import Fraction

import numpy as np

from hpcnqs.lattices import Lattice
from hpcnqs.reports import published
from hpcnqs.reports.figures import canvas
from hpcnqs.reports.figures.canvas import LABELS, Missing, Plot, Study
from hpcnqs.reports.fits.states import PooledState, grouped, surest
from hpcnqs.reports.physics import IMPLIED, Physics

_END = 1 + 0.5**0.5  # the length of Γ-X-M-Γ, in units of 2π/a


def along_path(state: PooledState) -> list[float]:
    """Where a momentum, or its image under the point group, lies on Γ-X-M-Γ; or else |K|·a/2π."""
    physics = state.physics
    if physics.momentum is None:
        return []
    if not _has_the_path(physics):
        model = physics.built(state.L)
        return [_length(physics.momentum, model.lattice())] if model else []
    small, large = sorted(float(min(k, 1 - k)) for k in physics.momentum)
    if small == 0:
        return [large] if large else [0, _END]
    if large == 0.5:
        return [0.5 + small]
    return [_END - small * 2**0.5] if small == large else []


def _has_the_path(physics: Physics) -> bool:
    return physics["model.lattice"] == IMPLIED["model.lattice"] and not physics.is_open


def _length(momentum: tuple[Fraction, Fraction], lattice: Lattice) -> float:
    """Of the copy in the first zone."""
    copies = np.array(momentum, float) - list(np.ndindex(2, 2))
    return float(np.linalg.norm(copies @ np.linalg.inv(lattice.vectors).T, axis=1).min())


def dispersion(study: Study) -> Plot:
    """Fig. 8."""
    branches = grouped(
        (state for state in study.gaps if along_path(state)),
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
    has_path = _has_the_path(study.model)
    figure, (ax,) = canvas.panels(1, 2.5)
    for (physics, L), look in canvas.looks(shown).items():
        by_momentum = grouped(branches[physics, L], lambda s: s.physics).values()
        best = dict(filter(None, (surest(same, "gap") for same in by_momentum)))
        placed = [(x, gap) for state, gap in best.items() for x in along_path(state)]
        placed.sort(key=lambda pair: pair[0])
        x, values = zip(*placed, strict=True)
        canvas.bars(
            ax,
            x,
            values,
            linestyle="-" if has_path else "none",
            label=study.name(physics, L),
            **look,
        )
        ground = published.exact(physics.without("sector"), L)
        for state in best:
            level = published.exact(state.physics, L)
            if L and ground and level:
                at = along_path(state)
                gap = (level - ground) * L * L
                canvas.exact_rings(ax, at, [gap] * len(at))
    if has_path:
        ax.set_xticks([0, 0.5, 1, _END], ["Γ", "X", "M", "Γ"])
    ax.set(xlabel=r"$\mathbf{K}$" if has_path else r"$|\mathbf{K}|\,a/2\pi$", ylabel=LABELS["gap"])
    canvas.legend(figure, [ax])
    along = "along K·a = (0, 0), (0, π), (π, π) and back" if has_path else "against |K|"
    return Plot(
        figure,
        f"The gap {along}, where a is two cells."
        + canvas.selection(len(shown), len(branches), "systems"),
    )
