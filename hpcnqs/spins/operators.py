"""Operators by their action on a batch of configurations, which is all that VMC asks of them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array

from hpcnqs.spins.flip_space import FlipSpace
from hpcnqs.spins.sz_space import SzSpace

Space = SzSpace | FlipSpace


class Connections(NamedTuple):
    """⟨σ|O|σ'⟩ for a batch of σ. The σ' are made on demand, a chunk at a time."""

    diagonal: Array  # [sample]
    elements: Array  # [sample, connection]; zeros are never evaluated
    targets: Callable[[Array, Array], Array]  # (samples, connections) → σ'
    swaps: int | None = None  # the most that part a σ' from its σ, if that is known


class Operator(Protocol):
    def connections(self, spins: Array) -> Connections: ...

    def matrix(self, space: Any) -> scipy.sparse.csr_array: ...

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
    """Σ J_ij S_i·S_j with S = 1/2, where Sᶻ_i Sᶻ_j may have a coupling of its own."""

    sites: int
    sz: float
    bonds: np.ndarray
    couplings: np.ndarray
    along_z: np.ndarray

    def connections(self, spins: Array) -> Connections:
        i, j = jnp.asarray(self.bonds.T)
        aligned = spins[:, i] * spins[:, j]
        return Connections(
            (aligned * self.along_z).sum(axis=1) / 4,
            jnp.where(aligned < 0, self.couplings / 2, 0),
            lambda rows, bonds: exchanged(spins[rows], i[bonds], j[bonds]),
            swaps=1,
        )

    def coupling_matrices(self) -> np.ndarray:
        """Those in the plane and those along z, as [2, i, j]."""
        J = np.zeros((self.sites, self.sites, 2))
        np.add.at(J, tuple(self.bonds.T), np.c_[self.couplings, self.along_z])
        return (J + J.swapaxes(0, 1)).T

    def matrix(self, space: SzSpace) -> scipy.sparse.csr_array:
        diagonal, total = np.zeros(space.size), scipy.sparse.csr_array((space.size, space.size))
        for bond, J, Jz in zip(self.bonds, self.couplings, self.along_z, strict=True):
            diagonal += Jz / 4 * space.states[:, bond].prod(axis=1)
            rows, columns = space.flipped(bond)
            total += scipy.sparse.csr_array(
                (np.full(len(rows), J / 2), (rows, columns)), total.shape
            )
        return (total + scipy.sparse.diags_array(diagonal)).tocsr()

    def to_netket(self) -> Any:
        nk = netket()
        hilbert = nk.hilbert.Spin(0.5, self.sites, total_sz=self.sz)
        swap, ising = np.fliplr(np.diag([0, 2, 2, 0])) / 4, np.diag([1, -1, -1, 1]) / 4
        terms = [J * swap + Jz * ising for J, Jz in zip(self.couplings, self.along_z, strict=True)]
        return nk.operator.LocalOperator(hilbert, terms, self.bonds.tolist())


@dataclass(frozen=True, eq=False)
class Sum:
    first: Operator
    second: Operator

    def connections(self, spins: Array) -> Connections:
        first, second = self.first.connections(spins), self.second.connections(spins)
        count = first.elements.shape[1]

        def targets(rows: Array, columns: Array) -> Array:
            return jnp.where(
                (columns < count)[:, None],
                first.targets(rows, jnp.minimum(columns, count - 1)),
                second.targets(rows, jnp.maximum(columns - count, 0)),
            )

        elements = jnp.concatenate([first.elements, second.elements], axis=1)
        return Connections(first.diagonal + second.diagonal, elements, targets)

    def matrix(self, space: Space) -> scipy.sparse.csr_array:
        return self.first.matrix(space) + self.second.matrix(space)

    def to_netket(self) -> Any:
        return self.first.to_netket().to_pauli_strings() + self.second.to_netket()
