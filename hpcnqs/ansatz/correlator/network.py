"""The correlator transformer (Eq. 48-53). Its k-th feature is a polynomial of degree k.

It has no softmax, normalisation, skip connection or inner bias: each would break the degree or
the parity. Activations have the batch last.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.vmc.amplitude import Amplitude

_NOISE = 0.1  # on weights that start from a direction, relative to a random start


def sinusoid(patches: int, dim: int) -> np.ndarray:
    """Eq. 49."""
    m = np.arange(dim)
    angle = np.arange(patches)[:, None] / 10000 ** (2 * (m // 2) / dim)
    return np.where(m % 2, np.cos(angle), np.sin(angle))


def read_orders(order: int, parity: str) -> np.ndarray:
    """Which of the orders from 0 up reach the output."""
    k = np.arange(order + 1)
    odd = k % 2 == 1
    return {"all": k >= 0, "even": ~odd, "odd": odd, "constant-plus-odd": odd | (k == 0)}[parity]


def _rows_times_rows(a: Array, b: Array) -> Array:
    """a·bᵀ for each sample. The matrices are too small for a batched product."""
    return sum(
        (a[:, None, m] * b[None, :, m] for m in range(1, a.shape[1])), a[:, None, 0] * b[None, :, 0]
    )


class CorrelatorTransformer(Amplitude):
    L: int
    spins_a_site: int
    order: int
    dim: int
    patch: int
    parity: str = "all"
    direction: tuple[float, ...] | None = None  # u, where f_k is to start near (u·σ)ᵏ
    dtype: Any = jnp.float64

    def setup(self) -> None:
        d, patches = self.dim, (self.L // self.patch) ** 2
        inputs, pE = self.patch**2 * self.spins_a_site, sinusoid(patches, d)
        self.encoding = self.param("encoding", lambda _: jnp.asarray(pE))

        def weights(name: str, centre: Any, spread: float, shape: tuple[int, ...]) -> Array:
            if self.direction is None:
                return self.param(name, nn.initializers.normal(spread), shape, float)
            return self.param(
                name, lambda key: centre + _NOISE * spread * jax.random.normal(key, shape)
            )

        # With all entries of W_Q, W_K and V equal, each layer multiplies by the mean of X¹.
        fitted, shape = np.linalg.pinv(pE, rcond=0.05), (self.order - 1, d, d)
        u = self._patches(np.array([self.direction or np.zeros(patches * inputs)]))[..., 0]
        self.embedding = weights(
            "embedding", (fitted @ u).T, (patches * inputs) ** -0.5, (inputs, d)
        )
        self.query = weights("query", d**-0.5, d**-0.5, shape)
        self.key = weights("key", d**-0.5, d**-0.5, shape)
        self.value = weights("value", fitted.sum(axis=1)[:, None] / (2 * d**0.5), d**-0.5, shape)
        start = np.where(np.arange(self.order + 1) == (self.parity == "odd"), 1, 0.02)
        self.readout = self.param("readout", lambda _: jnp.asarray(start))

    def _patches(self, spins: Any) -> Any:
        """[patch, spin within it, batch]."""
        side, b = self.L // self.patch, self.patch
        blocks = spins.reshape(-1, side, b, side, b * self.spins_a_site).transpose(1, 3, 2, 4, 0)
        return blocks.reshape(side * side, -1, len(spins))

    def layers(self, spins: Array) -> Array:
        """f_k, the mean of Xᵏ, for k from 1 up, as [k, batch]."""
        patches, d = self._patches(spins).astype(self.dtype), self.dim
        W, pE = self.embedding.astype(self.dtype), self.encoding.astype(self.dtype)
        X1 = sum(W[p, :, None] * patches[:, None, p] for p in range(len(W))) * pE[..., None]
        # Xᵏ⁺¹ = X¹ M (Xᵏ)ᵀ V
        M = (self.query @ self.key.transpose(0, 2, 1) / d**0.5).astype(self.dtype)
        V = pE @ self.value.astype(self.dtype)
        total, by_width = X1.sum(axis=0), X1.transpose(1, 0, 2)

        def wide(Xt: Array, layer: tuple[Array, Array]) -> tuple[Array, Array]:
            """Through the patches × patches scores. Carries (Xᵏ)ᵀ."""
            M, V = layer
            scores = (jnp.tensordot(M, Xt, 1)[:, :, None] * by_width[:, None]).sum(axis=0)
            Xt = jnp.tensordot(V.T, scores, 1)
            return Xt, Xt.sum(axis=(0, 1))

        def narrow(G: Array, layer: tuple[Array, Array]) -> tuple[Array, Array]:
            """Xᵏ = X¹Gᵏ, where Gᵏ is only d × d."""
            M, V = layer
            mixed = jnp.tensordot(V.T, X1, 1)
            G = jnp.tensordot(M, _rows_times_rows(G.transpose(1, 0, 2), mixed), 1)
            return G, (total * G.sum(axis=1)).sum(axis=0)

        if d < len(pE):
            identity = jnp.broadcast_to(jnp.eye(d, dtype=self.dtype)[..., None], (d, d, len(spins)))
            higher = jax.lax.scan(narrow, identity, (M, V))[1]
        else:
            higher = jax.lax.scan(wide, by_width, (M, V))[1]
        return jnp.concatenate([total.sum(axis=0)[None], higher]) / pE.size

    def features(self, spins: Array) -> Array:
        constant = jnp.ones((1, len(spins)), self.dtype)
        read = read_orders(self.order, self.parity)[:, None]
        return jnp.where(read, jnp.concatenate([constant, self.layers(spins)]), 0)
