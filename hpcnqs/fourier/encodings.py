"""Expansions for other encodings and larger local spaces (Appendix B)."""

import numpy as np
from numpy.polynomial.polynomial import polyfromroots
from numpy.typing import ArrayLike

from hpcnqs.errors import InputError
from hpcnqs.fourier.walsh import spin_count


def lagrange_basis(nodes: ArrayLike) -> np.ndarray:
    """Eq. 56: entry [j, n] is the coefficient of xⁿ in the polynomial that is 1 at node j only."""
    x = np.asarray(nodes, float)
    if x.ndim != 1 or not 0 < len(x) == len(np.unique(x)):
        raise InputError("nodes: must be a list of different values")
    others = (np.delete(x, j) for j in range(len(x)))
    return np.array([polyfromroots(r) / np.prod(x[j] - r) for j, r in enumerate(others)])


def lagrange_expansion(psi: ArrayLike, nodes: ArrayLike) -> np.ndarray:
    """Eq. 58. psi has one axis a site, over the nodes; the result has one over the powers."""
    basis = lagrange_basis(nodes)
    result = np.asarray(psi)
    if set(result.shape) != {len(basis)}:
        raise InputError(f"psi: each axis must have {len(basis)} entries, not shape {result.shape}")
    for _ in range(result.ndim):
        result = np.tensordot(result, basis, (0, 0))
    return result


def one_hot_expansion(psi: ArrayLike) -> np.ndarray:
    """Eq. 55: the coefficients of products of x_i, which is 1 where spin i is −1 and else 0."""
    values = np.asarray(psi)
    return lagrange_expansion(values.reshape((2,) * spin_count(values)), (0, 1)).ravel()
