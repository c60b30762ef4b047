"""A user's NetKet operator, read in the convention of its own Hilbert space."""

import hashlib
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array

from hpcnqs.config.table import whole
from hpcnqs.errors import InputError
from hpcnqs.lattices import Lattice
from hpcnqs.lattices.maps import Map
from hpcnqs.spins.labels import as_labels, as_spins
from hpcnqs.spins.operators import Connections, netket
from hpcnqs.spins.sector import ups
from hpcnqs.spins.sz_space import SzSpace

_PROBES = 64
_KEPT_ENTRIES = 2**22  # of σ'. A larger batch's are made again, as they are needed
_ROUND_OFF = 1e-9  # of the largest matrix element


def probes(sites: int, sz: float, random: np.random.RandomState) -> np.ndarray:
    """The legacy generator, because NumPy never changes its stream and fingerprints are stored."""
    pattern = np.where(np.arange(sites) < ups(sites, sz), 1, -1).astype(np.int8)
    return np.array([random.permutation(pattern) for _ in range(_PROBES)])


class NetKetOperator:
    """Acts on spins ±1, where +1 is up."""

    def __init__(self, operator: Any, name: str) -> None:
        nk = netket()
        hilbert = getattr(operator, "hilbert", None)
        factors = getattr(hilbert, "subspaces", [hilbert])
        spaces = (nk.hilbert.Spin, nk.hilbert.Qubit, nk.hilbert.Fock)
        if not all(isinstance(each, spaces) and set(each.shape) == {2} for each in factors):
            raise InputError(f"{name}: must be a NetKet operator on spins 1/2 or qubits")
        is_jax = isinstance(operator, nk.operator.DiscreteJaxOperator)
        if not is_jax and not hasattr(operator, "to_jax_operator"):
            raise InputError(f"{name}: NetKet has no JAX version of {type(operator).__name__}")
        self._operator = operator if is_jax else operator.to_jax_operator()
        self.name, self.hilbert, self.sites = name, operator.hilbert, operator.hilbert.size

    def to_netket(self) -> Any:
        return self._operator

    def connected(self, spins: Any) -> tuple[Array, Array]:
        """σ' as [sample, connection, N], and ⟨σ|O|σ'⟩."""
        labels, elements = self._operator.get_conn_padded(as_labels(self.hilbert, spins))
        return as_spins(self.hilbert, labels), elements

    def fixed_sz(self) -> float | None:
        """The Sz to which its space is constrained, as σᶻ counts it."""
        if not self.hilbert.constrained:
            return None
        constraint: Any = getattr(self.hilbert, "constraint", None)
        every = [whole(count - self.sites / 2) for count in range(self.sites + 1)]
        random = np.random.RandomState(0)
        allowed = {
            sz: np.asarray(constraint(as_labels(self.hilbert, probes(self.sites, sz, random))))
            for sz in (every if constraint else ())
        }
        found = [sz for sz, each in allowed.items() if each.any()]
        if len(found) != 1 or not allowed[found[0]].all():
            raise InputError(f"{self.name}: its Hilbert space may fix the total Sz, and no more")
        return found[0]


class UserOperator(NetKetOperator):
    """Within one sector of Sz, on the sites of a lattice."""

    def __init__(self, operator: Any, name: str, lattice: Lattice, sz: float) -> None:
        super().__init__(operator, name)
        if self.sites != lattice.sites:
            raise InputError(
                f"{name}: acts on {self.sites} spins, and the model has {lattice.sites}"
            )
        if not operator.is_hermitian:
            raise InputError(f"{name}: must be Hermitian")
        if (fixed := self.fixed_sz()) not in (None, sz):
            raise InputError(
                f"{name}: its Hilbert space excludes sector.sz = {sz}. "
                f"Its states have Σσᶻ/2 = {fixed}"
            )
        self.lattice, self.sz = lattice, sz
        random = np.random.RandomState(0)
        self._probes = probes(self.sites, sz, random)
        self._field = random.uniform(-1, 1, self.sites)
        self._targets, self._elements = map(np.asarray, self.connected(self._probes))
        self._tolerance = _ROUND_OFF * abs(self._elements).max(initial=0)
        self._reference = self._response(Map())

    def connections(self, spins: Array) -> Connections:
        targets, elements = self.connected(spins)
        same = (targets == spins[:, None]).all(axis=-1)
        in_sector = targets.sum(axis=-1, dtype=jnp.int32) == 2 * self.sz

        def chosen(rows: Array, columns: Array) -> Array:
            if len(rows) >= len(spins) and targets.size <= _KEPT_ENTRIES:
                return targets[rows, columns].astype(spins.dtype)
            again = self.connected(spins[rows])[0]
            return again[jnp.arange(len(rows)), columns].astype(spins.dtype)

        off_diagonal = jnp.where(in_sector & ~same, elements, 0)
        return Connections(jnp.where(same, elements, 0).sum(axis=1), off_diagonal, chosen)

    def matrix(self, space: SzSpace) -> scipy.sparse.csr_array:
        blocks = []
        for states in np.array_split(space.states, -(-space.size * space.sites**2 // 10**7)):
            targets, elements = map(np.asarray, self.connected(states))
            kept = (elements != 0) & space.contains(targets)
            where = np.nonzero(kept)[0], space.index(targets[kept])
            blocks.append(
                scipy.sparse.csr_array((elements[kept], where), (len(states), space.size))
            )
        return scipy.sparse.vstack(blocks, format="csr")

    def _response(self, g: Map) -> np.ndarray:
        """(O f)(σ) for a generic f at fixed σ, with both moved by g."""
        sources, sign = self.lattice.sources(g), -1 if g.flip else 1
        targets, elements = map(np.asarray, self.connected(sign * self._probes[:, sources]))
        return (elements * np.exp(1j * targets @ (sign * self._field[sources]))).sum(axis=1)

    def commutes_with(self, g: Map) -> bool:
        return np.allclose(self._response(g), self._reference, rtol=1e-6, atol=self._tolerance)

    def conserves_sz(self) -> bool:
        leaving = np.where(self._targets.sum(axis=-1) != 2 * self.sz, self._elements, 0)
        response = (leaving * np.exp(1j * self._targets @ self._field)).sum(axis=1)
        return np.allclose(response, 0, atol=self._tolerance)

    def is_real(self) -> bool:
        return np.allclose(self._elements.imag, 0, atol=self._tolerance)

    def fingerprint(self) -> str:
        """Equal for equal operators, however they were built."""
        total = self._reference.sum()
        return hashlib.sha256(f"{total.real:.8g} {total.imag:.8g}".encode()).hexdigest()[:16]
