"""What the sampler may propose."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import scipy.sparse.csgraph
from jax import Array

from hpcnqs.lattices import Lattice

_ONE_IN = 4  # proposals flips two sets


@dataclass(frozen=True, eq=False)
class Swaps:
    """Flips of a set with as many spins up as down, most often a pair.

    Only such sets are proposed, so that no evaluation is spent on σ' = σ.
    """

    sets: np.ndarray  # [move, member]; a smaller set is filled up with N, which is no site

    @classmethod
    def of(cls, sets: Sequence[tuple[int, ...]], lattice: Lattice) -> "Swaps":
        """These sets, and nearest neighbours too where their pairs leave some sites apart."""
        N = lattice.sites
        i, j = np.array([each for each in sets if len(each) == 2], int).reshape(-1, 2).T
        graph = scipy.sparse.coo_array((np.ones(len(i)), (i, j)), shape=(N, N))
        if scipy.sparse.csgraph.connected_components(graph, directed=False)[0] > 1:
            sets = sorted({*sets, *map(tuple, np.sort(lattice.bonds()).tolist())})
        width = max(map(len, sets))
        return cls(np.array([each + (N,) * (width - len(each)) for each in sets]))

    def _possible(self, spins: Array) -> Array:
        filled = jnp.pad(spins, ((0, 0), (0, 1)))
        return sum(filled[:, member] for member in self.sets.T) == jnp.int8(0)

    def count(self, spins: Array) -> Array:
        return self._possible(spins).sum(axis=1)

    def propose(self, spins: Array, uniform: Array) -> Array:
        counted = jnp.cumsum(self._possible(spins), axis=1, dtype=jnp.int32)
        move = (counted <= (uniform * counted[:, -1]).astype(jnp.int32)[:, None]).sum(axis=1)
        members = jnp.asarray(self.sets)[move]
        flipped = (members[:, :, None] == jnp.arange(spins.shape[1])).any(axis=1)
        return jnp.where(flipped, -spins, spins)


@dataclass(frozen=True, eq=False)
class Flips:
    """Of one set of spins; or of two at once, which crosses a surface on which ψ is 0; or of none,
    since a chain whose moves are all accepted would alternate in parity."""

    sets: np.ndarray  # [move, site]

    def count(self, spins: Array) -> Array:
        return jnp.full(len(spins), len(self.sets) + 1)

    def propose(self, spins: Array, uniform: Array) -> Array:
        sets, n = jnp.pad(self.sets, ((0, 1), (0, 0))), len(self.sets) + 1
        first, second = jnp.divmod((uniform * n * n * _ONE_IN).astype(int), n * _ONE_IN)
        return jnp.where(sets[first] ^ sets[jnp.minimum(second, n - 1)], -spins, spins)


Moves = Swaps | Flips
