"""The Ising model and the toric code, as sums of Pauli strings in a chosen basis."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array

from hpcnqs import lattice, links
from hpcnqs.config.schema import Model
from hpcnqs.physics.bipartition import bipartition
from hpcnqs.physics.flips import FlipSpace, masks
from hpcnqs.physics.operators import Connections, netket


@dataclass(frozen=True, eq=False)
class Pauli:
    """Σ c × (a product of spins) × (a flip of other spins)."""

    couplings: np.ndarray
    products: np.ndarray  # [term, site]
    flips: np.ndarray

    def connections(self, spins: Array) -> Connections:
        odd = (spins < 0).astype(jnp.float32) @ self.products.T.astype(np.float32) % 2
        values, moving = jnp.where(odd > 0, -self.couplings, self.couplings), self.flips.any(axis=1)
        # One connection of value 0 keeps the shapes of a classical model from being empty.
        flips = jnp.asarray(self.flips[moving] if moving.any() else self.flips[:1])
        return Connections(
            values[:, ~moving].sum(axis=1),
            values[:, moving] if moving.any() else 0 * values[:, :1],
            lambda rows, terms: jnp.where(flips[terms], -spins[rows], spins[rows]),
        )

    def to_netket(self) -> Any:
        nk = netket()
        letters = np.where(self.flips, "X", np.where(self.products, "Z", "I"))
        hilbert = nk.hilbert.Spin(0.5, letters.shape[1])
        return nk.operator.PauliStrings(hilbert, [*map("".join, letters)], self.couplings)

    def matrix(
        self, space: FlipSpace, correlators: np.ndarray | None = None
    ) -> scipy.sparse.csr_array:
        """Between the space's states, or between the given rows of their Walsh-Hadamard transform.

        There products and flips swap roles, so H stays sparse and truncating only deletes rows.
        """
        (signs, phases), shifts = space.product(self.products), space.shift(self.flips)
        rows = np.arange(space.size) if correlators is None else correlators
        if correlators is not None:
            phases, shifts = shifts, phases
        place = np.full(space.size, -1, np.int32)
        place[rows] = np.arange(len(rows))
        distinct, slots = np.unique(shifts, return_inverse=True)
        values = np.zeros((len(distinct), len(rows)))
        for slot, phase, c in zip(slots, phases, signs * self.couplings, strict=True):
            values[slot] += np.where(np.bitwise_count(rows & phase) % 2, -c, c)
        columns = place[rows[:, None] ^ distinct]
        starts = np.r_[0, np.cumsum((inside := columns >= 0).sum(axis=1))]
        return scipy.sparse.csr_array((values.T[inside], columns[inside], starts), (len(rows),) * 2)


def sublattice(model: Model) -> np.ndarray:
    """The sites with even x + y, or the links along x."""
    if model.name == "toric-code":
        return np.arange(model.sites) % 2 == 0
    return lattice.prior_sites(model.L, "marshall")


def in_x_basis(model: Model) -> np.ndarray:
    return sublattice(model) if model.basis == "mixed" else np.full(model.sites, model.basis == "x")


def strings(model: Model, *families: tuple[str, np.ndarray, float]) -> Pauli:
    """Each family of physical operators is "x" or "z", the sites of each string, and a factor."""
    sites = np.concatenate([masks(sets, model.sites) for _, sets, _ in families])
    kinds = np.concatenate([[kind] * len(sets) for kind, sets, _ in families])
    couplings = np.concatenate([np.full(len(sets), float(c)) for _, sets, c in families])
    # The rotation anticommutes with the other Pauli matrix on its sublattice.
    turned = (sites & sublattice(model)).sum(axis=1) % 2 * (kinds != model.rotate)
    couplings = np.where(turned * (model.rotate != "none"), -couplings, couplings)
    diagonal, kept = (kinds == "x")[:, None] == in_x_basis(model), couplings != 0
    return Pauli(couplings[kept], (sites & diagonal)[kept], (sites & ~diagonal)[kept])


def hamiltonian(model: Model) -> Pauli:
    """Eq. 7 with −hΣX, or Eq. 8."""
    assert model.J is not None and model.h is not None
    L, spins = model.L, np.arange(model.sites)[:, None]
    if model.name == "toric-code":
        stars, plaquettes = ("x", links.stars(L), -model.J), ("z", links.plaquettes(L), -model.J)
        return strings(model, stars, plaquettes, ("x", spins, model.h))
    bonds = lattice.nearest_bonds(L)
    if model.boundary == "open":
        bonds = bonds[bonds[:, 0] < bonds[:, 1]]
    return strings(model, ("z", bonds, model.J), ("x", spins, -model.h))


def marshall_sites(model: Model) -> np.ndarray:
    """Those whose signs make every flip of the Ising model lower the energy; none if none do."""
    H, N = hamiltonian(model), model.sites
    plain = H.flips.any(axis=1) & ~H.products.any(axis=1)
    # A flip of one spin counts as a bond to a further site N, which takes no sign.
    bonds = np.array([[*np.flatnonzero(flip), N][:2] for flip in H.flips[plain]], int)
    mask = bipartition(N + 1, bonds.reshape(-1, 2), H.couplings[plain] > 0)
    return np.zeros(N, bool) if mask is None else mask[:N] ^ mask[N]


def ground_parity(model: Model) -> Pauli:
    """ΠX, with the sign that makes it +1 on the Ising model's ground state."""
    sign = (-1) ** model.sites if model.h and model.h < 0 else 1
    return strings(model, ("x", np.arange(model.sites)[None], sign))


def space(model: Model, winding: list[int] | None) -> FlipSpace:
    origin = np.ones(model.sites, np.int8)
    if not model.has_gauss_law:
        return FlipSpace(origin, np.eye(model.sites, dtype=bool))
    if model.rotate == "z":
        origin[sublattice(model)] = -1
    # The last plaquette is the product of all the others.
    flips = masks(links.plaquettes(model.L)[:-1], model.sites)
    loops = masks(links.loops(model.L)[:, 0], model.sites)
    if winding is None:
        return FlipSpace(origin, np.r_[flips, loops])
    return FlipSpace(np.where(np.array(winding) @ loops, -origin, origin), flips)


def winding_products(model: Model, winding: list[int]) -> tuple[tuple[tuple[int, ...], int], ...]:
    """The links through a cut across each direction, and their product in this sector."""
    origin = space(model, winding).origin
    return tuple(
        (tuple(cut), int(origin[cut].prod())) for cut in links.loops(model.L)[..., 0].tolist()
    )


def moves(model: Model, winding: list[int] | None) -> np.ndarray:
    """The sets of spins that the sampler flips, as [move, site]."""
    if model.has_gauss_law:
        found = [masks(links.plaquettes(model.L), model.sites)]
        if winding is None:  # plaquettes alone stay in one of the four sectors
            found.append(masks(links.loops(model.L).reshape(-1, model.L), model.sites))
        return np.concatenate(found)
    # A state may vanish between single flips, as an eigenstate of H's strings does, and no
    # single flip joins the two Néel states.
    terms = hamiltonian(model).flips
    whole = np.ones((1, model.sites), bool)
    return np.r_[np.eye(model.sites, dtype=bool), terms[terms.sum(axis=1) > 1], whole]
