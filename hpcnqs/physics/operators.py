"""Operators by their action on a batch of configurations, which is all that VMC asks of them."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.errors import InputError
from hpcnqs.symmetry import Map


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


class UserOperator:
    """A user's NetKet operator on the sites x*L + y."""

    def __init__(self, operator: Any, name: str, L: int, sz: int) -> None:
        nk = netket()
        hilbert = getattr(operator, "hilbert", None)
        if not isinstance(hilbert, nk.hilbert.Spin) or set(hilbert.shape) != {2}:
            raise InputError(f"{name}: must be a NetKet operator on nk.hilbert.Spin(0.5, N)")
        if hilbert.size != L * L:
            raise InputError(f"{name}: acts on {hilbert.size} spins, and model.L = {L} has {L * L}")
        if not operator.is_hermitian:
            raise InputError(f"{name}: must be Hermitian")
        is_jax = isinstance(operator, nk.operator.DiscreteJaxOperator)
        if not is_jax and not hasattr(operator, "to_jax_operator"):
            raise InputError(f"{name}: NetKet has no JAX version of {type(operator).__name__}")
        self._operator = operator if is_jax else operator.to_jax_operator()
        self.L, self.sz = L, sz
        # The legacy generator, because NumPy never changes its stream and fingerprints are stored.
        random = np.random.RandomState(0)
        pattern = np.where(np.arange(L * L) < L * L // 2 + sz, 1, -1).astype(np.int8)
        self._probes = np.array([random.permutation(pattern) for _ in range(64)])
        if hilbert.constrained and not np.all(hilbert.constraint(self._probes)):
            raise InputError(f"{name}: its Hilbert space excludes sector.sz = {sz}; set sector.sz")
        self._field = random.uniform(-1, 1, L * L)
        self._reference = self._response(Map())

    def to_netket(self) -> Any:
        return self._operator

    def connections(self, spins: Array) -> Connections:
        targets, elements = self._operator.get_conn_padded(spins)
        same = (targets == spins[:, None]).all(axis=-1)
        in_sector = targets.sum(axis=-1, dtype=jnp.int32) == 2 * self.sz

        def chosen(rows: Array, columns: Array) -> Array:
            again = self._operator.get_conn_padded(spins[rows])[0]
            return again[jnp.arange(len(rows)), columns].astype(spins.dtype)

        off_diagonal = jnp.where(in_sector & ~same, elements, 0)
        return Connections(jnp.where(same, elements, 0).sum(axis=1), off_diagonal, chosen)

    def _response(self, g: Map) -> np.ndarray:
        """(O f)(σ) for a generic f at fixed σ, with both moved by g."""
        sources, sign = g.sources(self.L), -1 if g.flip else 1
        moved = jnp.asarray(sign * self._probes[:, sources])
        targets, elements = map(np.asarray, self._operator.get_conn_padded(moved))
        return (elements * np.exp(1j * targets @ (sign * self._field[sources]))).sum(axis=1)

    def commutes_with(self, g: Map) -> bool:
        return np.allclose(self._response(g), self._reference, rtol=1e-6, atol=1e-9)

    def conserves_sz(self) -> bool:
        targets, elements = map(np.asarray, self._operator.get_conn_padded(self._probes))
        leaving = np.where(targets.sum(axis=-1) != 2 * self.sz, elements, 0)
        return np.allclose((leaving * np.exp(1j * targets @ self._field)).sum(axis=1), 0)

    def is_real(self) -> bool:
        return np.allclose(np.imag(self._operator.get_conn_padded(self._probes)[1]), 0)

    def fingerprint(self) -> str:
        """Equal for equal operators, however they were built."""
        total = self._reference.sum()
        return hashlib.sha256(f"{total.real:.8g} {total.imag:.8g}".encode()).hexdigest()[:16]
