"""The moment ⟨Sᶻᵢ⟩ of each site."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.models import Model
from hpcnqs.observables.observable import Estimator, Results
from hpcnqs.observables.on_the_lattice import OnTheLattice, as_map, group_of
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.store.records import Bins
    from hpcnqs.vmc.wave_function import WaveFunction


def _averaging(model: Model, sector: Sector) -> np.ndarray:
    """From the spins ±1 to the moments."""
    group, sites = group_of(model, sector), np.arange(model.sites)
    return group.averaging(np.c_[sites, sites]) * (0 if group.flips_spins else 0.5)


class Moments(OnTheLattice):
    amplitudes_a_site = 0

    def estimator(self, model: Model, sector: Sector, wave_function: "WaveFunction") -> Estimator:
        averaging = _averaging(model, sector)
        return lambda prepared, spins, log_psi, uniform: spins.astype(float) @ averaging

    def summed(self, model: Model, sector: Sector, space: Any, psi: np.ndarray) -> np.ndarray:
        return (abs(psi) ** 2).sum(axis=1) @ space.states @ _averaging(model, sector)

    def results(self, model: Model, bins: "Bins") -> tuple[Results, Results]:
        return {}, {"moments": as_map(bins, positions=model.positions())}
