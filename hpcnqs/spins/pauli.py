"""Sums of Pauli strings in a chosen basis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array

from hpcnqs.lattices import Lattice
from hpcnqs.spins.basis import Basis
from hpcnqs.spins.flip_space import FlipSpace, masks
from hpcnqs.spins.operators import Connections, Space, netket
from hpcnqs.spins.sz_space import SzSpace
from hpcnqs.spins.terms import EXCHANGE, Term


@dataclass(frozen=True, eq=False)
class Pauli:
    """Σ c × (a product of spins) × (a flip of spins)."""

    couplings: np.ndarray
    products: np.ndarray  # [string, site]
    flips: np.ndarray
    sz: float | None = None  # if given, the flips that would change it are left out

    @classmethod
    def of(cls, terms: Sequence[Term], lattice: Lattice, basis: Basis) -> "Pauli":
        """From terms in the physical spins."""
        strings = [string for term in terms for string in _as_strings(term)]
        couplings = np.concatenate([string.couplings for string in strings])
        has_z, has_x = (_acted_on(strings, letters, lattice.sites) for letters in ("yz", "xy"))
        sublattice = lattice.checkerboard()
        in_x, has_y = basis.in_x(sublattice), has_z & has_x
        # Y = −iZX, and in the X basis Z and X change places.
        minus_signs = has_y.sum(axis=1) // 2 + (has_y & in_x).sum(axis=1)
        if basis.rotate != "none":  # it anticommutes with the other Pauli matrix
            minus_signs += ((has_z if basis.rotate == "x" else has_x) & sublattice).sum(axis=1)
        products, flips = np.where(in_x, has_x, has_z), np.where(in_x, has_z, has_x)
        return cls(couplings * (-1) ** minus_signs, products, flips)._only(couplings != 0)

    def _only(self, kept: np.ndarray) -> "Pauli":
        return Pauli(self.couplings[kept], self.products[kept], self.flips[kept], self.sz)

    def within(self, space: Space) -> "Pauli":
        """Without what leads out of the space, and so has no expectation value in it."""
        if isinstance(space, SzSpace):
            return replace(self, sz=space.sz)
        return self._only(space.contains(np.where(self.flips, -space.origin, space.origin)))

    def connections(self, spins: Array) -> Connections:
        odd = (spins < 0).astype(jnp.float32) @ self.products.T.astype(np.float32) % 2
        values = jnp.where(odd > 0, -self.couplings, self.couplings)
        if self.sz is not None:
            change = spins.astype(jnp.float32) @ self.flips.T.astype(np.float32)
            values = jnp.where(change == 0, values, 0)
        off_diagonal = self.flips.any(axis=1)
        diagonal = values[:, ~off_diagonal].sum(axis=1)
        if not off_diagonal.any():  # one connection of value 0 keeps the shapes from being empty
            return Connections(diagonal, jnp.zeros((len(spins), 1)), lambda rows, _: spins[rows])
        flips = jnp.asarray(self.flips[off_diagonal])
        return Connections(
            diagonal,
            values[:, off_diagonal],
            lambda rows, strings: jnp.where(flips[strings], -spins[rows], spins[rows]),
        )

    def to_netket(self) -> Any:
        nk = netket()
        letters = np.array(["I", "Z", "X", "Y"])[self.products + 2 * self.flips]
        couplings = self.couplings * (-1) ** ((letters == "Y").sum(axis=1) // 2)
        hilbert = nk.hilbert.Spin(0.5, letters.shape[1], total_sz=self.sz)
        return nk.operator.PauliStrings(hilbert, [*map("".join, letters)], couplings)

    def matrix(self, space: Space, correlators: np.ndarray | None = None) -> scipy.sparse.csr_array:
        """Between the space's states, or between the given rows of their Walsh-Hadamard transform.

        There products and flips swap roles, so H stays sparse and truncating only deletes rows.
        """
        if isinstance(space, SzSpace):
            return self._at_fixed_sz(space)
        return self._by_bits(space, correlators)

    def _at_fixed_sz(self, space: SzSpace) -> scipy.sparse.csr_array:
        total = scipy.sparse.csr_array((space.size, space.size))
        for coupling, product, flip in zip(self.couplings, self.products, self.flips, strict=True):
            rows, columns = space.flipped(np.flatnonzero(flip))
            values = coupling * space.states[:, product][rows].prod(axis=1)
            total += scipy.sparse.csr_array((values, (rows, columns)), total.shape)
        return total

    def _by_bits(self, space: FlipSpace, correlators: np.ndarray | None) -> scipy.sparse.csr_array:
        signs, phases = space.product(self.products)
        shifts = space.shift(self.flips)
        rows = np.arange(space.size) if correlators is None else correlators
        if correlators is not None:
            phases, shifts = shifts, phases
            signs = np.where(np.bitwise_count(phases & shifts) % 2, -signs, signs)
        place = np.full(space.size, -1, np.int32)
        place[rows] = np.arange(len(rows))
        distinct, slots = np.unique(shifts, return_inverse=True)
        values = np.zeros((len(distinct), len(rows)))
        for slot, phase, c in zip(slots, phases, signs * self.couplings, strict=True):
            values[slot] += np.where(np.bitwise_count(rows & phase) % 2, -c, c)
        columns = place[rows[:, None] ^ distinct]
        inside = columns >= 0
        starts = np.r_[0, np.cumsum(inside.sum(axis=1))]
        return scipy.sparse.csr_array((values.T[inside], columns[inside], starts), (len(rows),) * 2)


def _as_strings(term: Term) -> list[Term]:
    if term.letters != EXCHANGE:
        return [term]
    return [Term(letters, term.sites, term.couplings / 4) for letters in ("xx", "yy", "zz")]


def _acted_on(strings: Sequence[Term], letters: str, sites: int) -> np.ndarray:
    """Where each string has one of these letters, as [string, site]."""
    return np.concatenate(
        [masks(s.sites[:, [letter in letters for letter in s.letters]], sites) for s in strings]
    )
