"""The square-lattice antiferromagnet, frustrated by a coupling J2 along the diagonals."""

import numpy as np

from hpcnqs.lattices import Square
from hpcnqs.models.model import EXACT, Reference
from hpcnqs.models.square_torus import NotNegative, UniformSquare
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.terms import Term, exchange

_EXACT = {4: -0.52862021, 6: -0.50380965}  # a site at J2 = 0.5, from VarBench


class J1J2(UniformSquare):
    axis, axis_label = "J2", "$J_2$"

    J2: NotNegative

    def terms(self) -> list[Term]:
        bonds = self.lattice().bonds
        return [exchange(bonds(1), self.J), exchange(bonds(2), self.J2)]

    def priors(self, sector: Sector) -> list[str]:
        """The stripe order at large J2 has the dimer sign."""
        ratio = self.J2 / self.J
        may_win = {"marshall": ratio < 0.7, "dimer": ratio > 0.55}
        return [prior for prior in may_win if may_win[prior]]

    @classmethod
    def references(cls, coupling: float, L: int, sz: int, K: str) -> list[Reference]:
        is_known = (coupling, sz, K) == (0.5, 0, "0 0") and L in _EXACT
        return [Reference(EXACT, _EXACT[L])] if is_known else []

    @classmethod
    def drawn_bonds(cls, lattice: Square) -> dict[str, np.ndarray]:
        return {"$J$": lattice.bonds(1), "$J_2$": lattice.bonds(2)}
