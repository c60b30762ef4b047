"""The links of the L×L torus. Link 2s leaves site s along x, and link 2s + 1 along y."""

import numpy as np

from hpcnqs.lattice import coordinates, site

TREES = ("comb", "snake")


def stars(L: int) -> np.ndarray:
    """The four links that meet at each site."""
    x, y = coordinates(L)
    here = 2 * site(L, x, y)
    return np.c_[here, here + 1, 2 * site(L, x - 1, y), 2 * site(L, x, y - 1) + 1]


def plaquettes(L: int) -> np.ndarray:
    """The four links around each plaquette."""
    x, y = coordinates(L)
    here = 2 * site(L, x, y)
    return np.c_[here, here + 1, 2 * site(L, x, y + 1), 2 * site(L, x + 1, y) + 1]


def loops(L: int) -> np.ndarray:
    """The straight loops round the torus, as [direction, position, link]."""
    grid = 2 * np.arange(L * L).reshape(L, L)
    return np.array([grid.T, grid + 1])


def spanning_tree(L: int, shape: str) -> np.ndarray:
    """L² − 1 links that join all sites: every row, and a rung at one end or at alternating ends.

    Gauss's law fixes them once the other L² + 1 are chosen (Appendix C).
    """
    y = np.arange(L - 1)
    x = 0 * y if shape == "comb" else (1 - y % 2) * (L - 1)
    return np.sort(np.r_[loops(L)[0, :, :-1].ravel(), 2 * site(L, x, y) + 1])


def outside_tree(L: int, shape: str) -> np.ndarray:
    return np.setdiff1d(np.arange(2 * L * L), spanning_tree(L, shape))
