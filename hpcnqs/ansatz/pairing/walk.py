"""A Markov chain's moves, by rank-2 updates of the tableau."""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hpcnqs.ansatz.pairing.network import log_real_sum
from hpcnqs.ansatz.pairing.tableau import tableau
from hpcnqs.vmc.network import PreparedParameters
from hpcnqs.vmc.shortcuts import Walk, at_once

if TYPE_CHECKING:
    from hpcnqs.ansatz.pairing.backend import PairingBackend


class Memory(NamedTuple):
    slots: Array  # [chain, site]: its place among the up sites, or among the down sites
    log_dets: Array  # [chain, determinant]
    tableaus: Array  # [chain, determinant, 2 × down sites, 2 × up sites]


class Swap(NamedTuple):
    has_moved: Array
    i: Array  # the up site
    j: Array  # the down site
    log_dets: Array  # if it is accepted


class PairingWalk(Walk):
    def __init__(self, backend: "PairingBackend") -> None:
        self.backend, self.pairs = backend, backend.pairs
        self.chains = at_once(self.pairs.determinants * self.pairs.sites**2)

    def begin(self, prepared: PreparedParameters, spins: Array) -> Memory:
        pairs, f = self.pairs, self.backend.matrices(prepared)
        order, sign = pairs.ordered(spins)
        ordered = f[:, order[:, :, None], pairs.with_orbitals(order)[:, None, :]].swapaxes(0, 1)
        log_dets, _, blocks = tableau(ordered, pairs.ups)
        whole = jnp.stack([jnp.stack(row, axis=-1) for row in blocks], axis=3)
        tableaus = whole.reshape(*log_dets.shape, -1, 2 * pairs.ups)
        log_dets += jnp.where(sign < 0, 1j * jnp.pi, 0)[:, None]
        return Memory(jnp.argsort(order).astype(jnp.int32) % pairs.ups, log_dets, tableaus)

    def propose(
        self, prepared: PreparedParameters, memory: Memory, spins: Array, proposal: Array
    ) -> tuple[Array, Swap]:
        swap = jax.vmap(self._swap)(memory, spins, proposal)
        log_factor = self.backend.log_factor(prepared, proposal)
        return log_real_sum(swap.log_dets + log_factor[:, None]), swap

    def accept(self, memory: Memory, swap: Swap, is_accepted: Array) -> Memory:
        is_made = is_accepted & swap.has_moved
        columns, rows = jax.vmap(_pivot)(memory, swap, is_made)
        first, second = (columns[..., n, None] * rows[..., n, None, :] for n in (0, 1))
        return Memory(
            jnp.where(is_made[:, None], jax.vmap(_traded)(memory.slots, swap), memory.slots),
            jnp.where(is_made[:, None], swap.log_dets, memory.log_dets),
            memory.tableaus - first - second,
        )

    def _swap(self, memory: Memory, spins: Array, proposal: Array) -> Swap:
        changed, is_up = spins != proposal, self.pairs.is_up(spins)
        sites = jnp.arange(len(spins), dtype=jnp.int32)
        i, j = (jnp.where(changed & side, sites, 0).max() for side in (is_up, ~is_up))
        (a, b), (c, d) = _block(memory, i, j)
        ratio = jnp.where(changed.any(), a * d - b * c, 1)
        return Swap(changed.any(), i, j, memory.log_dets + jnp.log(ratio))


def _block(memory: Memory, i: Array, j: Array) -> Array:
    """As [2, 2, determinant]."""
    corner = jnp.int32(0), 2 * memory.slots[j], 2 * memory.slots[i]
    block = jax.lax.dynamic_slice(memory.tableaus, corner, (len(memory.tableaus), 2, 2))
    return block.transpose(1, 2, 0)


def _pivot(memory: Memory, swap: Swap, is_made: Array) -> tuple[Array, Array]:
    """The exchange step of Gauss and Jordan on the 2×2 block, as two columns times two rows."""
    up, down, two = memory.slots[swap.i], memory.slots[swap.j], jnp.arange(2)
    rows = jax.lax.dynamic_slice_in_dim(memory.tableaus, 2 * down, 2, axis=1)
    columns = jax.lax.dynamic_slice_in_dim(memory.tableaus, 2 * up, 2, axis=2)
    # With these unit entries, the product also gives the block's own rows and columns.
    rows += jnp.arange(rows.shape[2]) == 2 * up + two[:, None]
    columns -= (jnp.arange(columns.shape[1])[:, None] == 2 * down + two).astype(columns.dtype)
    (a, b), (c, d) = _block(memory, swap.i, swap.j)[..., None]
    rows = jnp.stack([d * rows[:, 0] - b * rows[:, 1], a * rows[:, 1] - c * rows[:, 0]], axis=1)
    return columns, rows * jnp.where(is_made, 1 / (a * d - b * c), 0)[:, None]


def _traded(slots: Array, swap: Swap) -> Array:
    sites = jnp.arange(len(slots))
    return slots[jnp.where(sites == swap.i, swap.j, jnp.where(sites == swap.j, swap.i, sites))]
