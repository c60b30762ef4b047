"""The energy of a real amplitude and its gradient, summed over a whole space.

Nothing divides by ψ, so zeros and changes of sign need no care. ψ is linear in the read-out, whose
best value is an eigenvector; the energy is then a function of the other parameters alone.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from hpcnqs.ansatz.projection import Wave, restricted
from hpcnqs.vmc.shard import Shard

_INDEPENDENT = 1e6  # round-offs by which a combination of features must exceed its cancellation


class Summed(NamedTuple):
    theta: np.ndarray  # with the best read-out
    energy: float  # infinite where the features are 0 or not finite
    variance: float
    psi: np.ndarray  # normalised
    residual: np.ndarray  # (H − E)ψ


def best_readout(features: np.ndarray, H: Any) -> np.ndarray | None:
    """Of features [state, k]. Their overlap matrix would square the condition number."""
    eps, features = np.finfo(features.dtype).eps, features.astype(float)
    scale = abs(features).max(axis=0)
    if not (np.isfinite(scale).all() and scale.any()):
        return None
    used = scale > 0
    scaled = features[:, used] / scale[used]
    _, values, axes = np.linalg.svd(np.linalg.qr(scaled, mode="r"), full_matrices=False)
    kept = values > min(_INDEPENDENT * eps, 1e-4) * values[0]
    basis = scaled @ (whitening := axes[kept].T / values[kept])
    lowest = scipy.linalg.eigh(basis.T @ (H @ basis), basis.T @ basis)[1][:, 0]
    readout = np.zeros(len(scale))
    readout[used] = whitening @ lowest / scale[used]
    return readout


class Summation:
    """Each rank evaluates its share of the states. Rank 0 alone needs the matrix H."""

    def __init__(self, wave: Wave, states: np.ndarray, H: Any, shard: Shard) -> None:
        self.network, self.H, self.shard = wave.network, H, shard
        self._states = shard.mine(states)
        prior = 1 - 2 * (((states > 0) & wave.network.prior_sites).sum(axis=1) % 2)
        self._signs = np.asarray(restricted(wave.products, states, prior, 0))
        self._features, self._pulled = jax.jit(self._features_of), jax.jit(self._pull_back)

    def _chunks(self, x: Array) -> Array:
        count = -(-len(x) // self.network.chunk)
        size = -(-len(x) // count)
        padding = [(0, count * size - len(x))] + [(0, 0)] * (x.ndim - 1)
        return jnp.pad(x, padding).reshape(count, size, *x.shape[1:])

    def _features_of(self, theta: Array, spins: Array) -> Array:
        found = jax.lax.map(
            lambda part: self.network.method(theta, part, "features").T, self._chunks(spins)
        )
        return found.reshape(-1, found.shape[-1])[: len(spins)]

    def _pull_back(self, theta: Array, spins: Array, cotangent: Array) -> Array:
        def add(total: Array, part: tuple[Array, Array]) -> tuple[Array, None]:
            overlap = jax.grad(lambda t: self.network.method(t, part[0], "amplitude") @ part[1])
            return total + overlap(theta), None

        return jax.lax.scan(add, 0 * theta, (self._chunks(spins), self._chunks(cotangent)))[0]

    def __call__(self, theta: np.ndarray) -> Summed:
        features = self.shard.everyone(self.shard.map(self._features, theta, self._states))
        return self.shard.comm.on_root(lambda: self._solved(theta, features))

    def _solved(self, theta: np.ndarray, features: np.ndarray) -> Summed:
        features = features * self._signs[:, None].astype(features.dtype)
        if (readout := best_readout(features, self.H)) is None:
            return Summed(theta, np.inf, np.nan, np.zeros(0), np.zeros(0))
        psi = features @ readout
        readout, psi = readout / (norm := np.linalg.norm(psi)), psi / norm
        energy = float(psi @ (H_psi := self.H @ psi))
        residual = H_psi - energy * psi
        theta = self.network.flatten(self.network.unflatten(theta) | {"readout": readout})
        return Summed(theta, energy, float(residual @ residual), psi, residual)

    def gradient(self, at: Summed) -> np.ndarray:
        """Of the energy, with the read-out kept at its best. The same bits on every rank."""
        shard = self.shard
        cotangent = shard.mine(2 * self._signs * at.residual) * shard.valid
        parts = shard.by_part(self._pulled, at.theta, self._states, cotangent)
        tree = self.network.unflatten(np.sum(shard.comm.collect(np.sum(parts, axis=0)), axis=0))
        return self.network.flatten(tree | {"readout": 0 * tree["readout"]})
