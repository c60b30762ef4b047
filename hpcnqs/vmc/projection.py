"""Eq. 13 with characters: ψ(σ) = Σ_g χ(g)* Ψ(gσ), or the real part of that."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.lattices.symmetry import Group, Turn
from hpcnqs.spins.sector import Products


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
    """On the characters of a group, and on the eigenvalues of some products of spins."""

    def __init__(
        self, group: Group, dtype: Any, products: Products = (), is_real: bool = False
    ) -> None:
        """`is_real` tells that Ψ is."""
        self.group, self.products = group, products
        self.sources, self.signs, self.characters = group.arrays()
        self.terms, self.conjugation = len(self.sources), group.conjugation
        self.rows = group.jacobian_rows(is_real)
        self.factors = self.characters.conj() * np.exp(1j * np.pi * float(group.conjugation or 0))
        self._round_off = (10 * np.finfo(dtype).eps) ** 2

    @property
    def shape(self) -> tuple[Any, ...]:
        """All that a compiled program depends on, if it is given the factors."""
        return *self.group.terms, self.group.period, self.rows, self.conjugation, self.products

    def under(self, factors: Any) -> "Projection":
        """With those of other characters, if any are given."""
        if factors is None:
            return self
        other = copy.copy(self)
        other.factors = factors
        return other

    def __call__(
        self, log_network: Callable[[Array], Array], spins: Array, power: float = 2
    ) -> Projected:
        return self.combine(self.log_images(log_network, spins), power)

    def log_images(self, log_network: Callable[[Array], Array], spins: Array) -> Array:
        images = self.images(spins)
        found = log_network(images)
        return jnp.where(self.allows(images), found, -jnp.inf) if self.products else found

    def log_density(self, log_images: Array, power: float) -> Array:
        """That of the samples, summed over the images."""
        return jax.nn.logsumexp(power * log_modulus(log_images, self.conjugation), axis=-1)

    def images(self, spins: Array) -> Array:
        """[..., N] to [..., terms, N]."""
        if self.terms == 1:
            return spins[..., None, :]
        return spins[..., self.sources] * self.signs[:, None]

    def allows(self, spins: Any) -> Any:
        allowed = np.ones(spins.shape[:-1], bool)
        for members, product in self.products:
            allowed = (spins[..., list(members)].prod(axis=-1) == product) & allowed
        return allowed

    def sum(self, amplitudes: Array) -> Array:
        """ψ from the Ψ of all images, which are on the last axis."""
        psi = (self.factors * amplitudes).sum(axis=-1)
        return psi if self.conjugation is None else psi.real + 0j

    def combine(self, log_images: Array, power: float) -> Projected:
        top = jax.lax.stop_gradient(log_images.real.max(axis=-1, keepdims=True))
        top = jnp.where(top == -jnp.inf, 0, top)
        summands = self.factors * jnp.exp(log_images - top)
        psi, norm = summands.sum(axis=-1), (abs(summands) ** 2).sum(axis=-1)
        psi = psi if self.conjugation is None else psi.real + 0j
        # Terms that cancel to round-off mark a zero of ψ, where no ratio has a meaning.
        zero = abs(psi) ** 2 <= self._round_off * norm
        psi = jnp.where(zero, 1, psi)
        log_psi = jnp.log(psi) + top[..., 0]
        return Projected(
            jnp.where(zero, -jnp.inf, log_psi),
            jnp.where(zero, -jnp.inf, 2 * log_psi.real - self.log_density(log_images, power)),
            jnp.where(zero[..., None], 0, summands / psi[..., None]),
        )
