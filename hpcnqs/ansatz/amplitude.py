"""Networks whose output is the real amplitude itself, with its signs and zeros."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

_SMALL = 0.2  # |w| at the start, where no activation saturates
ACTIVATIONS = {
    "cosh": jnp.cosh,
    "sinh": jnp.sinh,
    "tanh": jnp.tanh,
    "sigmoid": nn.sigmoid,
    "relu": nn.relu,
}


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


class SingleLayer(Amplitude):
    """Σ v f(w·σ + b) over `dim` units. One unit is the network of Sec. IX."""

    sites: int
    dim: int
    activation: str
    bias: bool
    direction: tuple[float, ...] | None = None  # in which w is to start
    start: float = 5.0  # b/|w| at the start
    dtype: Any = jnp.float64

    def setup(self) -> None:
        def kernel(key: Array) -> Array:
            random = jax.random.normal(key, (self.dim, self.sites)) / self.sites**0.5
            # Only further units get noise: with it, ReLU would cut off equal states unequally.
            units = jnp.array(self.direction) + random.at[0].set(0) if self.direction else random
            return _SMALL * units

        self.kernel = self.param("kernel", kernel)
        if self.bias:
            offset = nn.initializers.constant(_SMALL * self.start)
            self.offset = self.param("bias", offset, (self.dim, 1), float)
        self.readout = self.param("readout", nn.initializers.ones, (self.dim,), float)

    def features(self, spins: Array) -> Array:
        x = self.kernel.astype(self.dtype) @ spins.T.astype(self.dtype)
        return ACTIVATIONS[self.activation](x + self.offset.astype(x.dtype) if self.bias else x)
