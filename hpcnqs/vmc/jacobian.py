"""This rank's rows of the logarithmic derivatives O."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hpcnqs.ansatz.network import Bound
from hpcnqs.ansatz.projection import Wave
from hpcnqs.comm import Comm

_CHUNK_ENTRIES = 2**23  # of O in one chunk, which is held a few times over while it is assembled


class Jacobian(NamedTuple):
    """X = √p (O − Ō), kept apart because a centred float64 copy would triple the memory."""

    O: Array  # [sample, real or imaginary part, parameter], in the network's precision
    mean: Array  # Ō over all ranks, [2, parameter]
    p: Array  # this rank's share of the normalised weights


def jacobian(
    wave: Wave, comm: Comm, bound: Bound, spins: Array, shares: Array, p: Array
) -> Jacobian:
    network, samples = wave.network, len(spins)
    widest = max(1, min(network.chunk // wave.projection.terms, _CHUNK_ENTRIES // network.size))
    count = -(-samples // widest)
    chunk = -(-samples // count)

    def two_rows(spins: Array, shares: Array) -> Array:
        images = wave.projection.images(spins)
        _, pull_back = jax.vjp(lambda leaves: network.apply(leaves, images), bound.leaves)
        # For real θ a cotangent c gives Re Σ c ∂ log Ψ, so −ic gives the imaginary part.
        (leaves,) = jax.vmap(pull_back)(jnp.stack([shares, -1j * shares]))
        return jnp.concatenate([leaf.reshape(2, -1) for leaf in leaves], axis=1)

    def fill(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        O, mean = carry
        start = jnp.minimum(number * chunk, samples - chunk)  # the last chunk overlaps
        part = [jax.lax.dynamic_slice_in_dim(x, start, chunk) for x in (spins, shares, p)]
        rows = jnp.where(part[2][:, None, None] > 0, jax.vmap(two_rows)(*part[:2]), 0)
        new = jnp.where(start + jnp.arange(chunk) >= number * chunk, part[2], 0)
        mean += jnp.tensordot(new, rows.astype(jnp.float64), axes=1)
        return jax.lax.dynamic_update_slice_in_dim(O, rows, start, 0), mean

    empty = jnp.zeros((samples, 2, network.size), network.dtype), jnp.zeros((2, network.size))
    O, mean = jax.lax.fori_loop(0, count, fill, empty)
    return Jacobian(O, comm.sum(mean), p)
