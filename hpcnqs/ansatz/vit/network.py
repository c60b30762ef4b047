"""The Vision Transformer of Eq. 2-4, with the momentum factor of Eq. 11-12.

Activations are [feature, patch, batch]: a dense layer is then one matrix product, and every
elementwise loop runs along the batch.
"""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.lattices.square import torus
from hpcnqs.vmc.log_cosh import sum_log_cosh

_TRUE_FLOAT32 = jax.lax.Precision.HIGHEST  # TF32 spoils local energies
NORM_FLOOR = 1e-6  # under the variance of a LayerNorm
_XAVIER = nn.initializers.xavier_uniform()


def _column(vector: Array, like: Array) -> Array:
    return vector.reshape(-1, *[1] * (like.ndim - 1)).astype(like.dtype)


class Dense(nn.Module):
    inputs: int
    outputs: int

    def setup(self) -> None:
        self.kernel = self.param("kernel", _XAVIER, (self.outputs, self.inputs), float)
        self.bias = self.param("bias", nn.initializers.zeros, (self.outputs,), float)

    def __call__(self, x: Array) -> Array:
        flat = x.reshape(self.inputs, -1)
        y = jnp.matmul(self.kernel.astype(x.dtype), flat, precision=_TRUE_FLOAT32)
        return (y + _column(self.bias, y)).reshape(self.outputs, *x.shape[1:])


class LayerNorm(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[:1], float)
        bias = self.param("bias", nn.initializers.zeros, x.shape[:1], float)
        x = x - x.mean(axis=0)
        x *= jax.lax.rsqrt((x * x).mean(axis=0) + NORM_FLOOR)
        return x * _column(scale, x) + _column(bias, x)


def attend_to_all(alpha: Array, values: Array) -> Array:
    """Eq. 4. alpha is [feature, side, side], indexed by the offset i − j modulo the side."""
    steps = np.arange(side := alpha.shape[-1])
    # Indexing would do, but its derivative adds in no fixed order on a GPU.
    is_offset = ((steps[:, None] - steps) % side == steps[:, None, None]).astype(alpha.dtype)
    matrix = jnp.einsum("fuv,uac,vbd->fabcd", alpha, is_offset, is_offset, precision=_TRUE_FLOAT32)
    return jnp.matmul(matrix.reshape(-1, side**2, side**2), values, precision=_TRUE_FLOAT32)


def attend_in_window(alpha: Array, values: Array) -> Array:
    """Appendix D, at a cost linear in the patches. Offset 0 is at the centre of alpha."""
    features, patches, batch = values.shape
    side, reach = math.isqrt(patches), (alpha.shape[-1] // 2,) * 2
    square = values.reshape(features, side, side, batch)
    padded = jnp.pad(square, ((0, 0), reach, reach, (0, 0)), mode="wrap")
    mixed = sum(
        alpha[:, -1 - u, -1 - v].reshape(-1, 1, 1, 1) * padded[:, u : u + side, v : v + side]
        for u, v in np.ndindex(*alpha.shape[1:])
    )
    return jnp.reshape(mixed, (features, patches, batch))


def attend(alpha: Array, values: Array, window: int) -> Array:
    """Here alpha has one entry for each head, which the head's features share."""
    alpha = jnp.repeat(alpha.astype(values.dtype), len(values) // len(alpha), axis=0)
    return (attend_in_window if window else attend_to_all)(alpha, values)


class Encoder(nn.Module):
    """Pre-LayerNorm attention and feed-forward network, each with its skip connection."""

    dim: int
    heads: int
    side: int
    window: int

    def setup(self) -> None:
        d, width = self.dim, self.window or self.side
        self.alpha = self.param(
            "alpha",
            lambda key: _XAVIER(key, (self.heads, width**2), float).reshape(-1, width, width),
        )
        self.attention_norm, self.value, self.mix = LayerNorm(), Dense(d, d), Dense(d, d)
        self.feed_forward_norm = LayerNorm()
        self.widen, self.narrow = Dense(d, 2 * d), Dense(2 * d, d)

    def values(self, x: Array) -> Array:
        return self.value(self.attention_norm(x))

    def __call__(self, x: Array, pool: bool = False) -> Array:
        x = x + self.mix(attend(self.alpha, self.values(x), self.window))
        wide = nn.relu(self.widen(self.feed_forward_norm(x)))
        if pool:  # the last dense layer commutes with the mean over patches
            x, wide = x.mean(axis=1, keepdims=True), wide.mean(axis=1, keepdims=True)
        return x + self.narrow(wide)


class Head(nn.Module):
    dim: int

    @nn.compact
    def __call__(self, z: Array) -> Array:
        z = LayerNorm(name="norm")(z)
        real = LayerNorm(name="real_norm")(Dense(self.dim, self.dim, name="real")(z))
        imag = LayerNorm(name="imag_norm")(Dense(self.dim, self.dim, name="imag")(z))
        return sum_log_cosh(real, imag)


class Transformer(nn.Module):
    """Spins ±1 of shape [..., L²] to log Ψ of shape [...]."""

    L: int
    layers: int
    dim: int
    heads: int
    patch: int = 2
    window: int = 0
    momentum: tuple[int, int] = (0, 0)
    momentum_factor: str = "log"
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.embed = Dense(self.patch**2, self.dim)
        side = self.L // self.patch
        self.layer = [Encoder(self.dim, self.heads, side, self.window) for _ in range(self.layers)]
        self.head = Head(self.dim)

    @nn.nowrap
    def patches(self, spins: Any) -> Any:
        side, b = self.L // self.patch, self.patch
        blocks = spins.reshape(-1, side, b, side, b).transpose(2, 4, 1, 3, 0)
        return blocks.reshape(b * b, side * side, -1)

    def _encode(self, spins: Array, pool: bool) -> Array:
        """The output vectors y, or their mean if pooled."""
        y = self.embed(self.patches(spins).astype(self.dtype))
        for layer in self.layer:
            y = layer(y, pool and layer is self.layer[-1])
        return y

    @nn.nowrap
    def _z(self, outputs: Array) -> Array:
        """Σ y of Eq. 2."""
        return outputs.mean(axis=1) * (self.L // self.patch) ** 2

    def hidden(self, spins: Array) -> Array:
        """z, as [batch, dim]."""
        return self._z(self._encode(spins, pool=True)).T

    @nn.nowrap
    def turns(self) -> np.ndarray:
        """K·R/2π of each patch."""
        x, y = torus(self.L // self.patch).cells()
        return self.patch * (self.momentum[0] * x + self.momentum[1] * y) % self.L / self.L

    @nn.nowrap
    def phases(self) -> np.ndarray:
        """The real and the imaginary part of e^(iK·R)."""
        angle = 2 * np.pi * self.turns()
        return np.round([np.cos(angle), np.sin(angle)], 15).astype(self.dtype)

    def __call__(self, spins: Array) -> Array:
        return self.read_out(self._encode(spins, pool=not self.turns().any()), spins)

    def read_out(self, outputs: Array, spins: Array) -> Array:
        log_psi = self.head(self._z(outputs))
        if self.turns().any():  # at K = 0 the factor would only add a spurious sign
            F = jax.lax.complex(*(self.phases()[..., None] * outputs[0]).sum(axis=1))
            log_psi += self.log_momentum_factor(F, spins)
        return log_psi.reshape(spins.shape[:-1])

    @nn.nowrap
    def log_momentum_factor(self, F: Array, spins: Array) -> Array:
        # On a periodic configuration F is round-off, and ψ must be exactly 0.
        vanishes = (F == 0) | _is_periodic(self.patches(spins), self.turns())
        log_F = jnp.log(jnp.where(vanishes, 1, F))
        factor = log_F if self.momentum_factor == "log" else 1j * log_F.imag
        return jnp.where(vanishes, -jnp.inf, factor)


def _is_periodic(patches: Array, turns: np.ndarray) -> Array:
    """Whether a translation with e^{iK·R} ≠ 1 leaves a configuration unchanged.

    Such a translation has a power of prime-power order that does the same, and generators of one
    cyclic group are equivalent, so one from each such group is enough.
    """
    side = math.isqrt(len(turns))
    moved, seen, shifts = torus(side).displaced(), set(), []
    for shift in np.flatnonzero(turns):
        cycle = [shift]
        while cycle[-1]:
            cycle.append(moved[cycle[-1], shift])
        prime = next(p for p in range(2, side + 1) if len(cycle) % p == 0)
        if prime ** len(cycle) % len(cycle) == 0 and frozenset(cycle) not in seen:
            seen.add(frozenset(cycle))
            shifts.append(shift)
    bits = (1 << np.arange(len(patches), dtype=np.int64))[:, None, None]
    codes = jnp.where(patches > 0, bits, 0).sum(axis=0)
    return (codes[moved[shifts]] == codes).all(axis=1).any(axis=0)
