"""The physical state: a network and its projection."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.spins.labels import as_spins
from hpcnqs.spins.signs import log_sign
from hpcnqs.vmc.network import Network, PreparedParameters, in_chunks
from hpcnqs.vmc.projection import Projected, Projection


class WaveFunction:
    def __init__(self, network: Network, projection: Projection, power: float = 2) -> None:
        self.network, self.projection, self.power = network, projection, power
        self.group = projection.group
        # Configurations whose images fill one chunk. A table has no cache to outgrow.
        self.chunk = max(1, network.chunk // projection.terms)
        if network.states is not None:
            self.chunk = max(self.chunk, 256)
        self.expansion = network.backend.expansion(projection, power)

    def __call__(self, prepared: PreparedParameters, spins: Array) -> Projected:
        log_network = functools.partial(self.network.log_amplitudes, prepared)
        return self.projection.under(prepared.factors)(log_network, spins, self.power)

    def with_factors(self, prepared: PreparedParameters) -> PreparedParameters:
        """For the programs of any wave function whose projection has this shape."""
        return prepared._replace(factors=jnp.asarray(self.projection.factors))

    def with_density(self, prepared: PreparedParameters, spins: Array) -> tuple[Array, Array]:
        """log ψ, and the logarithm of the density that the chains follow."""
        projection, power = self.projection.under(prepared.factors), self.power
        log_network = functools.partial(self.network.log_amplitudes, prepared)
        images = projection.log_images(log_network, spins)
        return projection.combine(images, power).log_psi, projection.log_density(images, power)

    def log_psi(self, prepared: PreparedParameters, spins: Array) -> Array:
        if self.expansion is None:
            return self(prepared, spins).log_psi
        return self.expansion.log_psi(prepared, spins)

    def around(self, prepared: PreparedParameters, spins: Array) -> PreparedParameters:
        """With the neighbourhood of these samples as `near`, if the state has an expansion."""
        if self.expansion is None or (prepared.near and prepared.near.spins is spins):
            return prepared
        return prepared._replace(near=self.expansion.around(prepared, spins))

    def by_samples(
        self, function: Callable[..., Any], prepared: PreparedParameters, spins: Array, *more: Array
    ) -> Any:
        """function(prepared, spins, *more), on as many neighbourhoods as there is room for."""
        if self.expansion is None:
            return function(prepared, spins, *more)
        prepared = prepared._replace(expanded=self.expansion.prepare(prepared))

        def on_some(some: tuple[Array, ...]) -> Any:
            return function(self.around(prepared, some[0]), *some)

        return in_chunks(on_some, (spins, *more), self.expansion.samples)


class Unrotated(WaveFunction):
    """The state of a Hamiltonian with a sign rule, in the basis of the physical spins."""

    def __init__(self, rotated: WaveFunction, sign_rule: np.ndarray) -> None:
        super().__init__(rotated.network, rotated.projection, rotated.power)
        self.sign_rule, self.expansion = sign_rule, None

    def __call__(self, prepared: PreparedParameters, spins: Array) -> Projected:
        found = super().__call__(prepared, spins)
        return found._replace(log_psi=found.log_psi + log_sign(self.sign_rule, spins))


def as_module(
    wave_function: WaveFunction, sz: float | None = None, hilbert: Any = None
) -> nn.Module:
    """One Flax module for NetKet, with the network's parameters under "network".

    It is 0 outside `sz`, and takes the labels of `hilbert` in place of spins ±1.
    """
    network = wave_function.network

    class PhysicalState(nn.Module):
        network: nn.Module

        @nn.compact
        def __call__(self, labels: Array) -> Array:
            def log_network(images: Array) -> Array:
                flat = images.reshape(-1, images.shape[-1]).astype(network.dtype)
                log_Psi = self.network(flat) + log_sign(network.prior_mask, flat)
                return log_Psi.reshape(images.shape[:-1])

            spins = jnp.asarray(labels) if hilbert is None else as_spins(hilbert, labels)
            log_psi = wave_function.projection(log_network, spins).log_psi
            if sz is None:
                return log_psi
            return jnp.where(spins.sum(axis=-1) == 2 * sz, log_psi, -jnp.inf)

    return PhysicalState(network.backend.module)
