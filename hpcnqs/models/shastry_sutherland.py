"""The Shastry-Sutherland model: Eq. 1 of the ViT paper, with J′ = 1."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcnqs.lattices.lattice import Lattice, remembered
from hpcnqs.lattices.square import Square
from hpcnqs.models.model import EXACT, VIT_PAPER, Reference
from hpcnqs.models.shaped import Shaped
from hpcnqs.models.square_torus import NotNegative
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.terms import Term, xxz

DIMER_ENERGY = -0.375  # a site: an eigenvalue at every J
_DIMER_PHASE_ENDS = 0.66
# Total energies on 4×4 by J: the ground state, then the lowest levels with Sz = 1.
_4X4_LEVELS = ((0, "0 0"), (1, "0 0"), (1, "0 1/2"), (1, "1/2 1/2"))
_4X4 = {
    0.7: (-6.3502519584, -5.8512669599, -5.7995523110, -5.7918339007),
    0.8: (-7.4257724528, -6.8918103647, -6.5574786591, -6.3782462238),
    0.9: (-8.5204769472, -7.9401728170, -7.3996668286, -7.1067181897),
}
# A site, by (J, L, Sz, K). Those on 6×6 are the ViT paper's.
_EXACT = {
    (J, 4, *level): energy / 16
    for J, energies in _4X4.items()
    for level, energy in zip(_4X4_LEVELS, energies, strict=True)
} | {
    (0.8, 6, 0, "0 0"): -0.4517531,
    (0.8, 6, 1, "0 0"): -0.444040,
    (0.8, 6, 1, "0 1/3"): -0.435033,
    (0.8, 6, 1, "1/3 1/3"): -0.430831,
}
# Ground states at J = 0.8, by L.
_VARIATIONAL = {
    f"{VIT_PAPER}, 8 layers": {
        **{6: -0.4517072, 8: -0.449829, 10: -0.449329, 12: -0.449078},
        **{14: -0.448929, 16: -0.448881, 18: -0.448859},
    },
    "ConvNext, arXiv:2505.03466": {6: -0.4517324, 8: -0.4498757, 10: -0.449342},
}


@remembered
def dimers(lattice: Lattice) -> np.ndarray:
    """The J′ bonds: one family, then its rotated image. Plaquettes on even x + y hold none."""
    diagonals = lattice.bonds(2)
    (x, y), (_, beyond) = lattice.cells()[:, diagonals[:, 0]], diagonals.T
    rises = beyond == lattice.site(x + 1, y + 1)
    # From its left end, a dimer rises at odd x and even y, and falls at even x and even y.
    is_dimer = (y % 2 == 0) & (x % 2 == rises)
    # The sampler's moves, and so the bits of a resumed run, depend on their order.
    as_images = np.lexsort((-x % lattice.extent[0], (y - 2) % lattice.extent[1]))
    falling = as_images[(is_dimer & ~rises)[as_images]]
    return np.concatenate([diagonals[is_dimer & rises], diagonals[falling]])


@remembered
def _is_on_b(lattice: Lattice) -> np.ndarray:
    """For each nearest-neighbour bond. It lies on one empty plaquette, whose corner it tells."""
    starts, ends = lattice.bonds().T
    x, y = lattice.cells()[:, starts]
    is_along_x = np.equal(ends, lattice.site(x + 1, y))
    return np.where(is_along_x, x % 2 == 1, y % 2 == 1)


class ShastrySutherland(Shaped):
    axis_label = "$J/J$′"
    # Where plaquette order ends and Néel order begins, from the crossings.
    published_boundaries = {VIT_PAPER: (0.78, 0.81)}

    J: NotNegative
    J_b: NotNegative | None = None  # round the empty plaquettes on odd x and y, if it is not J

    def terms(self) -> list[Term]:
        lattice = self.lattice()
        J = np.where(_is_on_b(lattice), self.J if self.J_b is None else self.J_b, self.J)
        return xxz(lattice.bonds(), J, self.delta) + xxz(dimers(lattice), 1.0, self.delta)

    def shape_fault(self, lattice: Lattice) -> str | None:
        if not lattice.is_tiled_by((2, 2)):
            return "must be even to hold whole unit cells"
        return super().shape_fault(lattice)

    @property
    def _has_the_dimer_state(self) -> bool:
        """As an eigenstate with the energy `DIMER_ENERGY`. An open edge leaves spins unpaired."""
        return self.delta == 1 and self.boundary == "periodic"

    def priors(self, sector: Sector) -> list[str]:
        """Near the level crossing, only a run with each can tell."""
        marshall_from = 0.64 if sector.is_ground_state else 0.55
        may_win = {"marshall": marshall_from < self.J, "dimer": self.J < 0.7}
        return [prior for prior in may_win if may_win[prior]]

    @property
    def has_rare_signs(self) -> bool:
        return self.J >= 0.7

    def doubts(self, sector: Sector, results: Mapping[str, Any]) -> list[str]:
        if not self._has_the_dimer_state:
            return []
        energy = results["energy_per_site"]
        lowest = energy["mean"] - 3 * (energy["error"] or 0)
        if sector.is_ground_state and lowest > DIMER_ENERGY + 1e-3:
            return [f"the energy is above the dimer state's {DIMER_ENERGY} a site"]
        limit = results.get("energy_per_site_limit", {"mean": None})
        is_above = limit["mean"] and limit["mean"] - 3 * limit["error"] > DIMER_ENERGY
        if sector.is_ground_state and is_above:
            return [f"the limit is above the dimer state's {DIMER_ENERGY} a site"]
        return []

    @classmethod
    def references(cls, coupling: float, L: int, sz: int, K: str) -> list[Reference]:
        exact, is_ground_state = _EXACT.get((coupling, L, sz, K)), (sz, K) == (0, "0 0")
        if is_ground_state and 0 <= coupling <= _DIMER_PHASE_ENDS:
            exact = DIMER_ENERGY
        found = [Reference(EXACT, exact)] if exact else []
        if is_ground_state and coupling == 0.8:
            found += [Reference(source, by[L]) for source, by in _VARIATIONAL.items() if L in by]
        return found

    @classmethod
    def drawn_bonds(cls, lattice: Square) -> dict[str, np.ndarray]:
        return {"$J$": lattice.bonds(), "$J$′": dimers(lattice)}
