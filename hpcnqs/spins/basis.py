"""Whose eigenvalues a network sees."""

from typing import NamedTuple

import numpy as np


class Basis(NamedTuple):
    name: str = "z"  # or "x", or "mixed": x on the sublattice and z on the rest
    rotate: str = "none"  # or the Pauli matrix, "x" or "z", that is applied to the sublattice

    def in_x(self, sublattice: np.ndarray) -> np.ndarray:
        return sublattice if self.name == "mixed" else np.full(len(sublattice), self.name == "x")
