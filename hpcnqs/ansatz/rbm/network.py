"""The real RBM in Flax."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from hpcnqs.vmc.amplitude import Amplitude

_START = 0.2  # |w| of a unit


class CoshProduct(Amplitude):
    """Π cosh(w·σ + b) over `dim` units. As a product, it holds an ordered state of any size."""

    sites: int
    dim: int
    bias: bool  # without one, ψ is even under a flip of all spins
    spin_product: int | None = None  # Πσ where that is conserved; elsewhere ψ is 0
    dtype: Any = jnp.float64

    def setup(self) -> None:
        start = nn.initializers.normal(_START / self.sites**0.5)
        self.kernel = self.param("kernel", start, (self.sites, self.dim), float)
        if self.bias:
            self.offset = self.param("bias", nn.initializers.normal(_START), (self.dim,), float)
        self.readout = self.param("readout", nn.initializers.ones, (1,), float)

    def _arguments(self, spins: Array) -> Array:
        x = spins.astype(self.dtype) @ self.kernel.astype(self.dtype)
        return x + self.offset.astype(x.dtype) if self.bias else x

    def _allowed(self, spins: Array) -> Array | bool:
        return self.spin_product is None or spins.prod(axis=-1) == self.spin_product

    def features(self, spins: Array) -> Array:
        product = jnp.exp(_log_cosh(self._arguments(spins)).sum(axis=-1))
        return jnp.where(self._allowed(spins), product, 0)[None]

    def __call__(self, spins: Array) -> Array:
        """Without the detour through ψ itself, which overflows on a large lattice."""
        log_psi = _log_cosh(self._arguments(spins)).sum(axis=-1)
        return jnp.where(self._allowed(spins), log_psi, -jnp.inf)


def _log_cosh(x: Array) -> Array:
    return jnp.logaddexp(x, -x) - jnp.log(2)
