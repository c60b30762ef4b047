"""The Walsh-Hadamard transform, and what follows from its coefficients (Eq. 12-16, 41-42)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from hpcnqs.errors import InputError

MAX_SPINS = 24


def spin_count(values: np.ndarray) -> int:
    if values.ndim != 1 or values.size.bit_count() != 1:
        raise InputError(
            f"needs one value for each of 2^N configurations, not shape {values.shape}"
        )
    return values.size.bit_length() - 1


def configurations(spins: int) -> np.ndarray:
    """All of them as ±1, in the order that a function's values have."""
    if not 0 <= spins <= MAX_SPINS:
        raise InputError(f"the limit for listing every configuration is {MAX_SPINS} spins")
    index = np.arange(2**spins, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return 1 - 2 * np.unpackbits(index, axis=1, count=spins, bitorder="little").astype(np.int8)


def walsh_hadamard(values: ArrayLike, spins: Iterable[int] | None = None) -> np.ndarray:
    """Eq. 29 in N·2^N steps, on all spins or on some. It takes coefficients to values."""
    result = np.asarray(values) * 1.0
    for spin in range(spin_count(result)) if spins is None else spins:
        up, down = result.reshape(-1, 2, 2**spin).transpose(1, 0, 2)
        up[...], down[...] = up + down, up - down
    return result


def coefficients(psi: ArrayLike) -> np.ndarray:
    """Eq. 13."""
    return walsh_hadamard(psi) / np.size(psi)


def weight_by_order(psi: ArrayLike) -> np.ndarray:
    """The share of Σ|ψ|² in the correlators of each order from 0 to N."""
    squares = abs(coefficients(psi)) ** 2
    if not squares.sum() > 0:
        raise InputError("ψ is 0 everywhere or not finite, so it has no weights")
    return np.bincount(np.bitwise_count(np.arange(len(squares))), squares) / squares.sum()


def largest(psi: ArrayLike, count: int = 10) -> list[tuple[tuple[int, ...], complex]]:
    """The largest coefficients, each after its spins. Of equal ones, lower orders come first."""
    found = coefficients(psi)
    size = abs(found)
    index = np.arange(len(found))
    rounded = np.round(size / (size.max() or 1), 10)
    ranked = np.lexsort((np.bitwise_count(index), -rounded))[:count]
    spins = range(spin_count(found))
    return [(tuple(i for i in spins if S >> i & 1), found[S].item()) for S in ranked if rounded[S]]


def conditional_spectra(psi: ArrayLike) -> list[np.ndarray]:
    """Eq. 42: for each spin k, the coefficients of p(σ_k | σ_0 … σ_k−1), where p ∝ |ψ|².

    After spins that never occur, both values of the next count as equally likely.
    """
    marginal = abs(np.asarray(psi)) ** 2.0
    spectra = []
    for _ in range(spin_count(marginal)):
        joint = marginal.reshape(2, -1)
        marginal = joint.sum(axis=0)
        conditional = np.divide(joint, marginal, np.full(joint.shape, 0.5), where=marginal > 0)
        spectra.append(coefficients(conditional.ravel()))
    return spectra[::-1]
