"""Operators by their action on a batch of configurations, which is all that VMC asks of them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array


class Connections(NamedTuple):
    """⟨σ|O|σ'⟩ for a batch of σ. The σ' are made on demand, a chunk at a time."""

    diagonal: Array  # [sample]
    elements: Array  # [sample, connection]; zeros are never evaluated
    targets: Callable[[Array, Array], Array]  # (samples, connections) → σ'


class Operator(Protocol):
    def connections(self, spins: Array) -> Connections: ...

    def to_netket(self) -> Any: ...


def netket() -> Any:
    """Imported on demand: it takes seconds and starts JAX's backend."""
    os.environ.setdefault("NETKET_SHARDING", "0")  # ranks are ours to shard over
    os.environ.setdefault("NETKET_NO_TIPS", "1")
    import netket

    return netket


def exchanged(spins: Array, i: Array, j: Array) -> Array:
    """Each row with its antiparallel spins i and j swapped."""
    sites = jnp.arange(spins.shape[-1])
    return jnp.where((sites == i[:, None]) | (sites == j[:, None]), -spins, spins)


@dataclass(frozen=True, eq=False)
class Exchange:
    """Σ J_ij S_i·S_j with S = 1/2."""

    sites: int
    sz: int
    bonds: np.ndarray
    couplings: np.ndarray

    def connections(self, spins: Array) -> Connections:
        i, j = jnp.asarray(self.bonds.T)
        aligned = spins[:, i] * spins[:, j]
        return Connections(
            (aligned * self.couplings).sum(axis=1) / 4,
            jnp.where(aligned < 0, self.couplings / 2, 0),
            lambda rows, bonds: exchanged(spins[rows], i[bonds], j[bonds]),
        )

    def to_netket(self) -> Any:
        nk = netket()
        hilbert = nk.hilbert.Spin(0.5, self.sites, total_sz=self.sz)
        s_dot_s = np.array([[1, 0, 0, 0], [0, -1, 2, 0], [0, 2, -1, 0], [0, 0, 0, 1]]) / 4
        terms = [J * s_dot_s for J in self.couplings]
        return nk.operator.LocalOperator(hilbert, terms, self.bonds.tolist())
