"""The spin correlation G(r) = ⟨S₀·S_r⟩, and the Néel order that follows from it (Eq. 5-6)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.models import Model
from hpcnqs.observables import correlation, on_the_lattice
from hpcnqs.observables.correlation import ALONG_X, ALONG_Y, Correlation
from hpcnqs.observables.observable import Estimator, Results
from hpcnqs.spins.sector import Sector
from hpcnqs.vmc import stats

if TYPE_CHECKING:
    from hpcnqs.store.records import Bins
    from hpcnqs.vmc.wave_function import WaveFunction


class SpinCorrelation(Correlation):
    result_names = ("m2", "r_neel")
    amplitudes_a_site = 0.5

    def estimator(self, model: Model, sector: Sector, wave_function: "WaveFunction") -> Estimator:
        """From one random origin a sample."""
        import jax.numpy as jnp

        from hpcnqs.vmc.local import pick, spin_products

        def estimate(prepared: Any, spins: Any, log_psi: Any, uniform: Any) -> Any:
            origin = pick(np.arange(model.sites), uniform)
            sites = jnp.arange(model.sites)
            products = spin_products(
                wave_function, prepared, spins, log_psi, origin[:, None], sites
            )
            displaced = jnp.asarray(model.lattice().displaced())[origin]
            return jnp.take_along_axis(products, displaced, axis=1).at[:, 0].set(0.75)

        return estimate

    def summed(self, model: Model, sector: Sector, space: Any, psi: np.ndarray) -> np.ndarray:
        pairs = on_the_lattice.spin_products(space, psi)
        return np.take_along_axis(pairs, model.lattice().displaced(), axis=1).mean(axis=0)

    def results(self, model: Model, bins: "Bins") -> tuple[Results, Results]:
        lattice = model.lattice()
        neel = lattice.extent[0] // 2, lattice.extent[1] // 2

        def m2(means: np.ndarray) -> np.ndarray:
            return correlation.fourier(lattice, means)[..., lattice.site(*neel)] / model.sites

        numbers = {
            "m2": stats.result(bins, m2),
            "r_neel": correlation.ratio(lattice, bins, neel, ALONG_X + ALONG_Y),
        }
        return numbers, correlation.maps(self.name, lattice, bins)
