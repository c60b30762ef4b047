"""All configurations of one Sz, and their orbits under a group."""

import itertools
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from hpcnqs.lattices.symmetry import Group
from hpcnqs.spins.sector import ups


class Orbits(NamedTuple):
    spins: np.ndarray  # one configuration of each
    sizes: np.ndarray
    basis: scipy.sparse.csc_array  # orthonormal columns; ψ has the component √size ψ(spins) on each


class SzSpace:
    def __init__(self, sites: int, sz: float) -> None:
        self.sites, self.sz = sites, sz
        self._rare, self._count = (-1 if sz >= 0 else 1), ups(sites, -abs(sz))
        self.size = math.comb(sites, self._count)

    @cached_property
    def _binomials(self) -> np.ndarray:
        return np.array(
            [[math.comb(i, k + 1) for k in range(self._count)] for i in range(self.sites)], int
        )

    def index(self, spins: np.ndarray) -> np.ndarray:
        """Row numbers in `states`, by the combinatorial number system."""
        positions = np.nonzero(spins == self._rare)[1].reshape(len(spins), self._count)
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
        pattern = np.where(np.arange(self.sites) < ups(self.sites, self.sz), 1, -1).astype(np.int8)
        return np.random.default_rng(seed).permuted(np.tile(pattern, (count, 1)), axis=1)

    def permuted(self, sources: np.ndarray, sign: int = 1) -> np.ndarray:
        """For each state, the row of its image."""
        return self.index(sign * self.states[:, sources])

    def flipped(self, members: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose Sz survives a flip of these spins, and the rows that they become."""
        rows = np.flatnonzero(self.states[:, members].sum(axis=1) == 0)
        images = self.states[rows]
        images[:, members] *= -1
        return rows, self.index(images)

    def raising(self, up: int) -> scipy.sparse.csr_array:
        """S⁺, or S⁻ if `up` is −1, as a matrix into the space of that Sz."""
        above = SzSpace(self.sites, self.sz + up)
        rows, sites = np.nonzero(self.states == -up)
        found = np.zeros(len(rows), int)
        for site in range(self.sites):
            images = self.states[rows[sites == site]]
            images[:, site] = up
            found[sites == site] = above.index(images)
        return scipy.sparse.csr_array((np.ones(len(rows)), (found, rows)), (above.size, self.size))

    def orbits(self, group: Group) -> Orbits:
        """Under the whole group, without those on which its characters make every ψ vanish."""
        sources, signs, characters = group.with_translations().arrays()
        lowest = np.arange(self.size)
        for source, sign in zip(sources, signs, strict=True):
            lowest = np.minimum(lowest, self.permuted(source, sign))
        first_rows, sizes = np.unique(lowest, return_counts=True)
        first = self.states[first_rows]
        rows = [self.index(sign * first[:, s]) for s, sign in zip(sources, signs, strict=True)]
        columns = np.tile(np.arange(len(first)), len(rows))
        entries = np.repeat(np.real_if_close(characters), len(first))
        basis = scipy.sparse.csc_array(
            (entries, (np.concatenate(rows), columns)), shape=(self.size, len(first))
        )
        norms = np.sqrt(abs(basis).power(2).sum(axis=0))
        kept = np.flatnonzero(norms > 1e-6)
        basis = basis[:, kept] @ scipy.sparse.diags_array(1 / norms[kept])
        return Orbits(first[kept], sizes[kept], basis)
