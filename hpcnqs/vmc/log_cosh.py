"""log cosh of a complex number, in real arithmetic."""

import math

import jax
import jax.numpy as jnp
from jax import Array


def sum_log_cosh(a: Array, b: Array) -> Array:
    """Σ log cosh(a + ib) over the first axis, modulo 2πi.

    Complex logarithms are slow, so factors of modulus ≤ 1 are first multiplied in small groups.
    """
    sign = jnp.where(a < 0, -1, 1).astype(a.dtype)
    decay = jnp.exp(-2 * sign * a)
    factors = jax.lax.complex((1 + decay) * jnp.cos(b), sign * (1 - decay) * jnp.sin(b)) / 2
    groups = factors.reshape(math.gcd(len(a), 8), -1, *a.shape[1:])
    return (sign * a).sum(axis=0) + jnp.log(math.prod(groups)).sum(axis=0)
