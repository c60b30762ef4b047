"""What the observables share that have a value for each site, bond or momentum of any lattice."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.models import Model
from hpcnqs.observables.observable import Observable
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.sector_group import SectorGroup
from hpcnqs.vmc import stats

if TYPE_CHECKING:
    from hpcnqs.store.records import Bins


class OnTheLattice(Observable):
    """Averaged over the sector's group. That holds the projection's, as the weights require."""

    @classmethod
    def needs(cls, model: Model) -> str | None:
        if not (model.conserves_sz and model.has_terms):
            return "a model of exchanges and zz terms, which conserves Sz"
        return None


def group_of(model: Model, sector: Sector) -> SectorGroup:
    return SectorGroup(model.symmetries(sector), sector)


def as_map(bins: "Bins", function: Any = np.asarray, **geometry: np.ndarray) -> dict[str, Any]:
    """With what it takes to draw it, since a report does not build the model."""
    return stats.jackknife(bins.sums, bins.weights, function)._asdict() | geometry


def where_bonds_lie(model: Model, bonds: np.ndarray) -> dict[str, np.ndarray]:
    return {"bonds": bonds, "segments": model.segments(bonds)}


def spin_products(space: Any, psi: np.ndarray) -> np.ndarray:
    """⟨Sᵢ·Sⱼ⟩ as [i, j]. It is half the exchange of i and j, less a quarter."""
    pairs = np.full((space.sites, space.sites), 0.75)
    for i, j in itertools.combinations(range(space.sites), 2):
        rows, swapped = space.flipped([i, j])
        change = np.vdot(psi[rows], psi[swapped] - psi[rows]).real
        pairs[i, j] = pairs[j, i] = 0.25 + change / 2
    return pairs
