"""What the sampler may propose."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.physics.operators import exchanged

_ONE_IN = 4  # proposals flips two sets


@dataclass(frozen=True, eq=False)
class Swaps:
    """Only of antiparallel spins, so that no evaluation is spent on σ' = σ."""

    pairs: np.ndarray

    def count(self, spins: Array) -> Array:
        i, j = jnp.asarray(self.pairs.T)
        return (spins[:, i] != spins[:, j]).sum(axis=1)

    def propose(self, spins: Array, uniform: Array) -> Array:
        i, j = jnp.asarray(self.pairs.T)
        counted = jnp.cumsum(spins[:, i] != spins[:, j], axis=1, dtype=jnp.int32)
        bond = (counted <= (uniform * counted[:, -1]).astype(jnp.int32)[:, None]).sum(axis=1)
        return exchanged(spins, i[bond], j[bond])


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
