"""Local estimators (Oψ)(σ)/ψ(σ)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from hpcnqs.ansatz.network import Bound
from hpcnqs.ansatz.projection import Wave
from hpcnqs.physics.operators import Operator


def off_diagonal(
    wave: Wave,
    bound: Bound,
    log_psi: Array,
    elements: Array,
    targets: Callable[[Array, Array], Array],
) -> Array:
    """elements × ψ(σ')/ψ(σ), as [sample, connection].

    The non-zero connections are packed into chunks of one shape and the loop ends with the last
    of them, so padding is not evaluated and nothing recompiles.
    """
    active = (elements != 0) & (log_psi.real != -jnp.inf)[:, None]
    chunk = min(wave.chunk, active.size)
    capacity = -(-active.size // chunk) * chunk
    (packed,) = jnp.nonzero(active.ravel(), size=capacity)

    def evaluate(number: Array, found: Array) -> Array:
        part = jax.lax.dynamic_slice_in_dim(packed, number * chunk, chunk)
        values = wave(bound, targets(*jnp.divmod(part, active.shape[1]))).log_psi
        return jax.lax.dynamic_update_slice_in_dim(found, values, number * chunk, 0)

    chunks = -(-active.sum() // chunk)
    found = jax.lax.fori_loop(0, chunks, evaluate, jnp.zeros(capacity, jnp.complex128))
    log_targets = found[jnp.cumsum(active.ravel()).reshape(active.shape) - 1]
    return jnp.where(active, elements * jnp.exp(log_targets - log_psi[:, None]), 0)


def local_values(
    wave: Wave, bound: Bound, spins: Array, log_psi: Array, operator: Operator
) -> Array:
    diagonal, elements, targets = operator.connections(spins)
    return diagonal + off_diagonal(wave, bound, log_psi, elements, targets).sum(axis=1)
