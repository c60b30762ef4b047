"""Products with X, whose rows are spread over the ranks. Blocks are summed in float64.

Row 2i of X is the real part for sample i and row 2i + 1 the imaginary part, so X here is the
transpose of the paper's. A real wave function has only the former. No function holds more than one
block of columns of another rank's rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.parallel import device
from hpcnqs.parallel.comm import Comm
from hpcnqs.parallel.shard import Shard

_BLOCK_ENTRIES = 2**19  # within a CPU's cache
_GPU_BLOCK_ENTRIES = 2**24  # not from its memory, since unlike ranks must gather like blocks
_MIN_WIDTH = 256  # narrower products run well below the machine's rate
_ALIGNED = 32  # columns; cuBLAS is slower where rows begin anywhere
_TILES, _MIN_TILE = 8, 32


class Rows(NamedTuple):
    """This rank's rows of X = √p (O − Ō), apart: a centred float64 copy would triple the memory."""

    O: list[Array]  # in parts of [sample, real or imaginary part, parameter]
    mean: Array  # Ō over all ranks, [real or imaginary part, parameter]
    p: Array


def _blocks(X: Rows, comm: Comm, wider: int = 1) -> tuple[int, int]:
    """The number and the width of the blocks of columns."""
    parameters = X.mean.shape[-1]
    entries = _BLOCK_ENTRIES if device.on_cpu() else _GPU_BLOCK_ENTRIES
    efficient = wider * max(_MIN_WIDTH, entries // (len(X.mean) * len(X.p) * comm.size))
    count = max(-(-parameters // efficient), min(2 * comm.size, parameters))
    width = -(-parameters // count)  # shared evenly, since a short last block costs a full one
    if not device.on_cpu() and width > _MIN_WIDTH:
        width = min(width + -width % _ALIGNED, parameters)
    return -(-parameters // width), width


def _block(
    X: Rows, number: Array, width: int, gather: Callable[[Array], Array] = lambda mine: mine
) -> tuple[Array, Array]:
    """A block of X and its first column. Where the last overlaps the one before, it holds zeros."""
    start = jnp.minimum(number * width, X.mean.shape[-1] - width)
    mean, *parts = (jax.lax.dynamic_slice_in_dim(x, start, width, -1) for x in (X.mean, *X.O))
    block = jnp.sqrt(X.p)[:, None, None] * (gather(jnp.concatenate(parts)) - mean)
    block = jnp.where(start + jnp.arange(width) >= number * width, block, 0)
    return block.reshape(-1, width), start


def _over_blocks(X: Rows, comm: Comm, visit: Callable[..., Array], total: Array) -> Array:
    count, width = _blocks(X, comm)
    return jax.lax.fori_loop(0, count, lambda n, total: visit(total, *_block(X, n, width)), total)


def times(X: Rows, comm: Comm, vector: Array) -> Array:
    """X·vector for the rows of all ranks."""

    def visit(total: Array, block: Array, start: Array) -> Array:
        return total + block @ jax.lax.dynamic_slice_in_dim(vector, start, block.shape[1])

    return comm.gather(_over_blocks(X, comm, visit, jnp.zeros(len(X.mean) * len(X.p))))


def transposed_times(X: Rows, comm: Comm, y: Array) -> Array:
    """Xᵀ·y. The all-reduce gives every rank the same bits."""
    mine = y.reshape(comm.size, -1)[comm.rank]

    def visit(total: Array, block: Array, start: Array) -> Array:
        before = jax.lax.dynamic_slice_in_dim(total, start, block.shape[1])
        return jax.lax.dynamic_update_slice_in_dim(total, before + mine @ block, start, 0)

    return comm.sum(_over_blocks(X, comm, visit, jnp.zeros(X.mean.shape[-1])))


def _for_products(x: Array) -> Any:
    """On a CPU a NumPy view, since BLAS multiplies float64 twice as fast as XLA does."""
    return np.asarray(x) if device.on_cpu() else x


class Gram:
    """The 2M×2M matrix X·Xᵀ, on every rank.

    Rows are cut into T tiles. Each is multiplied with itself and the T/2 tiles after it,
    cyclically, which covers one triangle and gives every rank the same work.
    """

    def __init__(self, shard: Shard, rows_a_sample: int = 2) -> None:
        self.shard, self.rows = shard, rows_a_sample * shard.size
        each = min(
            -(-_TILES // (shard.comm.size * shard.parts)), self.rows // shard.parts // _MIN_TILE
        )
        self.own = shard.parts * max(1, each)
        self.tile, self.T = -(-self.rows // self.own), self.own * shard.comm.size
        self.reach = self.T // 2 + 1
        self._gathered = jax.jit(self._gather, static_argnames=("width", "dtype"))
        self._all_weights, self._assembled = jax.jit(shard.comm.gather), jax.jit(self._assemble)
        self._accumulated = device.compiled(self._accumulate, static_argnames="dtype")

    def __call__(self, X: Rows, shift: float = 0) -> Array:
        dtype = np.float32 if self._float32_is_enough(X, shift) else np.float64
        return self._accumulated(X, dtype=np.dtype(dtype))

    def _float32_is_enough(self, X: Rows, shift: float) -> bool:
        """For a block's products, whose round-off grows with the trace and must stay below λ."""
        if not device.on_cpu() or X.O[0].dtype != np.float32:
            return False

        def squares(O: Array) -> np.ndarray:
            flat = np.asarray(O).reshape(len(O), 1, -1)
            return (flat @ flat.mT).ravel()

        mine = np.asarray(X.p) @ np.concatenate(self.shard.concurrently(squares, X.O))
        trace = sum(self.shard.comm.collect(mine)) - np.square(np.asarray(X.mean)).sum()
        return bool(trace * np.finfo(np.float32).eps < shift)

    def _accumulate(self, X: Rows, dtype: np.dtype) -> Array:
        """Each of this rank's tiles times those that it reaches, summed over blocks of columns."""
        count, width = _blocks(X, self.shard.comm, wider=8 // dtype.itemsize)
        if dtype != X.O[0].dtype:
            X = X._replace(p=self._all_weights(X.p))

        def add_block(number: Any, shares: list[Any]) -> list[Any]:
            tiles = _for_products(self._gathered(X, number, width, dtype))

            def add(k: int, share: Any) -> Any:
                ahead = tiles[k * self.tile : (k + self.reach) * self.tile]
                share += ahead @ ahead[: self.tile].T
                return share

            return self.shard.concurrently(add, range(self.own), shares)

        arrays = np if device.on_cpu() else jnp
        shares = [arrays.zeros((self.reach * self.tile, self.tile)) for _ in range(self.own)]
        return self._assembled(device.loop(count, add_block, shares))

    def _gather(self, X: Rows, number: Array, width: int, dtype: np.dtype) -> Array:
        """One block of columns: this rank's tiles, then those that they reach.

        Where X is wider than O, O travels and every rank centres all of it, with all weights.
        """
        comm = self.shard.comm
        if dtype == X.O[0].dtype:
            everyone = comm.gather(_block(X, number, width)[0].astype(dtype))
        else:
            everyone = _block(X, number, width, comm.gather)[0].astype(dtype)
        everyone = everyone.reshape(comm.size, self.rows, width)
        padding = ((0, 0), (0, self.own * self.tile - self.rows), (0, 0))
        tiles = jnp.pad(everyone, padding).reshape(self.T, self.tile, width)
        needed = (comm.rank * self.own + np.arange(self.own + self.reach - 1)) % self.T
        return jnp.concatenate([tiles[n] for n in needed])

    def _assemble(self, shares: list[Array]) -> Array:
        comm, tile, T = self.shard.comm, self.tile, self.T
        known = comm.gather(jnp.stack(shares)).reshape(T, self.reach, tile, tile)

        def tile_row(here: Array) -> Array:
            ahead = (jnp.arange(T) - here) % T
            direct, mirrored = known[here, ahead].mT, known[jnp.arange(T), -ahead % T]
            row = jnp.where((ahead < self.reach)[:, None, None], direct, mirrored)
            return row.swapaxes(0, 1).reshape(tile, comm.size, -1)[..., : self.rows]

        side = comm.size * self.rows
        padded = jax.lax.map(tile_row, jnp.arange(T)).reshape(comm.size, -1, side)
        return padded[:, : self.rows].reshape(side, side)


class Metric:
    """The P×P matrix Xᵀ·X, for a full summation with more rows than parameters."""

    def __init__(self, shard: Shard) -> None:
        self.shard = shard
        self._summed = jax.jit(lambda parts: shard.comm.sum(sum(parts[1:], parts[0])))
        self._accumulated = device.compiled(self._accumulate)

    def __call__(self, X: Rows, shift: float = 0) -> Array:
        return self._accumulated(X)

    def _accumulate(self, X: Rows) -> Array:
        mean, height = _for_products(X.mean), 4 * _MIN_WIDTH
        if not device.on_cpu():  # compiling unrolls the loop below
            height = max(height, _GPU_BLOCK_ENTRIES // mean.size)

        def product(O: Any, p: Any) -> Any:
            total = 0.0
            for start in range(0, len(p), height):
                rows = p[start : start + height, None, None] ** 0.5 * (
                    O[start : start + height] - mean
                )
                rows = rows.reshape(-1, mean.shape[-1])
                total += rows.T @ rows
            return total

        weights = _for_products(X.p).reshape(len(X.O), -1)
        return self._summed(self.shard.concurrently(product, map(_for_products, X.O), weights))
