"""Which samples a rank holds."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array

from hpcnqs.comm import Comm


@dataclass(frozen=True)
class Shard:
    """Equal consecutive slices, since collectives need equal shapes. The surplus has weight 0."""

    comm: Comm
    total: int

    @property
    def size(self) -> int:
        return -(-self.total // self.comm.size)

    @property
    def indices(self) -> np.ndarray:
        return self.comm.rank * self.size + np.arange(self.size)

    @property
    def valid(self) -> np.ndarray:
        return self.indices < self.total

    def mine(self, everyone: np.ndarray) -> np.ndarray:
        return everyone[np.minimum(self.indices, self.total - 1)]

    def everyone(self, mine: Array | np.ndarray) -> np.ndarray:
        """The inverse of `mine`, on the host of every rank."""
        return np.concatenate(self.comm.collect(np.asarray(mine)))[: self.total]

    def keys(self, key: Array) -> Array:
        """One key a chain, by its global index, so that the number of ranks changes no move."""
        return jax.vmap(jax.random.fold_in, (None, 0))(key, self.indices)
