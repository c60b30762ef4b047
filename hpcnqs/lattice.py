"""The periodic L×L square lattice. Site (x, y) has the index x*L + y."""

import numpy as np
from numpy.typing import ArrayLike


def site(L: int, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    return np.mod(x, L) * L + np.mod(y, L)


def coordinates(L: int) -> tuple[np.ndarray, np.ndarray]:
    return np.divmod(np.arange(L * L), L)


def displaced(L: int) -> np.ndarray:
    """Entry [i, r] is the site i + r."""
    x, y = coordinates(L)
    return site(L, x[:, None] + x, y[:, None] + y)


def _bonds(L: int, *steps: tuple[int, int]) -> np.ndarray:
    x, y = coordinates(L)
    return np.concatenate([np.c_[site(L, x, y), site(L, x + u, y + v)] for u, v in steps])


def nearest_bonds(L: int) -> np.ndarray:
    return _bonds(L, (1, 0), (0, 1))


def diagonal_bonds(L: int) -> np.ndarray:
    return _bonds(L, (1, 1), (1, -1))


def dimer_bonds(L: int) -> np.ndarray:
    """The J' bonds of the Shastry-Sutherland lattice: one family, then its rotated image."""
    x, y = (2 * c for c in coordinates(L // 2))
    rising = np.c_[site(L, x + 1, y), site(L, x + 2, y + 1)]
    falling = np.c_[site(L, 1 - y, x + 1), site(L, -y, x + 2)]
    return np.concatenate([rising, falling])


def plaquettes(L: int) -> np.ndarray:
    """The four corners of each plaquette in cyclic order, indexed by its lower-left site."""
    x, y = coordinates(L)
    return np.c_[site(L, x, y), site(L, x + 1, y), site(L, x + 1, y + 1), site(L, x, y + 1)]


def plaquette_cycles(L: int) -> np.ndarray:
    """Site permutations [plaquette, direction, site] of the ring exchanges P and P⁻¹."""
    cycles = np.tile(np.arange(L * L), (L * L, 2, 1))
    for p, corners in enumerate(plaquettes(L)):
        cycles[p, 0, corners] = np.roll(corners, 1)
        cycles[p, 1, corners] = np.roll(corners, -1)
    return cycles


def empty_plaquettes(L: int) -> np.ndarray:
    """The Shastry-Sutherland plaquettes that hold no dimer."""
    x, y = coordinates(L)
    return np.flatnonzero((x + y) % 2 == 0)


def prior_sites(L: int, prior: str) -> np.ndarray:
    """Mask of the sites whose up spins each give the wave function a factor −1."""
    x, y = coordinates(L)
    return {"marshall": (x + y) % 2 == 0, "dimer": x % 2 == 1, "none": x < 0}[prior]
