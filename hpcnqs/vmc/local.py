"""Local estimators (Oψ)(σ)/ψ(σ)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hpcnqs.spins.operators import Operator, exchanged
from hpcnqs.vmc.network import PreparedParameters
from hpcnqs.vmc.wave_function import WaveFunction


def off_diagonal(
    wave_function: WaveFunction,
    prepared: PreparedParameters,
    log_psi: Array,
    elements: Array,
    targets: Callable[[Array, Array], Array],
) -> Array:
    """elements × ψ(σ')/ψ(σ), as [sample, connection].

    The non-zero connections are packed into chunks of one shape and the loop ends with the last
    of them, so padding is not evaluated and nothing recompiles.
    """
    active = (elements != 0) & (log_psi.real != -jnp.inf)[:, None]
    chunk = min(wave_function.chunk, active.size)
    capacity = -(-active.size // chunk) * chunk
    (packed,) = jnp.nonzero(active.ravel(), size=capacity)

    def evaluate(number: Array, found: Array) -> Array:
        part = jax.lax.dynamic_slice_in_dim(packed, number * chunk, chunk)
        values = wave_function(prepared, targets(*jnp.divmod(part, active.shape[1]))).log_psi
        return jax.lax.dynamic_update_slice_in_dim(found, values, number * chunk, 0)

    chunks = -(-active.sum() // chunk)
    found = jax.lax.fori_loop(0, chunks, evaluate, jnp.zeros(capacity, jnp.complex128))
    log_targets = found[jnp.cumsum(active.ravel()).reshape(active.shape) - 1]
    return jnp.where(active, elements * jnp.exp(log_targets - log_psi[:, None]), 0)


def local_values(
    wave_function: WaveFunction,
    prepared: PreparedParameters,
    spins: Array,
    log_psi: Array,
    operator: Operator,
) -> Array:
    diagonal, elements, targets = operator.connections(spins)
    return diagonal + off_diagonal(wave_function, prepared, log_psi, elements, targets).sum(axis=1)


class Local(NamedTuple):
    log_psi: Array
    log_weight: Array
    shares: Array
    energies: Array


def local_energies(
    wave_function: WaveFunction, hamiltonian: Operator, prepared: PreparedParameters, spins: Array
) -> Local:
    projected = wave_function(prepared, spins)
    energies = local_values(wave_function, prepared, spins, projected.log_psi, hamiltonian)
    return Local(*projected, energies)


def spin_products(
    wave_function: WaveFunction,
    prepared: PreparedParameters,
    spins: Array,
    log_psi: Array,
    origin: Array,
    wanted: Array | bool,
) -> Array:
    """S_origin·S_j for each wanted site j, by the full exchange estimator."""
    aligned = jnp.take_along_axis(spins, origin[:, None], axis=1) * spins
    flips = off_diagonal(
        wave_function,
        prepared,
        log_psi,
        jnp.where((aligned < 0) & wanted, 0.5, 0),
        lambda rows, j: exchanged(spins[rows], origin[rows], j),
    )
    return flips.real + jnp.where(wanted, aligned / 4, 0)


def pick(options: Any, uniform: Array) -> Array:
    """One for each uniform number in [0, 1)."""
    return jnp.asarray(options)[(uniform * len(options)).astype(int)]
