"""Products with X, whose rows are spread over the ranks. All sums are in float64.

Row 2i of X is the real part for sample i and row 2i + 1 the imaginary part, so X here is the
transpose of the paper's. No function holds more than one block of columns of another rank's rows.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.comm import Comm
from hpcnqs.vmc.jacobian import Jacobian

T = TypeVar("T")
_BLOCK_ENTRIES = 2**20
_MIN_COLUMNS = 512  # narrower products run well below the machine's rate
_TILES, _MIN_TILE = 7, 32


def _columns(X: Jacobian, comm: Comm) -> int:
    samples, _, parameters = X.O.shape
    efficient = max(_MIN_COLUMNS, _BLOCK_ENTRIES // (2 * samples * comm.size))
    blocks = max(-(-parameters // efficient), 2 * comm.size)
    return -(-parameters // blocks)


def _over_blocks(X: Jacobian, comm: Comm, visit: Callable[[T, Array, Array], T], carry: T) -> T:
    """Fold visit(carry, this rank's block of X, its first column) over all columns, once each."""
    width, parameters = _columns(X, comm), X.O.shape[-1]

    def body(number: Array, carry: T) -> T:
        start = jnp.minimum(number * width, parameters - width)  # the last block overlaps
        O, mean = (jax.lax.dynamic_slice_in_dim(x, start, width, -1) for x in (X.O, X.mean))
        block = jnp.sqrt(X.p)[:, None, None] * (O - mean)
        block = jnp.where(start + jnp.arange(width) >= number * width, block, 0)
        return visit(carry, block.reshape(-1, width), start)

    return jax.lax.fori_loop(0, -(-parameters // width), body, carry)


def times(X: Jacobian, comm: Comm, vector: Array) -> Array:
    """X·vector for the rows of all ranks."""

    def visit(total: Array, block: Array, start: Array) -> Array:
        return total + block @ jax.lax.dynamic_slice_in_dim(vector, start, block.shape[1])

    return comm.gather(_over_blocks(X, comm, visit, jnp.zeros(2 * len(X.p))))


def transposed_times(X: Jacobian, comm: Comm, y: Array) -> Array:
    """Xᵀ·y. The all-reduce gives every rank the same bits."""
    mine = y.reshape(comm.size, -1)[comm.rank]

    def visit(total: Array, block: Array, start: Array) -> Array:
        before = jax.lax.dynamic_slice_in_dim(total, start, block.shape[1])
        return jax.lax.dynamic_update_slice_in_dim(total, before + mine @ block, start, 0)

    return comm.sum(_over_blocks(X, comm, visit, jnp.zeros(X.O.shape[-1])))


def gram(X: Jacobian, comm: Comm) -> Array:
    """The 2M×2M matrix X·Xᵀ, on every rank.

    Rows are cut into T tiles. Each is multiplied with itself and the T/2 tiles after it,
    cyclically, which covers one triangle and gives every rank the same work.
    """
    rows = 2 * len(X.p)
    own = max(1, min(-(-_TILES // comm.size), rows // _MIN_TILE))
    tile, T = -(-rows // own), own * comm.size
    reach = T // 2 + 1
    needed = (comm.rank * own + np.arange(own + reach - 1)) % T

    def visit(shares: list[Array], block: Array, _: Array) -> list[Array]:
        block = jnp.pad(block, ((0, own * tile - rows), (0, 0)))
        tiles = comm.gather(block).reshape(T, tile, -1)[needed]
        return [
            share + tiles[k : k + reach].reshape(reach * tile, -1) @ tiles[k].T
            for k, share in enumerate(shares)
        ]

    shares = _over_blocks(X, comm, visit, [jnp.zeros((reach * tile, tile))] * own)
    known = comm.gather(jnp.stack(shares)).reshape(T, reach * tile, tile)
    position = (np.arange(comm.size)[:, None] * own * tile + np.arange(rows)).ravel()
    which, within = (jnp.asarray(x, jnp.int32) for x in np.divmod(position, tile))
    ahead = (which - which[:, None]) % T
    direct = ahead < reach

    def either(of_row: Array, of_column: Array) -> Array:
        return jnp.where(direct, of_row, of_column)

    return known[
        either(which[:, None], which),
        either(ahead * tile + within, (T - ahead) * tile + within[:, None]),
        either(within[:, None], within),
    ]


def metric(X: Jacobian, comm: Comm) -> Array:
    """The P×P matrix Xᵀ·X, for a full summation with more rows than parameters."""
    samples, _, parameters = X.O.shape
    height = min(samples, _MIN_COLUMNS)

    def add(number: Array, total: Array) -> Array:
        start = jnp.minimum(number * height, samples - height)
        O, p = (jax.lax.dynamic_slice_in_dim(x, start, height) for x in (X.O, X.p))
        p = jnp.where(start + jnp.arange(height) >= number * height, p, 0)
        rows = (jnp.sqrt(p)[:, None, None] * (O - X.mean)).reshape(-1, parameters)
        return total + rows.T @ rows

    empty = jnp.zeros((parameters, parameters))
    return comm.sum(jax.lax.fori_loop(0, -(-samples // height), add, empty))
