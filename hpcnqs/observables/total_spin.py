"""The square of the total spin, S²."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.models import Model
from hpcnqs.observables.observable import Estimator, Observable, Results
from hpcnqs.spins.sector import Sector, ups
from hpcnqs.vmc import stats

if TYPE_CHECKING:
    from hpcnqs.store.records import Bins
    from hpcnqs.vmc.wave_function import WaveFunction

_TOLERANCE = 0.5  # a quarter of the way from a singlet to a triplet


class TotalSpin(Observable):
    result_names = ("total_spin_squared",)
    amplitudes_a_site = 4
    has_a_limit = False  # it tells how pure the trained state is

    @classmethod
    def needs(cls, model: Model) -> str | None:
        return None if model.conserves_sz else "a model that conserves Sz"

    def samples(self, asked: int, model: Model) -> int:
        """Each takes N²/4 amplitudes, so fewer keep the cost linear in N."""
        return math.ceil(asked * min(16 / model.sites, 1))

    def estimator(self, model: Model, sector: Sector, wave_function: "WaveFunction") -> Estimator:
        """From all pairs. Only then does its noise vanish on a multiplet."""
        import jax
        import jax.numpy as jnp

        from hpcnqs.vmc.local import spin_products

        downs = ups(model.sites, -sector.sz)
        parallel_pairs = math.comb(downs, 2) + math.comb(model.sites - downs, 2)

        def estimate(prepared: Any, spins: Any, log_psi: Any, uniform: Any) -> Any:
            order = jnp.argsort(spins, axis=1)

            def with_the_up_spins(i: Any) -> Any:
                pairs = i[:, None], order[:, downs:]
                return spin_products(wave_function, prepared, spins, log_psi, *pairs).sum(axis=1)

            opposite = jax.lax.map(with_the_up_spins, order[:, :downs].T).sum(axis=0)
            return 0.75 * model.sites + 2 * (parallel_pairs / 4 + opposite[:, None])

        return estimate

    def summed(self, model: Model, sector: Sector, space: Any, psi: np.ndarray) -> np.ndarray:
        """S² = ‖S⁻ψ‖² + Sz(Sz − 1), or its mirror image where Sz is negative."""
        lowered = space.raising(-1 if sector.sz >= 0 else 1) @ psi
        return np.array([np.linalg.norm(lowered) ** 2 + abs(sector.sz) * (abs(sector.sz) - 1)])

    def results(self, model: Model, bins: "Bins") -> tuple[Results, Results]:
        return {"total_spin_squared": stats.result(bins, lambda means: means[..., 0])}, {}

    def doubts(self, model: Model, sector: Sector, results: Mapping[str, Any]) -> list[str]:
        measured = results["total_spin_squared"]
        if measured["mean"] is None or not model.is_isotropic_antiferromagnet:
            return []
        if model.may_be_a_ferrimagnet and sector.spin is None:
            S = np.arange(abs(sector.sz), model.sites / 2 + 1)
        else:
            S = abs(sector.sz) + np.arange(1 if sector.has_least_spin else 4)
        expected = min(S * (S + 1), key=lambda value: abs(value - measured["mean"]))
        if abs(measured["mean"] - expected) > _TOLERANCE + 3 * measured["error"]:
            return [f"S² is {measured['mean']:.2f}, far from this sector's {expected}"]
        return []
