"""The full sum for a real amplitude, ψ = readout · features(σ).

The best read-out is an eigenvector. The energy is then a function of the other parameters alone.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from hpcnqs.errors import InputError
from hpcnqs.parallel.comm import Comm
from hpcnqs.spins.operators import Operator, Space
from hpcnqs.spins.signs import sign
from hpcnqs.vmc.full_sum import FullSum, StateVector, Summed
from hpcnqs.vmc.wave_function import WaveFunction

_INDEPENDENT = 1e6  # round-offs by which a combination of features must exceed its cancellation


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
    whitening = axes[kept].T / values[kept]
    basis = scaled @ whitening
    lowest = scipy.linalg.eigh(basis.T @ (H @ basis), basis.T @ basis)[1][:, 0]
    readout = np.zeros(len(scale))
    readout[used] = whitening @ lowest / scale[used]
    return readout


class ReadoutSum(FullSum):
    def __init__(
        self, wave_function: WaveFunction, hamiltonian: Operator, space: Space, comm: Comm
    ) -> None:
        super().__init__(wave_function, hamiltonian, space, comm)
        self.network, states = wave_function.network, self.orbits.spins
        allowed = wave_function.projection.allows(states)
        self._signs = sign(self.network.prior_mask, states) * allowed
        self._features, self._pulled = jax.jit(self._features_of), jax.jit(self._pull_back)

    def _block(self, hamiltonian: Operator, space: Space) -> Any:
        H = super()._block(hamiltonian, space)
        if abs(H.data.imag).max(initial=0) > 1e-12 * abs(H).max():
            raise InputError("hamiltonian: is complex, and this network's amplitudes are real")
        return H.real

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

    def _evaluate(self, theta: np.ndarray) -> StateVector:
        features = self.shard.everyone(self.shard.map(self._features, theta, self.spins))
        return self.comm.on_root(lambda: self._with_best_readout(theta, features))

    def _with_best_readout(self, theta: np.ndarray, features: np.ndarray) -> StateVector:
        features = features * self._signs[:, None].astype(features.dtype)
        if (readout := best_readout(features, self.H)) is None:
            return self.vector(theta, np.full(len(features), np.nan))
        psi = features @ readout
        parameters = self.network.unflatten(theta) | {"readout": readout / np.linalg.norm(psi)}
        return self.vector(self.network.flatten(parameters), psi)

    def gradient(self, here: Summed) -> np.ndarray:
        """With the read-out kept at its best. Unlike the rows, it sees the zeros of ψ too."""
        shard = self.shard
        cotangent = shard.mine(2 * self._signs * here.vector.residual) * shard.valid
        mine = np.sum(shard.by_part(self._pulled, here.theta, self.spins, cotangent), axis=0)
        tree = self.network.unflatten(np.sum(self.comm.collect(mine), axis=0))
        return self.network.flatten(tree | {"readout": 0 * tree["readout"]})
