"""The energy of each bond of the Hamiltonian: J⟨SˣᵢSˣⱼ + SʸᵢSʸⱼ⟩ + J_z⟨SᶻᵢSᶻⱼ⟩."""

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


class BondEnergies(OnTheLattice):
    amplitudes_a_site = 1.5

    def eigenvalue_range(self, model: Model) -> float:
        return model.coupling

    def estimator(self, model: Model, sector: Sector, wave_function: "WaveFunction") -> Estimator:
        from hpcnqs.spins.operators import Exchange
        from hpcnqs.vmc.local import off_diagonal

        bonds, _, along_z = couplings = xxz_bonds(model.terms())
        exchange = Exchange(model.sites, sector.sz, *couplings)
        averaging = group_of(model, sector).averaging(bonds)

        def estimate(prepared: Any, spins: Any, log_psi: Any, uniform: Any) -> Any:
            _, elements, targets, swaps = exchange.connections(spins)
            flips = off_diagonal(wave_function, prepared, spins, log_psi, elements, targets, swaps)
            return (flips + along_z / 4 * spins[:, bonds].prod(axis=2)) @ averaging

        return estimate

    def summed(self, model: Model, sector: Sector, space: Any, psi: np.ndarray) -> np.ndarray:
        bonds, in_plane, along_z = xxz_bonds(model.terms())
        weights, energies = (abs(psi) ** 2).sum(axis=1), []
        for bond, J, Jz in zip(bonds, in_plane, along_z, strict=True):
            rows, swapped = space.flipped(bond)
            ising = weights @ space.states[:, bond].prod(axis=1)
            energies.append(J / 2 * np.vdot(psi[rows], psi[swapped]).real + Jz / 4 * ising)
        return energies @ group_of(model, sector).averaging(bonds)

    def results(self, model: Model, bins: "Bins") -> tuple[Results, Results]:
        bonds, _, _ = xxz_bonds(model.terms())
        return {}, {"bond_energies": as_map(bins, **where_bonds_lie(model, bonds))}
