"""S(k) = (1/N) Σᵢⱼ cos k·(rᵢ − rⱼ) ⟨Sᵢ·Sⱼ⟩ on any lattice, and the order at its peak."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.lattices.zone import zone
from hpcnqs.models import Model
from hpcnqs.observables import on_the_lattice
from hpcnqs.observables.observable import Estimator, Results
from hpcnqs.observables.on_the_lattice import OnTheLattice, as_map, group_of
from hpcnqs.spins.sector import Sector
from hpcnqs.vmc import stats

if TYPE_CHECKING:
    from hpcnqs.store.records import Bins
    from hpcnqs.vmc.wave_function import WaveFunction


def _phases(model: Model, sector: Sector) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's orbit as [i, j], and the mean of cos k·(rᵢ − rⱼ) over it as [orbit, k]."""
    orbits = group_of(model, sector).pair_orbits()
    angles = model.positions() @ zone(model.lattice()).k.T
    sums = np.zeros((orbits.max() + 1, angles.shape[1]))
    for of_a_site, own in zip(orbits, angles, strict=True):
        np.add.at(sums, of_a_site, np.cos(angles - own))
    return orbits, sums / np.bincount(orbits.ravel())[:, None]


class StructureFactor(OnTheLattice):
    result_names = ("order_parameter", "correlation_ratio", "peak_kx", "peak_ky")
    without_a_limit = ("peak_kx", "peak_ky")
    amplitudes_a_site = 0.5

    @classmethod
    def needs(cls, model: Model) -> str | None:
        return super().needs(model) or (None if model.has_positions else "sites with positions")

    def estimator(self, model: Model, sector: Sector, wave_function: "WaveFunction") -> Estimator:
        """From one random origin a sample."""
        import jax
        import jax.numpy as jnp

        from hpcnqs.vmc.local import pick, spin_products

        orbits, phases = _phases(model, sector)

        def transformed(sample: tuple[Any, Any]) -> Any:
            origin, products = sample
            return products.at[origin].set(0.75) @ jnp.asarray(phases)[jnp.asarray(orbits)[origin]]

        def estimate(prepared: Any, spins: Any, log_psi: Any, uniform: Any) -> Any:
            origin, sites = pick(np.arange(model.sites), uniform), jnp.arange(model.sites)
            products = spin_products(
                wave_function, prepared, spins, log_psi, origin[:, None], sites
            )
            return jax.lax.map(transformed, (origin, products), batch_size=64)

        return estimate

    def summed(self, model: Model, sector: Sector, space: Any, psi: np.ndarray) -> np.ndarray:
        orbits, phases = _phases(model, sector)
        pairs = on_the_lattice.spin_products(space, psi)
        return np.bincount(orbits.ravel(), pairs.ravel()) @ phases / model.sites

    def results(self, model: Model, bins: "Bins") -> tuple[Results, Results]:
        k, neighbours, outline = zone(model.lattice())
        S = as_map(bins, k=k, zone=outline)
        peak = np.argmax(np.round(S["mean"], 9))  # of equal ones, the first

        def ratio(means: np.ndarray) -> np.ndarray:
            return 1 - means[..., neighbours[peak]].mean(axis=-1) / means[..., peak]

        numbers = {
            "order_parameter": stats.result(bins, lambda means: means[..., peak] / model.sites),
            "correlation_ratio": stats.result(bins, ratio),
            "peak_kx": stats.number(k[peak, 0], 0),
            "peak_ky": stats.number(k[peak, 1], 0),
        }
        return numbers, {"structure_factor": S}
