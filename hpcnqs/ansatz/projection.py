"""Eq. 13 with characters: ψ(σ) = Σ_g χ(g)* Ψ(gσ), or the real part of that."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.ansatz.labels import as_spins
from hpcnqs.ansatz.network import Bound, Network, log_prior
from hpcnqs.symmetry import Group, Turn

Products = tuple[tuple[tuple[int, ...], int], ...]  # sets of spins, each with its required product


def restricted(products: Products, spins: Any, values: Any, otherwise: float) -> Any:
    """Project on the eigenvalues of diagonal symmetries."""
    for members, product in products:
        values = jnp.where(spins[..., list(members)].prod(axis=-1) == product, values, otherwise)
    return values


def log_modulus(log_Psi: Array, conjugation: Turn | None) -> Array:
    """What the chains follow. Under conjugation, training leaves the imaginary part of Ψ free."""
    if conjugation is None:
        return log_Psi.real
    return log_Psi.real + jnp.log(abs(jnp.cos(log_Psi.imag + np.pi * float(conjugation))))


class Projected(NamedTuple):
    log_psi: Array
    log_weight: Array  # of |ψ|² / Σ_g |Ψ(gσ)|^power, for samples of |Ψ|^power
    shares: Array  # χ(g)* Ψ(gσ) / ψ(σ): ∂ log ψ is Σ_g shares · ∂ log Ψ(gσ), or its real part


class Projection:
    def __init__(self, group: Group, dtype: Any) -> None:
        self.sources, self.signs, self.characters = group.arrays()
        self.terms, self.conjugation = len(self.sources), group.conjugation
        self.rows = 2 if self.conjugation is None else 1  # of the Jacobian, for a sample
        self._factors = self.characters.conj() * np.exp(1j * np.pi * float(group.conjugation or 0))
        self._round_off = (10 * np.finfo(dtype).eps) ** 2

    def images(self, spins: Array) -> Array:
        """[..., N] to [..., terms, N]."""
        if self.terms == 1:  # the identity, also for spins on links
            return spins[..., None, :]
        return spins[..., self.sources] * self.signs[:, None]

    def combine(self, log_images: Array, power: float = 2) -> Projected:
        top = jax.lax.stop_gradient(log_images.real.max(axis=-1, keepdims=True))
        top = jnp.where(top == -jnp.inf, 0, top)
        summands = self._factors * jnp.exp(log_images - top)
        psi, norm = summands.sum(axis=-1), (abs(summands) ** 2).sum(axis=-1)
        psi = psi if self.conjugation is None else psi.real + 0j
        # Terms that cancel to round-off mark a zero of ψ, where no ratio has a meaning.
        zero = abs(psi) ** 2 <= self._round_off * norm
        psi = jnp.where(zero, 1, psi)
        log_psi = jnp.log(psi) + top[..., 0]
        sampled = jax.nn.logsumexp(power * log_modulus(log_images, self.conjugation), axis=-1)
        return Projected(
            jnp.where(zero, -jnp.inf, log_psi),
            jnp.where(zero, -jnp.inf, 2 * log_psi.real - sampled),
            jnp.where(zero[..., None], 0, summands / psi[..., None]),
        )


class Wave:
    """The physical state: a network and its projection."""

    def __init__(
        self, network: Network, group: Group, power: float = 2, products: Products = ()
    ) -> None:
        self.network, self.group, self.power, self.products = network, group, power, products
        self.projection = Projection(group, network.dtype)
        # Configurations whose images fill one chunk. A table has no cache to outgrow.
        self.chunk = max(1, network.chunk // self.projection.terms)
        if network.states is not None:
            self.chunk = max(self.chunk, 256)

    def __call__(self, bound: Bound, spins: Array) -> Projected:
        images = self.projection.images(spins)
        log_images = self.network.log_amplitudes(bound, images)
        log_images = restricted(self.products, images, log_images, -jnp.inf)
        return self.projection.combine(log_images, self.power)


class Unrotated(Wave):
    """A wave of a Hamiltonian with a sign rule, in the basis of the physical spins."""

    def __init__(self, wave: Wave, sign_rule: np.ndarray) -> None:
        super().__init__(wave.network, wave.group, wave.power, wave.products)
        self.sign_rule = sign_rule

    def __call__(self, bound: Bound, spins: Array) -> Projected:
        found = super().__call__(bound, spins)
        return found._replace(log_psi=found.log_psi + log_prior(self.sign_rule, spins))


class PhysicalState(nn.Module):
    """A `Wave` as one Flax module, for NetKet. Its parameters are those of `network`."""

    network: nn.Module
    prior_sites: tuple[bool, ...]
    group: Group
    dtype: Any
    sz: int | None
    products: Products
    hilbert: Any = None  # the NetKet space whose labels it takes, if not spins ±1

    @nn.compact
    def __call__(self, labels: Array) -> Array:
        projection = Projection(self.group, self.dtype)
        spins = jnp.asarray(labels) if self.hilbert is None else as_spins(self.hilbert, labels)
        images = projection.images(spins)
        flat = images.reshape(-1, images.shape[-1]).astype(self.dtype)
        log_images = self.network(flat) + log_prior(np.array(self.prior_sites), flat)
        log_psi = projection.combine(log_images.reshape(images.shape[:-1])).log_psi
        if self.sz is None:
            return restricted(self.products, spins, log_psi, -jnp.inf)
        return jnp.where(spins.sum(axis=-1) == 2 * self.sz, log_psi, -jnp.inf)
