"""The projected state around a sample, from the tableaus of all its terms.

Ψ(gσ) is the state at σ of f with its sites renamed by g. So all terms share U and D, and a swap is
the same block in every tableau.
"""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.ansatz.pairing.network import log_real_sum
from hpcnqs.ansatz.pairing.tableau import Tableau, small_determinant, tableau
from hpcnqs.parallel.device import unfused
from hpcnqs.vmc.network import PreparedParameters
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
        self.renamed = np.argsort(projection.sources, axis=1).astype(np.int32)  # [term, site]
        self.is_flipped = projection.signs < 0  # such a term has f transposed
        self.signs = np.array([_parity(each) for each in projection.sources])
        self.signs *= np.where(self.is_flipped, (-1) ** pairs.ups, 1)
        # Terms that differ by a translation which V keeps share one evaluation of it.
        along_x, along_y = backend.factor_period
        cosets = [
            (g.matrix, g.shift[0] % along_x, g.shift[1] % along_y, g.flip)
            for g in projection.group.terms
        ]
        distinct = list(dict.fromkeys(cosets))
        self.coset = np.array([distinct.index(each) for each in cosets])
        self.representatives = np.array([cosets.index(each) for each in distinct])
        # A lane is one determinant of one term. A group of them fits in the cache.
        self.lanes, room = projection.terms * pairs.determinants, at_once(pairs.sites**2)
        self.group = max(n for n in range(1, min(room, self.lanes) + 1) if self.lanes % n == 0)
        self.samples = at_once(self.lanes * pairs.sites**2)

    def prepare(self, prepared: PreparedParameters) -> Array:
        """Each term's f, as [group, row, column, lane], so that a sample takes whole lanes."""
        f = self.backend.matrices(prepared)
        rows = jnp.asarray(self.renamed)
        entries = self.entries(rows, self.backend.pairs.with_orbitals(rows))
        copies = f.reshape(len(f), -1).T[entries.transpose(1, 2, 0)]
        return jnp.moveaxis(copies.reshape(*f.shape[1:], -1, self.group), 2, 0)

    def entries(self, rows: Array, columns: Array) -> Array:
        """Places in a flattened f, as [..., term, row, column], from each term's renamed sites."""
        width = 2 * self.backend.pairs.ups
        down, across = (
            np.where(self.is_flipped, *strides)[:, None].astype(np.int32)
            for strides in ((1, width), (width, 1))
        )
        return (rows * down)[..., :, None] + (columns * across)[..., None, :]

    def around(self, prepared: PreparedParameters, spins: Array) -> "PairingNeighbourhood":
        return PairingNeighbourhood(self, prepared, spins)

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
        self.order, sign = self.pairs.ordered(spins)
        self.slots = jnp.argsort(self.order).astype(jnp.int32) % self.pairs.ups
        f = expansion.prepare(prepared) if prepared.expanded is None else prepared.expanded
        columns = self.pairs.with_orbitals(self.order)

        def of_a_group(f: Array) -> Tableau:
            ordered = f[self.order[:, :, None], columns[:, None, :]]
            return tableau(jnp.moveaxis(ordered, -1, 1), self.pairs.ups)

        self.tableau = jax.tree.map(  # as [sample, lane, ...]
            lambda x: x.swapaxes(0, 1).reshape(len(spins), -1, *x.shape[3:]),
            jax.lax.map(of_a_group, f),
        )

        self.log_factors = self._log_factors(spins)
        is_negative = sign[:, None] * expansion.signs < 0
        log_shared = self.log_factors + jnp.where(is_negative, 1j * jnp.pi, 0)
        log_terms = self.tableau.log_det.reshape(*log_shared.shape, -1) + log_shared[..., None]
        self.projected = expansion.projection.combine(log_real_sum(log_terms), expansion.power)
        # ψ(σ')/ψ(σ) = Σ over terms of χ* Re Σ_k weights × ratios, over `psi`.
        top = log_terms.real.max(axis=(1, 2))
        self.weights = jnp.exp(log_terms - top[:, None, None]).astype(self.tableau.inverse.dtype)
        self.psi = expansion.projection.sum(self.weights.sum(axis=2).real)

    def _log_factors(self, spins: Array) -> Array:
        """log V of each term."""
        images = self.expansion.distinct_images(spins)
        return self.backend.log_factor(self.prepared, images)[:, self.expansion.coset]

    def connections_at_once(self, swaps: int) -> int:
        return at_once(self.expansion.lanes * (4 * swaps) ** 2)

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
        halves = [[jnp.moveaxis(each, 1, -1)[where] for each in row] for row in self.tableau.blocks]
        minors = jnp.concatenate([jnp.concatenate(row, axis=1) for row in halves])
        weights = self.weights[samples]
        terms = (weights * small_determinant(minors).reshape(weights.shape)).sum(axis=2)
        if self.backend.factor is not None:
            terms *= jnp.exp(self._log_factors(targets) - self.log_factors[samples])
        return self.expansion.projection.sum(terms.real) / self.psi[samples]

    def slopes(self) -> Slopes:
        expansion, projection = self.expansion, self.expansion.projection
        # Sums with the real and the imaginary part of χ*, which ψ then divides.
        parts = np.stack([projection.factors.real, projection.factors.imag][: projection.rows])
        cotangents = parts.astype(self.weights.real.dtype)[..., None] * self.weights[:, None]
        f, pull_back = jax.vjp(self.backend.matrices_of, self.backend.pair_leaves(self.prepared))
        (leaves,) = jax.vmap(jax.vmap(pull_back))(self._cotangents_of_f(unfused(cotangents), f))
        of_pairs = jnp.concatenate([x.reshape(*x.shape[:2], -1) for x in leaves], axis=2)
        membership = np.eye(len(expansion.representatives))[expansion.coset]
        return Slopes(self._over_psi(of_pairs), self._over_psi(cotangents.sum(axis=3) @ membership))

    def _cotangents_of_f(self, cotangents: Array, f: Array) -> Array:
        """From those of each log det A, whose derivative is the transpose of A⁻¹."""
        (samples, rows, _, determinants), ups = cotangents.shape, self.pairs.ups
        renamed = jnp.asarray(self.expansion.renamed)[:, self.order].swapaxes(0, 1)
        columns = self.pairs.with_orbitals(renamed[..., ups:])
        within = self.expansion.entries(renamed[..., :ups], columns)[:, None, :, None]
        matrices = np.arange(samples * rows * determinants, dtype=np.int32)
        places = within + f[0].size * matrices.reshape(samples, rows, 1, determinants, 1, 1)
        inverses = self.tableau.inverse.reshape(samples, 1, -1, determinants, ups, ups)
        slopes, summed = (
            cotangents[..., None, None] * inverses.mT,
            jnp.zeros(samples * rows * f.size, f.dtype),
        )
        summed = summed.at[places].add(slopes, mode="promise_in_bounds")
        return summed.reshape(samples, rows, *f.shape)

    def _over_psi(self, parts: Array) -> Array:
        """(first row + i × second row)/ψ, as such rows again. At a zero of ψ they are 0."""
        scale = jnp.where(self.projected.log_psi.real == -jnp.inf, 0, 1 / self.psi)
        a, b = scale.real, scale.imag
        rows = parts.shape[1]
        product = jnp.moveaxis(jnp.array([[a, -b], [b, a]]), -1, 0)[:, :rows, :rows]
        return product.astype(parts.dtype) @ parts
