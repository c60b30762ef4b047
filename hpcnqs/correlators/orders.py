"""The polynomials of low order within a space, where correlators need not be independent."""

import itertools
import math
from functools import cached_property

import numpy as np
import scipy.sparse

from hpcnqs import fourier
from hpcnqs.spins.flip_space import FlipSpace
from hpcnqs.spins.sector import ups
from hpcnqs.spins.sz_space import SzSpace


def lowest_orders(space: FlipSpace, spins: np.ndarray | None = None) -> np.ndarray:
    """For each Walsh-Hadamard row, the fewest of `spins` whose product it is: [even or odd, row].

    Under a constraint many products are the same function. Infinity marks a row that none is.
    """
    single = np.eye(space.sites, dtype=bool)
    steps = np.unique(space.product(single if spins is None else single[spins])[1])
    orders = np.full((2, space.size), np.inf)
    orders[0, 0] = 0
    for order in itertools.count(1):
        reached = np.zeros(space.size, bool)
        reached[np.flatnonzero(orders[1 - order % 2] == order - 1)[:, None] ^ steps] = True
        if not (new := reached & np.isinf(orders[order % 2])).any():
            break
        orders[order % 2, new] = order
    return orders


def correlators(
    space: FlipSpace, order: int, parity: str, spins: np.ndarray | None = None
) -> np.ndarray:
    """The rows that span the polynomials up to this order."""
    even, odd = lowest_orders(space, spins) <= order
    constant = np.arange(space.size) == 0
    kept = {"all": even | odd, "even": even, "odd": odd, "constant-plus-odd": constant | odd}
    return np.flatnonzero(kept[parity])


def shortest_products(space: FlipSpace, rows: list[int]) -> list[list[int]]:
    """For each Walsh-Hadamard row, a smallest set of spins whose product it is."""
    orders, found = lowest_orders(space).min(axis=0), []
    steps = space.product(np.eye(space.sites, dtype=bool))[1]
    for row in rows:
        spins: list[int] = []
        while row:
            spins.append(int(np.argmin(orders[row ^ steps])))
            row ^= steps[spins[-1]]
        found.append(sorted(spins))
    return found


class FixedSz:
    """At fixed Sz, what order n adds is an eigenspace of the sum over all swaps of two spins."""

    def __init__(self, space: SzSpace) -> None:
        self.space, self.top = space, ups(space.sites, -abs(space.sz))
        n = np.arange(self.top + 1)
        self._levels = (self.top - n) * (space.sites - self.top - n) - n

    def dimension(self, order: int) -> int:
        return math.comb(self.space.sites, min(order, self.top))

    @cached_property
    def _swaps(self) -> scipy.sparse.csr_array:
        pairs = itertools.combinations(range(self.space.sites), 2)
        rows, columns = np.hstack([self.space.flipped(list(pair)) for pair in pairs])
        shape = (self.space.size,) * 2
        return scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)

    def up_to(self, order: int, psi: np.ndarray) -> np.ndarray:
        """The projection, as Newton's polynomial in the swaps that is 1 or 0 on each level."""
        levels, differences = self._levels, (np.arange(self.top + 1) <= order) * 1.0
        for k in range(1, len(levels)):
            differences[k:] = np.diff(differences[k - 1 :]) / (levels[k:] - levels[:-k])
        result = differences[-1] * psi
        for level, difference in zip(levels[-2::-1], differences[-2::-1], strict=True):
            result = self._swaps @ result - level * result + difference * psi
        return result

    def weights(self, psi: np.ndarray) -> np.ndarray:
        within = [np.vdot(psi, self.up_to(n, psi)).real for n in range(self.top + 1)]
        return np.maximum(np.diff(within, prepend=0) / np.vdot(psi, psi).real, 0)


def weights(space: FlipSpace | SzSpace, psi: np.ndarray) -> np.ndarray:
    """The share of Σ|ψ|² that each order adds to the lower ones, on this space alone."""
    if isinstance(space, SzSpace):
        return FixedSz(space).weights(psi)
    squares = abs(fourier.coefficients(psi)) ** 2
    return np.bincount(lowest_orders(space).min(axis=0).astype(int), squares) / squares.sum()
