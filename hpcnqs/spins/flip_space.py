"""Spaces that flips of sets of spins generate: all configurations, or a Gauss-law sector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from hpcnqs.lattices.symmetry import Group
from hpcnqs.spins.sz_space import Orbits


def masks(sets: np.ndarray, sites: int) -> np.ndarray:
    """[set, member] to [set, site]."""
    found = np.zeros((len(sets), sites), bool)
    np.put_along_axis(found, sets, True, axis=1)
    return found


@dataclass(frozen=True, eq=False)
class FlipSpace:
    """Row r is `origin` after the flips whose bits are set in r, so a flip acts on rows by XOR."""

    origin: np.ndarray
    flips: np.ndarray  # [flip, site], independent of each other

    @classmethod
    def everything(cls, sites: int) -> "FlipSpace":
        return cls(np.ones(sites, np.int8), np.eye(sites, dtype=bool))

    @property
    def sites(self) -> int:
        return len(self.origin)

    @property
    def size(self) -> int:
        return 2 ** len(self.flips)

    @cached_property
    def states(self) -> np.ndarray:
        found = self.origin[None]
        for flip in self.flips:
            found = np.concatenate([found, np.where(flip, -found, found)])
        return found

    @cached_property
    def _echelon(self) -> list[tuple[int, np.ndarray]]:
        """Combinations of flips with a site each that no later one has, then their bits."""
        rows, found = np.c_[self.flips, np.eye(len(self.flips), dtype=bool)], []
        for n, row in enumerate(rows):
            found.append((pivot := int(row.argmax()), row))
            rows[n + 1 :][rows[n + 1 :, pivot]] ^= row
        return found

    def _reduced(self, flipped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What no combination of flips explains, and the combination."""
        rows = np.c_[flipped, np.zeros((len(flipped), len(self.flips)), bool)]
        for pivot, row in self._echelon:
            rows[rows[:, pivot]] ^= row
        return rows[:, : self.sites], rows[:, self.sites :]

    def contains(self, spins: np.ndarray) -> np.ndarray:
        return self._reduced(spins != self.origin)[0].sum(axis=1) == 0

    def random(self, seed: int, count: int) -> np.ndarray:
        chosen = np.random.default_rng(seed).integers(2, size=(count, len(self.flips)))
        return np.where(chosen @ self.flips.astype(float) % 2, -self.origin, self.origin)

    def orbits(self, group: Group) -> Orbits:
        """Each state alone, since a state in this space is not projected."""
        assert len(group.with_translations().terms) == 1
        return Orbits(self.states, np.ones(self.size), scipy.sparse.eye_array(self.size).tocsc())

    def shift(self, flipped: np.ndarray) -> np.ndarray:
        """For each [set, site] mask that keeps the space, what flipping it XORs onto a row."""
        return self._number(self._reduced(flipped)[1])

    def product(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The product of each set of spins as (s, t): on row r it is s·(−1)^popcount(r & t)."""
        odd = chosen.astype(int) @ self.flips.T % 2
        return np.where(chosen, self.origin, 1).prod(axis=1), self._number(odd)

    def _number(self, bits: np.ndarray) -> np.ndarray:
        return bits @ (1 << np.arange(len(self.flips)))
