"""The pairing state's shortcuts as a back end. `network` stays the definition."""

import functools
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.ansatz.pairing import cell as cells
from hpcnqs.ansatz.pairing import cpu_terms
from hpcnqs.ansatz.pairing.expansion import PairingExpansion
from hpcnqs.ansatz.pairing.network import Determinants
from hpcnqs.ansatz.pairing.terms import Terms
from hpcnqs.ansatz.pairing.walk import PairingWalk
from hpcnqs.parallel import device
from hpcnqs.vmc import kernels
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
        has_swaps = self.pairs.ups < self.pairs.sites
        self._has_kernel = device.on_cpu() and self.dtype == np.float32 and has_swaps
        check = functools.partial(cpu_terms.check, self.pairs.sites, self.pairs.sz)
        if self._has_kernel and (cause := kernels.fault(check)):
            self._has_kernel = False
            self.note = (
                f"the determinants run in XLA, which is slower, since their kernel failed: {cause}"
            )
        self._chunk = at_once(64 * self.pairs.sites)  # configurations for the factor
        self._names = sorted(variables["params"].keys() - {"factor"})

    def walk(self) -> PairingWalk:
        return PairingWalk(self)

    def expansion(self, projection: Projection, power: float) -> PairingExpansion:
        return PairingExpansion(self, projection, power)

    def terms(self, sources: np.ndarray, is_flipped: np.ndarray) -> Terms:
        is_worth_it = len(sources) * self.pairs.determinants >= cpu_terms.LEAST_LANES
        kind = cpu_terms.KernelTerms if self._has_kernel and is_worth_it else Terms
        return kind(self.pairs, sources, is_flipped)

    def matrices(self, prepared: PreparedParameters) -> Array:
        named = zip(self._names, prepared.leaves[-len(self._names) :], strict=True)
        return self.pairs.matrices({name: real + 1j * imag for name, (real, imag) in named})

    def pulled_back(self, of_f: Array) -> Array:
        """Re Σ of_f ∂f/∂θ, from [..., determinant, N, N + 2S] to [..., parameter].

        JAX's own derivative would add in no fixed order on a GPU.
        """
        N, batch = self.pairs.sites, of_f.shape[:-3]
        flat = of_f[..., :N].reshape(*of_f.shape[:-2], N * N)
        pairs = jnp.take(flat, cells.members(self.pairs.numbers), axis=-1, fill_value=0).sum(-1)
        leaves = {"pairs": pairs, "orbitals": of_f[..., N:]}
        parts = [x for name in self._names for x in (leaves[name].real, -leaves[name].imag)]
        return jnp.concatenate([x.reshape(*batch, -1) for x in parts], axis=-1)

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
