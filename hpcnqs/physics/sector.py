"""All configurations of one Sz, and their orbits under a group."""

import itertools
import math
from functools import cached_property

import numpy as np
import scipy.sparse

from hpcnqs.symmetry import Group


class Sector:
    def __init__(self, sites: int, sz: int) -> None:
        self.sites, self.sz = sites, sz
        self._rare, self._count = (-1 if sz >= 0 else 1), sites // 2 - abs(sz)
        self.size = math.comb(sites, self._count)

    @cached_property
    def _binomials(self) -> np.ndarray:
        return np.array(
            [[math.comb(i, k + 1) for k in range(self._count)] for i in range(self.sites)]
        )

    def index(self, spins: np.ndarray) -> np.ndarray:
        """Row numbers in `states`, by the combinatorial number system."""
        positions = np.nonzero(spins == self._rare)[1].reshape(-1, self._count)
        return self._binomials[positions, np.arange(self._count)].sum(axis=1)

    @cached_property
    def states(self) -> np.ndarray:
        positions = np.array(list(itertools.combinations(range(self.sites), self._count)))
        spins = np.full((self.size, self.sites), -self._rare, dtype=np.int8)
        np.put_along_axis(spins, positions, self._rare, axis=1)
        return spins[np.argsort(self.index(spins))]

    def contains(self, spins: np.ndarray) -> np.ndarray:
        return spins.sum(axis=-1) == 2 * self.sz

    def random(self, seed: int, count: int) -> np.ndarray:
        pattern = np.where(np.arange(self.sites) < self.sites // 2 + self.sz, 1, -1).astype(np.int8)
        return np.random.default_rng(seed).permuted(np.tile(pattern, (count, 1)), axis=1)

    def permuted(self, sources: np.ndarray, sign: int = 1) -> np.ndarray:
        """For each state, the row of its image."""
        return self.index(sign * self.states[:, sources])

    def orbits(self, group: Group) -> tuple[np.ndarray, np.ndarray]:
        """One state of each orbit of the whole group, and the orbit's size."""
        lowest = np.arange(self.size)
        for sources, sign, _ in zip(*group.with_translations().arrays(), strict=True):
            lowest = np.minimum(lowest, self.permuted(sources, sign))
        rows, sizes = np.unique(lowest, return_counts=True)
        return self.states[rows], sizes

    def symmetric_basis(self, group: Group) -> scipy.sparse.csc_array:
        """Orthonormal columns that span the states with the group's momentum and characters."""
        first = self.orbits(group)[0]
        sources, signs, characters = group.with_translations().arrays()
        rows = [self.index(sign * first[:, s]) for s, sign in zip(sources, signs, strict=True)]
        columns = np.tile(np.arange(len(first)), len(rows))
        entries = np.repeat(np.real_if_close(characters), len(first))
        basis = scipy.sparse.csc_array(
            (entries, (np.concatenate(rows), columns)), shape=(self.size, len(first))
        )
        norms = np.sqrt(abs(basis).power(2).sum(axis=0))
        kept = np.flatnonzero(norms > 1e-6)
        return basis[:, kept] @ scipy.sparse.diags_array(1 / norms[kept])
