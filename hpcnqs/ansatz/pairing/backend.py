"""The pairing state's shortcuts as a back end. `network` stays the definition."""

import functools
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from hpcnqs.ansatz.pairing.expansion import PairingExpansion
from hpcnqs.ansatz.pairing.network import Determinants
from hpcnqs.ansatz.pairing.walk import PairingWalk
from hpcnqs.vmc.network import FlaxBackend, PreparedParameters, in_chunks
from hpcnqs.vmc.projection import Projection
from hpcnqs.vmc.shortcuts import at_once


class PairingBackend(FlaxBackend):
    """θ begins with the factor's parameters, if there is one."""

    is_real = True

    def __init__(
        self,
        module: Determinants,
        variables: Mapping[str, Any],
        dtype: Any,
        factor: FlaxBackend | None = None,
        factor_period: tuple[int, int] = (1, 1),
    ) -> None:
        super().__init__(module, variables, dtype)
        self.pairs, self.factor, self.factor_period = module.pairs, factor, factor_period
        self.note = factor.note if factor else None
        self._chunk = at_once(64 * self.pairs.sites)  # configurations for the factor
        self._names = sorted(variables["params"].keys() - {"factor"})

    def walk(self) -> PairingWalk:
        return PairingWalk(self)

    def expansion(self, projection: Projection, power: float) -> PairingExpansion:
        return PairingExpansion(self, projection, power)

    def pair_leaves(self, prepared: PreparedParameters) -> list[Array]:
        return prepared.leaves[-len(self._names) :]

    def matrices_of(self, leaves: list[Array]) -> Array:
        named = zip(self._names, leaves, strict=True)
        return self.pairs.matrices({name: real + 1j * imag for name, (real, imag) in named})

    def matrices(self, prepared: PreparedParameters) -> Array:
        return self.matrices_of(self.pair_leaves(prepared))

    def _of_the_factor(self, prepared: PreparedParameters) -> PreparedParameters:
        assert self.factor is not None
        theta = prepared.theta[: self.factor.layout.size]
        return PreparedParameters(theta, prepared.leaves[: -len(self._names)], None)

    def log_factor(self, prepared: PreparedParameters, spins: Array) -> Array:
        """log V of [..., N]."""
        if self.factor is None:
            return jnp.zeros(spins.shape[:-1])
        flat = spins.reshape(-1, spins.shape[-1])
        values = self.factor.log_amplitudes(self._of_the_factor(prepared), flat, self._chunk)
        return values.reshape(spins.shape[:-1])

    def factor_rows(self, prepared: PreparedParameters, images: Array, cotangents: Array) -> Array:
        assert self.factor is not None
        rows = functools.partial(self.factor.rows, self._of_the_factor(prepared))
        chunk = self.factor.samples_at_once(images.shape[1], self._chunk)
        return in_chunks(lambda part: rows(*part), (images, cotangents), chunk)
