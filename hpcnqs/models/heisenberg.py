"""The Heisenberg antiferromagnet on the square lattice."""

import numpy as np

from hpcnqs.lattices import Square
from hpcnqs.models.model import EXACT, Reference
from hpcnqs.models.square_torus import UniformSquare
from hpcnqs.spins.terms import Term, exchange

_EXACT = {4: -0.7017802, 6: -0.67887215}  # a site at J = 1, from VarBench


class Heisenberg(UniformSquare):
    def terms(self) -> list[Term]:
        return [exchange(self.lattice().bonds(), self.J)]

    @classmethod
    def references(cls, coupling: float, L: int, sz: int, K: str) -> list[Reference]:
        is_known = (coupling, sz, K) == (1, 0, "0 0") and L in _EXACT
        return [Reference(EXACT, _EXACT[L])] if is_known else []

    @classmethod
    def drawn_bonds(cls, lattice: Square) -> dict[str, np.ndarray]:
        return {"$J$": lattice.bonds()}
