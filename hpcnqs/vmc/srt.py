"""The update of Eq. 14, with SPRING momentum and its guards."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hpcnqs.comm import Comm
from hpcnqs.config.schema import Optimizer, Schedule
from hpcnqs.vmc import gram

_SHIFT_RAISES = 8


class Update(NamedTuple):
    theta: Array
    phi: Array  # the direction, remembered for the momentum
    shift: Array  # as used, after any raise
    length: Array  # τ‖Xφ‖ before the cap
    finite: Array


def schedule(rate: Schedule) -> optax.Schedule:
    start, end, steps = rate.start, rate.end, rate.steps
    decay = {
        "constant": optax.constant_schedule(start),
        "cosine": optax.cosine_decay_schedule(start, steps, end / start),
        "linear": optax.linear_schedule(start, end, steps),
        "exponential": optax.exponential_decay(start, steps, end / start, end_value=end),
    }[rate.schedule]
    return lambda step: decay(step) * jnp.minimum(1, (step + 1) / (rate.warmup + 1))


def force(energies: Array, p: Array, clip: float, rows: int = 2) -> Array:
    """f of Eq. 14. No sample may pull harder than `clip` times the mean, with its weight counted.

    A large local energy at a small weight is no outlier: it is how a wrong sign shows.
    """
    deviation = energies - p @ energies
    if clip:
        pull = p * abs(deviation)
        limit = clip * pull.sum() / jnp.maximum((p > 0).sum(), 1)
        deviation *= jnp.where(pull > limit, limit / pull, 1)
        deviation -= p @ deviation
    return (
        -2 * (jnp.sqrt(p)[:, None] * jnp.stack([deviation.real, deviation.imag][:rows], 1)).ravel()
    )


def distance(p: np.ndarray, log_before: np.ndarray, log_after: np.ndarray) -> float:
    """The tangent of the angle between two states, from samples of the first with weights p.

    To first order it is the step's length τ‖Xφ‖. It is NaN if the second state is not finite.
    """
    seen = p > 0
    with np.errstate(all="ignore"):
        change = log_after[seen] - log_before[seen]
        ratio = np.exp(change - change.real.max())
        mean = p[seen] @ ratio
        return float(np.sqrt(p[seen] @ abs(ratio - mean) ** 2) / abs(mean))


def solve(matrix: Array, vector: Array, shift: float, comm: Comm) -> tuple[Array, Array]:
    """(matrix + λ)⁻¹ vector and λ, which rises tenfold while the factorisation fails anywhere."""

    def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        tries = carry[0]
        shifted = matrix + shift * 10.0**tries * jnp.eye(len(vector))
        # LAPACK reads by columns, so the transpose of a symmetric matrix spares it a copy.
        factor = jax.lax.linalg.cholesky(shifted.T, symmetrize_input=False)
        solution = jax.scipy.linalg.cho_solve((factor, True), vector)
        return tries + 1, comm.sum(1.0 - jnp.isfinite(solution).all()) > 0, solution

    start = (jnp.array(0), jnp.array(True), vector)
    tries, _, solution = jax.lax.while_loop(
        lambda c: c[1] & (c[0] <= _SHIFT_RAISES), attempt, start
    )
    return solution, shift * 10.0 ** (tries - 1)


def update(
    settings: Optimizer,
    comm: Comm,
    in_parameter_space: bool,
    X: gram.Rows,
    matrix: Array,
    f: Array,
    theta: Array,
    phi: Array,
    rate: Array,
) -> Update:
    """φ = Xᵀ(XXᵀ + λ)⁻¹(f − μXφ₋) + μφ₋ and δθ = τφ. `matrix` is XXᵀ, or XᵀX to the same end."""
    memory = settings.momentum * phi
    carried = gram.times(X, comm, memory) if settings.momentum else jnp.zeros_like(f)
    if in_parameter_space:
        gradient = gram.transposed_times(X, comm, f - carried)
        change, shift = solve(matrix, gradient, settings.shift, comm)
        phi = comm.sum(change * (comm.rank == 0)) + memory
        moved = gram.times(X, comm, phi)
    else:
        y, shift = solve(matrix, f - carried, settings.shift, comm)
        phi = gram.transposed_times(X, comm, y) + memory
        moved = matrix @ y + carried
    # Rank 0's value for all: unlike hardware may round the solve differently.
    length = comm.sum(rate * jnp.linalg.norm(moved) * (comm.rank == 0))
    if settings.max_step:
        rate *= jnp.minimum(1, settings.max_step / length)
    theta = theta + rate * phi
    return Update(theta, phi, shift, length, jnp.isfinite(theta).all() & jnp.isfinite(length))
