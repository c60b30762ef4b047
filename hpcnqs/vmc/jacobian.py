"""Rows of the logarithmic derivatives O."""

import jax
import jax.numpy as jnp
from jax import Array

from hpcnqs.parallel import device
from hpcnqs.vmc.network import PreparedParameters
from hpcnqs.vmc.wave_function import WaveFunction


def jacobian(
    wave_function: WaveFunction, prepared: PreparedParameters, spins: Array, shares: Array, p: Array
) -> tuple[Array, Array]:
    """O as [sample, real and maybe imaginary part, parameter], and Σ p O in float64."""
    network, projection = wave_function.network, wave_function.projection
    samples, terms = len(spins), projection.terms
    count = -(-samples // network.backend.samples_at_once(terms, network.chunk))
    chunk = -(-samples // count)

    def fill(number: Array, O: Array) -> Array:
        start = jnp.minimum(number * chunk, samples - chunk)  # the last chunk overlaps
        some_spins, some_shares, some_p = (
            jax.lax.dynamic_slice_in_dim(x, start, chunk) for x in (spins, shares, p)
        )
        rows = network.rows(prepared, projection.images(some_spins), some_shares, projection.rows)
        rows = jnp.where(some_p[:, None, None] > 0, rows, 0)
        return jax.lax.dynamic_update_slice_in_dim(O, rows, start, 0)

    O = jnp.zeros((samples, projection.rows, network.size), network.dtype)
    O = jax.lax.fori_loop(0, count, fill, O)
    return O, mean_row(O, p)


def mean_row(O: Array, p: Array) -> Array:
    """Σ p O. A product would copy O to float64, and on a CPU so would a sum."""
    if not device.on_cpu():
        return (p[:, None, None] * O).sum(axis=0)
    return jax.lax.fori_loop(0, len(O), lambda n, mean: mean + p[n] * O[n], jnp.zeros(O.shape[1:]))
