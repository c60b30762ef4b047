"""The single layer in Flax."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from hpcnqs.vmc.amplitude import Amplitude

_SMALL = 0.2  # |w| at the start, where no activation saturates
ACTIVATIONS = {
    "cosh": jnp.cosh,
    "sinh": jnp.sinh,
    "tanh": jnp.tanh,
    "sigmoid": nn.sigmoid,
    "relu": nn.relu,
}


class Units(Amplitude):
    """Σ v f(w·σ + b) over `dim` units."""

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
