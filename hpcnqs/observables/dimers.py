"""The dimer correlation ⟨D_b D₀⟩ − ⟨D_b⟩⟨D₀⟩, where D = Sᵢ·Sⱼ on a bond of nearest neighbours.

D is P/2 − 1/4, where P exchanges the two spins. The bins hold ⟨P_b P₀⟩ and then ⟨P_b⟩.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.models import Model
from hpcnqs.observables.observable import Estimator, Results
from hpcnqs.observables.on_the_lattice import OnTheLattice, as_map, group_of, where_bonds_lie
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.terms import xxz_bonds

if TYPE_CHECKING:
    from hpcnqs.store.records import Bins
    from hpcnqs.vmc.wave_function import WaveFunction


def _bonds(model: Model) -> np.ndarray:
    return model.lattice().bonds() if model.has_positions else xxz_bonds(model.terms())[0]


def _connected(means: np.ndarray) -> np.ndarray:
    both, each = np.split(means, 2, axis=-1)
    return (both - each * each[..., :1]) / 4


class DimerCorrelation(OnTheLattice):
    amplitudes_a_site = 1.5

    def eigenvalue_range(self, model: Model) -> float:
        return 1.0

    def samples(self, asked: int, model: Model) -> int:
        """Each takes up to two amplitudes a bond, so fewer keep it as cheap as the energy."""
        return math.ceil(asked / 2)

    def estimator(self, model: Model, sector: Sector, wave_function: "WaveFunction") -> Estimator:
        """On one random image of the bonds a sample. Both exchanges act on ψ at once."""
        import jax.numpy as jnp

        from hpcnqs.vmc.local import off_diagonal, pick

        permutations, bonds = group_of(model, sector).permutations(), _bonds(model)

        def swapped(spins: Any, ends: Any) -> Any:
            """Each row, with the spins on its own bond exchanged."""
            rows = jnp.arange(len(spins))[:, None]
            are_opposite = spins[rows, ends].sum(axis=1, keepdims=True) == 0
            is_an_end = (ends[..., None] == jnp.arange(model.sites)).any(axis=1)
            return jnp.where(is_an_end & are_opposite, -spins, spins)

        def estimate(prepared: Any, spins: Any, log_psi: Any, uniform: Any) -> Any:
            images = pick(permutations, uniform)[:, bonds]  # [sample, bond, end]
            starts = jnp.stack([swapped(spins, images[:, 0]), spins], axis=1)

            def targets(rows: Any, columns: Any) -> Any:
                start, bond = jnp.divmod(columns, len(bonds))
                return swapped(starts[rows, start], images[rows, bond])

            rows, columns = jnp.indices((len(spins), 2 * len(bonds)))
            ends = targets(rows.ravel(), columns.ravel()).reshape(*rows.shape, -1)
            moves = (ends != spins[:, None]).any(axis=2).astype(float)
            ratios = off_diagonal(wave_function, prepared, spins, log_psi, moves, targets, swaps=2)
            return ratios + 1 - moves

        return estimate

    def summed(self, model: Model, sector: Sector, space: Any, psi: np.ndarray) -> np.ndarray:
        images = np.sort(group_of(model, sector).permutations()[:, _bonds(model)])
        pairs, places = np.unique(images.reshape(-1, 2), axis=0, return_inverse=True)
        P_psi = np.tile(psi, (len(pairs), 1, 1))
        for exchanged, pair in zip(P_psi, pairs, strict=True):
            rows, swapped = space.flipped(pair)
            exchanged[rows] = psi[swapped]
        P_psi, places = P_psi.reshape(len(pairs), -1), places.reshape(images.shape[:2])
        both, each = (P_psi.conj() @ P_psi.T).real, (P_psi @ psi.ravel().conj()).real
        return np.c_[both[places, places[:, :1]], each[places]].mean(axis=0)

    def results(self, model: Model, bins: "Bins") -> tuple[Results, Results]:
        geometry = where_bonds_lie(model, _bonds(model))
        return {}, {"dimer_correlation": as_map(bins, _connected, **geometry)}
