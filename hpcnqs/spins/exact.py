"""Exact diagonalisation."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from hpcnqs.errors import InputError
from hpcnqs.lattices.symmetry import Group
from hpcnqs.spins.sz_space import SzSpace

_LEVELS = 8  # the largest degeneracy that Lanczos is asked to resolve
_DENSE = 200


def lowest_level(H: scipy.sparse.csr_array, space: SzSpace, group: Group) -> np.ndarray:
    """Orthonormal columns that span the lowest level with the group's momentum and characters."""
    basis = space.orbits(group).basis
    if (size := basis.shape[1]) == 0:
        raise InputError("sector.characters: no state of this sector has these characters")
    block = basis.conj().T @ H @ basis
    if size <= 500:
        energies, vectors = np.linalg.eigh(block.toarray())
    else:
        start = np.random.default_rng(0).normal(size=size)
        energies, vectors = scipy.sparse.linalg.eigsh(block, k=_LEVELS, which="SA", v0=start)
    in_level = energies - energies.min() < 1e-9 * abs(H).max()
    return basis @ np.linalg.qr(vectors[:, in_level])[0]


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
