"""The sign (−1)^(up spins on some sites): a sign prior, or a sign rule inside a Hamiltonian."""

from typing import Any

import numpy as np

from hpcnqs.lattices import Lattice


def sign(mask: np.ndarray, spins: Any) -> Any:
    """For spins [..., N], of NumPy or of JAX."""
    return 1 - 2 * (((spins > 0) & mask).sum(axis=-1) % 2)


def log_sign(mask: np.ndarray, spins: Any) -> Any:
    return 1j * np.pi * (sign(mask, spins) < 0)


def prior_mask(lattice: Lattice, prior: str) -> np.ndarray:
    if prior == "none":
        return np.zeros(lattice.sites, bool)
    return {"marshall": lattice.checkerboard, "dimer": lattice.stripes}[prior]()
