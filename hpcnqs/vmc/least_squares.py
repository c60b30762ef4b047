"""The linear solve of stochastic reconfiguration (Eq. 14)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hpcnqs.parallel import gram
from hpcnqs.parallel.comm import Comm

_SHIFT_RAISES = 8


class Solved(NamedTuple):
    change: Array  # δθ
    move: Array  # X·δθ
    shift: Array  # as used, after any raise


def solve(matrix: Array, vector: Array, shift: float, comm: Comm) -> tuple[Array, Array]:
    """(matrix + λ)⁻¹ vector and λ, which rises tenfold while the factorisation fails anywhere."""

    def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        tries = carry[0]
        shifted = matrix + shift * 10.0**tries * jnp.eye(len(vector))
        # LAPACK reads by columns, so the transpose of a symmetric matrix spares it a copy.
        factor = jax.lax.linalg.cholesky(shifted.T, symmetrize_input=False)
        solution = jax.scipy.linalg.cho_solve((factor, True), vector)
        return tries + 1, comm.sum(1.0 - jnp.isfinite(solution).all()) > 0, solution

    def should_retry(carry: tuple[Array, Array, Array]) -> Array:
        tries, has_failed, _ = carry
        return has_failed & (tries <= _SHIFT_RAISES)

    start = (jnp.array(0), jnp.array(True), vector)
    tries, _, solution = jax.lax.while_loop(should_retry, attempt, start)
    return solution, shift * 10.0 ** (tries - 1)


def fit(
    comm: Comm, in_parameter_space: bool, X: gram.Rows, matrix: Array, move: Array, shift: float
) -> Solved:
    """δθ = Xᵀ(XXᵀ + λ)⁻¹ move. `matrix` is XXᵀ, or XᵀX to the same end."""

    def rank_0s(x: Array) -> Array:
        """Unlike hardware may round the solve differently."""
        return comm.sum(x * (comm.rank == 0))

    if in_parameter_space:
        change, used = solve(matrix, gram.transposed_times(X, comm, move), shift, comm)
        change = rank_0s(change)
        return Solved(change, gram.times(X, comm, change), used)
    y, used = solve(matrix, move, shift, comm)
    return Solved(gram.transposed_times(X, comm, y), rank_0s(matrix @ y), used)
