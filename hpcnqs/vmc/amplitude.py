"""A network whose output is the real amplitude itself, with its signs and zeros."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


class Amplitude(nn.Module):
    """ψ = readout · features(σ). A subclass sets up `readout` and defines `features`."""

    def amplitude(self: Any, spins: Array) -> Array:
        features = self.features(spins)
        return self.readout.astype(features.dtype) @ features

    def __call__(self, spins: Array) -> Array:
        """log ψ, as the sampled step takes it. At a zero it is −∞ and has no gradient."""
        psi = self.amplitude(spins.reshape(-1, spins.shape[-1])).reshape(spins.shape[:-1])
        modulus = jnp.where(psi == 0, -jnp.inf, jnp.log(abs(jnp.where(psi == 0, 1, psi))))
        return jax.lax.complex(modulus.astype(float), jnp.where(psi < 0, jnp.pi, 0.0))
