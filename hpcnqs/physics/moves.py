"""What the sampler may propose."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

_ONE_IN = 4  # proposals flips two sets


@dataclass(frozen=True, eq=False)
class Swaps:
    """Flips of a set with as many spins up as down, most often a pair.

    Only such sets are proposed, so that no evaluation is spent on σ' = σ.
    """

    sets: np.ndarray  # [move, member]; a smaller set is filled up with N, which is no site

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
