"""Exact diagonalisation."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from hpcnqs.errors import InputError
from hpcnqs.lattices.symmetry import Group
from hpcnqs.spins.sz_space import SzSpace

_DENSE_BLOCK, _DENSE = 500, 200
_SAME = 1e-9  # of H's largest element: what the energies of one level may differ by


def lowest_levels(
    H: scipy.sparse.csr_array, space: SzSpace, group: Group, count: int, has_least_spin: bool
) -> list[np.ndarray]:
    """For each of the lowest states of the group's characters, columns that span its level.

    A degenerate level is listed once for each of its states.
    """
    basis, width = space.orbits(group).basis, 2 * abs(H).sum(axis=1).max()
    if basis.shape[1] == 0:
        raise InputError("sector.characters: no state of this sector has these characters")
    block = scipy.sparse.linalg.aslinearoperator(basis.conj().T @ H @ basis)
    if has_least_spin:  # S⁻S⁺ is 0 where S = Sz, and else at least 2
        raising = space.raising(1 if space.sz >= 0 else -1) @ basis
        raising = scipy.sparse.linalg.aslinearoperator(raising)
        block += width * raising.H @ raising
    tolerance = _SAME * abs(H).max()
    energies, vectors = _lowest_states(block, count, width, tolerance)
    if len(energies) < count or energies[count - 1] > width / 2 + tolerance:
        found = np.sum(energies <= width / 2 + tolerance)
        raise InputError(f"sector: it has only {found} state(s) with these quantum numbers")
    return [basis @ vectors[:, abs(energies - each) < tolerance] for each in energies[:count]]


def _lowest_states(
    H: scipy.sparse.linalg.LinearOperator, count: int, width: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """At least so many, up to the end of a level.

    Lanczos may miss states of a degenerate level, so each is sought with the others moved up.
    """
    size = H.shape[0]
    if size <= _DENSE_BLOCK:
        return np.linalg.eigh(H @ np.eye(size))
    energies: list[float] = []
    vectors, random = np.zeros((size, 0), H.dtype), np.random.default_rng(0)

    def apply(psi: np.ndarray) -> np.ndarray:
        """Less the width, since Lanczos misses an eigenvalue of 0."""
        return H @ psi + width * (vectors @ (vectors.conj().T @ psi) - psi)

    while True:
        rest = scipy.sparse.linalg.LinearOperator(H.shape, apply, dtype=H.dtype)
        start = random.normal(size=size)
        energy, vector = scipy.sparse.linalg.eigsh(rest, 1, which="SA", v0=start, ncv=40, tol=1e-13)
        if len(energies) >= count and energy[0] + width > energies[count - 1] + tolerance:
            return np.array(energies), vectors
        energies.append(energy[0] + width)
        vectors = np.c_[vectors, vector]


def lowest(apply: Callable[[np.ndarray], np.ndarray], size: int) -> tuple[float, np.ndarray]:
    """`apply` must have a negative lowest eigenvalue, since Lanczos misses one at 0."""
    if size <= _DENSE:
        energies, vectors = np.linalg.eigh(np.array([apply(row) for row in np.eye(size)]))
    else:
        operator = scipy.sparse.linalg.LinearOperator((size, size), apply, dtype=float)
        start = np.random.default_rng(0).normal(size=size)
        energies, vectors = scipy.sparse.linalg.eigsh(
            operator, 1, which="SA", v0=start, ncv=30, tol=1e-13
        )
    return float(energies[0]), vectors[:, 0]
