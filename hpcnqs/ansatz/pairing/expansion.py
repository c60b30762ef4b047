"""The projected state around a sample, from the tableaus of all its terms."""

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.ansatz.pairing.network import log_real_sum
from hpcnqs.ansatz.pairing.tableau import small_determinant
from hpcnqs.vmc.network import PreparedParameters, in_chunks
from hpcnqs.vmc.projection import Projection
from hpcnqs.vmc.shortcuts import Expansion, Neighbourhood, at_once

if TYPE_CHECKING:
    from hpcnqs.ansatz.pairing.backend import PairingBackend


class Slopes(NamedTuple):
    of_pairs: Array  # their part of O
    cotangents: Array  # on log V of each distinct image, as [sample, row, image]


def _parity(permutation: np.ndarray) -> int:
    return (-1) ** int(np.triu(permutation[:, None] > permutation).sum())


class PairingExpansion(Expansion):
    def __init__(self, backend: "PairingBackend", projection: Projection, power: float) -> None:
        self.backend, self.projection, self.power = backend, projection, power
        pairs = backend.pairs
        is_flipped = projection.signs < 0
        self.terms = backend.terms(projection.sources, is_flipped)
        self.signs = np.array([_parity(each) for each in projection.sources])
        self.signs *= np.where(is_flipped, (-1) ** pairs.ups, 1)
        # Terms that differ by a translation which V keeps share one evaluation of it.
        along_x, along_y = backend.factor_period
        cosets = [
            (g.matrix, g.shift[0] % along_x, g.shift[1] % along_y, g.flip)
            for g in projection.group.terms
        ]
        distinct = list(dict.fromkeys(cosets))
        self.coset = np.array([distinct.index(each) for each in cosets])
        self.representatives = np.array([cosets.index(each) for each in distinct])
        self.samples = at_once(self.terms.lanes * pairs.sites**2)
        self.sums_swaps = backend.factor is None

    def prepare(self, prepared: PreparedParameters) -> Array:
        return self.terms.prepare(self.backend.matrices(prepared))

    def around(self, prepared: PreparedParameters, spins: Array) -> "PairingNeighbourhood":
        return PairingNeighbourhood(self, prepared, spins)

    def log_psi(self, prepared: PreparedParameters, spins: Array) -> Array:
        f, projection = self.prepare(prepared), self.projection.under(prepared.factors)

        def of_some(spins: Array) -> Array:
            log_dets = self.terms.log_dets(f, self.backend.pairs.ordered(spins)[0])
            log_terms = self.log_terms(spins, log_dets, self.log_factors(prepared, spins))
            return projection.combine(log_real_sum(log_terms), self.power).log_psi

        return in_chunks(of_some, spins, self.samples)

    def log_factors(self, prepared: PreparedParameters, spins: Array) -> Array:
        """log V of each term."""
        return self.backend.log_factor(prepared, self.distinct_images(spins))[:, self.coset]

    def log_terms(self, spins: Array, log_dets: Array, log_factors: Array) -> Array:
        """Of V sgn det, as [sample, term, determinant]."""
        is_negative = self.backend.pairs.ordered(spins)[1][:, None] * self.signs < 0
        log_shared = log_factors + jnp.where(is_negative, 1j * jnp.pi, 0)
        return log_dets.reshape(*log_shared.shape, -1) + log_shared[..., None]

    def rows(self, prepared: PreparedParameters, spins: Array, slopes: "Slopes") -> Array:
        if self.backend.factor is None:
            return slopes.of_pairs
        images = self.distinct_images(spins)
        of_factor = self.backend.factor_rows(prepared, images, slopes.cotangents)
        return jnp.concatenate([of_factor, slopes.of_pairs], axis=2)

    def distinct_images(self, spins: Array) -> Array:
        chosen, projection = self.representatives, self.projection
        return spins[..., projection.sources[chosen]] * projection.signs[chosen, None]


class PairingNeighbourhood(Neighbourhood):
    def __init__(
        self, expansion: PairingExpansion, prepared: PreparedParameters, spins: Array
    ) -> None:
        self.expansion, self.prepared, self.spins = expansion, prepared, spins
        self.backend, self.pairs = expansion.backend, expansion.backend.pairs
        self.projection = expansion.projection.under(prepared.factors)
        self.terms, self.order = expansion.terms, self.pairs.ordered(spins)[0]
        self.slots = jnp.argsort(self.order).astype(jnp.int32) % self.pairs.ups
        f = expansion.prepare(prepared) if prepared.expanded is None else prepared.expanded
        self.tableaus = self.terms.tableaus(f, self.order)
        self.log_factors = expansion.log_factors(prepared, spins)
        log_terms = expansion.log_terms(spins, self.tableaus.log_det, self.log_factors)
        self.projected = self.projection.combine(log_real_sum(log_terms), expansion.power)
        # ψ(σ')/ψ(σ) = Σ over terms of χ* Re Σ_k weights × ratios, over `psi`.
        top = log_terms.real.max(axis=(1, 2))
        dtype = jnp.promote_types(self.backend.dtype, jnp.complex64)
        self.weights = jnp.exp(log_terms - top[:, None, None]).astype(dtype)
        self.psi = self.projection.sum(self.weights.sum(axis=2).real)

    def connections_at_once(self, swaps: int) -> int:
        return at_once(self.terms.lanes * (4 * swaps) ** 2)

    def ratios(self, samples: Array, targets: Array, swaps: int) -> Array:
        changed, is_up = targets != self.spins[samples], self.pairs.is_up(self.spins[samples])

        def slots(among: Array) -> Array:
            """Of the changed sites, as [swap, connection]."""
            left, found = jnp.where(changed & among, self.slots[samples], 0), []
            for _ in range(swaps):
                found.append(left.max(axis=1))
                left = jnp.where(left == found[-1][:, None], 0, left)
            return jnp.stack(found)

        where = samples, slots(~is_up)[:, None], slots(is_up)[None, :]
        # Sorting rows and columns alike by their place in a block leaves the determinant as it is.
        halves = self.terms.blocks(self.tableaus, where)
        minors = jnp.concatenate([jnp.concatenate(row, axis=1) for row in halves])
        weights = self.weights[samples]
        terms = (weights * small_determinant(minors).reshape(weights.shape)).sum(axis=2)
        if self.backend.factor is not None:
            log_factors = self.expansion.log_factors(self.prepared, targets)
            terms *= jnp.exp(log_factors - self.log_factors[samples])
        return self.projection.sum(terms.real) / self.psi[samples]

    def swap_sums(self, bonds: np.ndarray, one_swap: Array) -> tuple[Array, Array]:
        U, D = self.order[:, None, : self.pairs.ups], self.order[:, self.pairs.ups :, None]
        samples, dtype = jnp.arange(len(U))[:, None, None], self.backend.dtype
        of_bonds, of_swaps = jnp.asarray(bonds, dtype)[D, U], one_swap.astype(dtype)[samples, D, U]
        most_bonds = int(np.count_nonzero(bonds, axis=1).max())

        def projected(by_lane: Array) -> Array:
            terms = (self.weights.astype(complex) * by_lane.reshape(self.weights.shape)).sum(axis=2)
            return self.projection.sum(terms.real) / self.psi

        once, twice = self.terms.swap_sums(self.tableaus, of_bonds, of_swaps, most_bonds)
        return projected(once), projected(twice)

    def slopes(self) -> Slopes:
        expansion, projection = self.expansion, self.projection
        # Sums with the real and the imaginary part of χ*, which ψ then divides.
        parts = jnp.stack([projection.factors.real, projection.factors.imag][: projection.rows])
        cotangents = parts.astype(self.weights.real.dtype)[..., None] * self.weights[:, None]
        of_f = self.terms.cotangents_of_f(self.tableaus, self.order, cotangents)
        of_pairs = self.backend.pulled_back(of_f)
        membership = np.eye(len(expansion.representatives))[expansion.coset]
        return Slopes(self._over_psi(of_pairs), self._over_psi(cotangents.sum(axis=3) @ membership))

    def _over_psi(self, parts: Array) -> Array:
        """(first row + i × second row)/ψ, as such rows again. At a zero of ψ they are 0."""
        scale = jnp.where(self.projected.log_psi.real == -jnp.inf, 0, 1 / self.psi)
        a, b = scale.real, scale.imag
        rows = parts.shape[1]
        product = jnp.moveaxis(jnp.array([[a, -b], [b, a]]), -1, 0)[:, :rows, :rows]
        return product.astype(parts.dtype) @ parts
