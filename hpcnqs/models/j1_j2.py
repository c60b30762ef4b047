"""The Heisenberg magnet as a function of J2, which a config must give."""

import numpy as np

from hpcnqs.lattices import Square
from hpcnqs.models.heisenberg import Heisenberg
from hpcnqs.models.model import EXACT, Reference

_EXACT = {4: -0.52862021, 6: -0.50380965}  # a site at J2 = 0.5, from VarBench


class J1J2(Heisenberg):
    axis, axis_label = "J2", "$J_2$"

    J2: float

    @classmethod
    def references(cls, coupling: float, L: int, sz: int, K: str) -> list[Reference]:
        is_known = (coupling, sz, K) == (0.5, 0, "0 0") and L in _EXACT
        return [Reference(EXACT, _EXACT[L])] if is_known else []

    @classmethod
    def drawn_bonds(cls, lattice: Square) -> dict[str, np.ndarray]:
        return {"$J$": lattice.bonds(1), "$J_2$": lattice.bonds(2)}
