"""The ViT's amplitudes on a GPU, with one Pallas kernel from each attention to the next.

That is the mixing layer, the feed-forward network and the next layer's values. XLA would write
every intermediate result to memory, and multiply without the tensor cores.

Tensor cores take float16. So each factor is split into a high and a low half, and three products
give 22 bits, where float32 has 24. A tile's sides must be powers of two, so features are cut into
pieces, such as 72 into 64 and 16.

JAX 0.11 deprecates this back end of Pallas, so a later JAX will need another.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

from hpcnqs.ansatz.vit.network import NORM_FLOOR, Transformer, attend

_TOKENS, _WARPS = 64, 4  # patches that one block of threads works on
_PIECES = (64, 32, 16)
_WEIGHT_SCALE = 64.0  # keeps the low half of a small weight from underflowing
Halves = tuple[Array, Array]


class Linear(NamedTuple):
    """A dense layer, padded with zeros to whole pieces."""

    high: Any  # [input, output]
    low: Any
    bias: Any


def _pieces(features: int) -> list[Any]:
    found, start, end = [], 0, features + -features % _PIECES[-1]
    while start < end:
        found.append(pl.ds(start, size := next(n for n in _PIECES if start + n <= end)))
        start += size
    return found


def _halves(x: Array) -> Halves:
    high = x.astype(jnp.float16)
    return high, (x - high.astype(x.dtype)).astype(jnp.float16)


def _linear(dense: dict[str, Array], norm: dict[str, Array] | None = None) -> Linear:
    """With the scale and the bias of the LayerNorm before it. All have a first axis of layers."""
    kernel, bias = dense["kernel"], dense["bias"]
    if norm is not None:
        bias += (kernel * norm["bias"][:, None]).sum(axis=2)
        kernel *= norm["scale"][:, None]
    outputs, inputs = ((0, -n % _PIECES[-1]) for n in kernel.shape[1:])
    padded = jnp.pad(_WEIGHT_SCALE * kernel.mT, ((0, 0), inputs, outputs))
    # XLA would drop a cast to float16 and back, and with it the low half.
    high = jax.lax.reduce_precision(padded, exponent_bits=5, mantissa_bits=10)
    halves = high.astype(jnp.float16), (padded - high).astype(jnp.float16)
    return Linear(*halves, jnp.pad(bias, ((0, 0), outputs)))


# Inside the kernel, an activation is a list of pieces of [token, feature].


def _product(x: Halves, layer: Linear, rows: Any, columns: Any, total: Array) -> Array:
    (x_high, x_low), high, low = x, layer.high[rows, columns], layer.low[rows, columns]
    for a, b in (x_low, high), (x_high, low), (x_high, high):
        total += jnp.dot(a, b, precision="default", preferred_element_type=jnp.float32)
    return total


def _finished(total: Array, layer: Linear, piece: Any) -> Array:
    return total * (1 / _WEIGHT_SCALE) + layer.bias[piece][None]


def _features(piece: Any) -> Array:
    return piece.start + jnp.arange(piece.size, dtype=jnp.int32)[None]


def _normalised(x: list[Array], d: int) -> list[Halves]:
    mean = sum(part.sum(axis=1, keepdims=True) for part in x) * (1 / d)
    x = [
        jnp.where(_features(piece) < d, part - mean, jnp.float32(0))
        for part, piece in zip(x, _pieces(d), strict=True)
    ]
    variance = sum((part * part).sum(axis=1, keepdims=True) for part in x) * (1 / d)
    scale = jax.lax.rsqrt(variance + NORM_FLOOR)
    return [_halves(part * scale) for part in x]


def _kernel(x_in: Any, mixed_in: Any, layers: Any, x_out: Any, values_out: Any) -> None:
    (mix, widen, narrow, value), d = layers, x_in.shape[0]
    pieces = _pieces(d)
    tokens = pl.program_id(0) * _TOKENS + jnp.arange(_TOKENS, dtype=jnp.int32)[:, None]

    def load(ref: Any, piece: Any) -> Array:
        return triton.load(ref.at[_features(piece), tokens], mask=_features(piece) < d, other=0.0)

    def store(ref: Any, piece: Any, part: Array) -> None:
        triton.store(ref.at[_features(piece), tokens], part, mask=_features(piece) < d)

    def dense(layer: Linear, x: list[Halves], piece: Any) -> Array:
        total = jnp.zeros((_TOKENS, piece.size), jnp.float32)
        for part, rows in zip(x, pieces, strict=True):
            total = _product(part, layer, rows, piece, total)
        return _finished(total, layer, piece)

    mixed = [_halves(load(mixed_in, piece)) for piece in pieces]
    x = [load(x_in, piece) + dense(mix, mixed, piece) for piece in pieces]

    inputs, totals = _normalised(x, d), [jnp.zeros_like(part) for part in x]
    for rows in _pieces(2 * d):  # the wide layer is never whole, to spare registers
        before = dense(widen, inputs, rows)
        wide = _halves(jnp.where(before < 0, jnp.float32(0), before))  # `maximum` would hide a NaN
        totals = [_product(wide, narrow, rows, *each) for each in zip(pieces, totals, strict=True)]
    x = [
        part + _finished(total, narrow, piece)
        for part, total, piece in zip(x, totals, pieces, strict=True)
    ]

    inputs = _normalised(x, d)
    for part, piece in zip(x, pieces, strict=True):
        store(x_out, piece, part)
        store(values_out, piece, dense(value, inputs, piece))


def _between_attentions(x: Array, mixed: Array, layers: Any) -> tuple[Array, Array]:
    """x and the next layer's values, all as [feature, patch, batch]."""
    flat = jax.ShapeDtypeStruct((len(x), math.prod(x.shape[1:])), x.dtype)
    after, values = pl.pallas_call(
        _kernel,
        out_shape=(flat, flat),
        grid=flat.shape[1] // _TOKENS,
        input_output_aliases={0: 0},
        compiler_params=triton.CompilerParams(num_warps=_WARPS, num_stages=1),
        interpret=jax.default_backend() == "cpu",  # for the tests
        name="encoder",
    )(x.reshape(flat.shape), mixed.reshape(flat.shape), layers)
    return after.reshape(x.shape), values.reshape(x.shape)


def log_amplitudes(module: Transformer, parameters: Any, spins: Array) -> Array:
    """What the module gives for spins [batch, N]."""
    batch, bound = len(spins), module.bind({"params": parameters})
    spins = jnp.pad(spins, ((0, -batch % _TOKENS), (0, 0)), mode="edge")
    each = [parameters[f"layer_{n}"] for n in range(module.layers)]
    now = jax.tree.map(lambda *leaves: jnp.stack(leaves), *each)
    after = jax.tree.map(lambda x: jnp.roll(x, -1, axis=0), now)  # the last values go unused
    dense = (
        _linear(now["mix"]),
        _linear(now["widen"], now["feed_forward_norm"]),
        _linear(now["narrow"]),
        _linear(after["value"], after["attention_norm"]),
    )

    def encoder(carry: tuple[Array, Array], weights: Any) -> tuple[tuple[Array, Array], None]:
        (x, values), (alpha, layers) = carry, weights
        return _between_attentions(x, attend(alpha, values, module.window), layers), None

    x = bound.embed(module.patches(spins).astype(jnp.float32))
    (x, _), _ = jax.lax.scan(encoder, (x, bound.layer[0].values(x)), (now["alpha"], dense))
    return bound.read_out(x, spins)[:batch]
