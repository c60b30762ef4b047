"""The Heisenberg or XXZ magnet on any built-in lattice, with up to third neighbours."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from hpcnqs.config.table import Word
from hpcnqs.lattices import Chain, Honeycomb, Kagome, Lattice, Square, Triangular
from hpcnqs.models.model import EXACT, Reference
from hpcnqs.models.shaped import Shaped
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.terms import Term, xxz

if TYPE_CHECKING:
    from hpcnqs.spins.moves import Moves

LATTICES: dict[str, type[Lattice]] = {
    "square": Square,
    "chain": Chain,
    "triangular": Triangular,
    "honeycomb": Honeycomb,
    "kagome": Kagome,
}
_EXACT = {4: -0.7017802, 6: -0.67887215}  # a site of the square lattice at J = 1, from VarBench


class Heisenberg(Shaped):
    lattice_name: Annotated[
        Literal["square", "chain", "triangular", "honeycomb", "kagome"], Word
    ] = Field("square", alias="lattice")
    J: float = 1.0
    J2: float = 0.0
    J3: float = 0.0

    @property
    def geometry(self) -> type[Lattice]:
        return LATTICES[self.lattice_name]

    @property
    def _by_distance(self) -> dict[int, float]:
        return {
            order: J for order, J in enumerate((self.J, self.J2, self.J3), 1) if J or order == 1
        }

    def terms(self) -> list[Term]:
        bonds, couplings = self.lattice().bonds, self._by_distance.items()
        return [term for order, J in couplings for term in xxz(bonds(order), J, self.delta)]

    def shape_fault(self, lattice: Lattice) -> str | None:
        for order in self._by_distance.keys() - {1}:
            if lattice.wraps_onto_itself(order):
                return f"must be larger, so that J{order} joins no site to itself"
        return super().shape_fault(lattice)

    def moves(self, sector: Sector) -> "Moves":
        """Swaps of second neighbours too, whether or not H has them."""
        from hpcnqs.spins.moves import Swaps

        orders = sorted({1, 2, *self._by_distance})
        return Swaps(np.concatenate([self.lattice().bonds(order) for order in orders]))

    def priors(self, sector: Sector) -> list[str]:
        """On the square lattice, the stripe order at large J2 has the dimer sign."""
        if self.geometry is not Square or self.J <= 0 or self.J3:
            return super().priors(sector)
        ratio = self.J2 / self.J
        may_win = {"marshall": ratio < 0.7, "dimer": ratio > 0.55}
        return [prior for prior in may_win if may_win[prior]]

    @classmethod
    def references(cls, coupling: float, L: int, sz: int, K: str) -> list[Reference]:
        is_known = (coupling, sz, K) == (1, 0, "0 0") and L in _EXACT
        return [Reference(EXACT, _EXACT[L])] if is_known else []

    @classmethod
    def drawn_bonds(cls, lattice: Square) -> dict[str, np.ndarray]:
        return {"$J$": lattice.bonds()}
