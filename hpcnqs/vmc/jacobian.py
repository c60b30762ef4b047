"""Rows of the logarithmic derivatives O."""

import jax
import jax.numpy as jnp
from jax import Array

from hpcnqs.ansatz.kernel.llvm import LANES
from hpcnqs.ansatz.network import Bound
from hpcnqs.ansatz.projection import Wave

_CHUNK_ENTRIES = 2**21  # of O in one chunk, which is held a few times over while it is assembled


def jacobian(
    wave: Wave, bound: Bound, spins: Array, shares: Array, p: Array
) -> tuple[Array, Array]:
    """O as [sample, real and maybe imaginary part, parameter], and Σ p O in float64."""
    network, samples, terms = wave.network, len(spins), wave.projection.terms
    entries = _CHUNK_ENTRIES * max(1, network.chunk // 256)
    widest = max(1, min(2 * network.chunk // max(terms, 8), entries // network.size))
    count = -(-samples // (LANES if network.kernel else widest))
    chunk = -(-samples // count)

    def fill(number: Array, O: Array) -> Array:
        start = jnp.minimum(number * chunk, samples - chunk)  # the last chunk overlaps
        part = [jax.lax.dynamic_slice_in_dim(x, start, chunk) for x in (spins, shares, p)]
        rows = network.rows(bound, wave.projection.images(part[0]), part[1], wave.projection.rows)
        rows = jnp.where(part[2][:, None, None] > 0, rows, 0)
        return jax.lax.dynamic_update_slice_in_dim(O, rows, start, 0)

    def add(n: Array, mean: Array) -> Array:
        return mean + p[n] * O[n]  # a row at a time, since a product would copy O to float64

    shape = (wave.projection.rows, network.size)
    O = jax.lax.fori_loop(0, count, fill, jnp.zeros((samples, *shape), network.dtype))
    return O, jax.lax.fori_loop(0, samples, add, jnp.zeros(shape))
