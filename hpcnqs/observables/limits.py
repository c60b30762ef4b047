"""The estimates of the observables in the true state (docs/limits.md).

To first order, a Lanczos step moves ⟨O⟩ by 2α Cov(E_L, O_L). That is the right direction but not
far enough, since an order parameter feels the slow excitations, of which one step removes little.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hpcnqs.models import Model
from hpcnqs.observables.energy_limit import Limit
from hpcnqs.observables.observable import Observable, Results
from hpcnqs.store.records import Bins, Measurement
from hpcnqs.vmc import stats

# Calibrated on 4×4. The doubt is in units of the estimator's spread times the root of the weight
# that the step removes, which is what an admixture of that weight can do to first order.
_FURTHER, _DOUBT = 3.0, 0.9

Combine = Callable[[dict[str, Any], dict[str, Any]], tuple[Any, Any]]


def of(model: Model, observable: Observable, data: Measurement, limit: Limit) -> list[Results]:
    """The numbers and the maps, each under its name with `_limit`."""
    if observable.key in data.improved:
        bins, combine = _of_a_summed_state(data.improved[observable.key])
    else:
        # The energy's error leaves room for some weight on a level that lies J higher.
        unseen = limit.error / model.coupling * observable.eigenvalue_range(model)
        mixed = data.mixed[observable.key]
        bins, combine = _of_samples(mixed, limit, data.effective_fraction, unseen)
    before, after = (observable.results(model, each) for each in bins)
    return [
        {
            f"{name}_limit": _limit(old[name], new[name], combine, limit.reason)
            for name in new
            if name not in observable.without_a_limit
        }
        for old, new in zip(before, after, strict=True)
    ]


def _of_samples(
    mixed: Bins, limit: Limit, effective_fraction: float, unseen: float
) -> tuple[list[Bins], Combine]:
    E, O, EO = np.split(mixed.sums, [1, (mixed.sums.shape[1] + 1) // 2], axis=1)
    weights = mixed.weights[:, None]
    mean_E, mean_O = E.sum() / weights.sum(), O.sum(axis=0) / weights.sum()
    covariance = EO - mean_E * O - mean_O * E + mean_E * mean_O * weights
    alpha, weight = (limit.step.alpha, limit.step.weight) if limit.fall > 0 else (0, 0)
    moved = O + _FURTHER * 2 * alpha * covariance
    doubt_an_error = _DOUBT * np.sqrt(weight * effective_fraction * mixed.samples)

    def combine(before: dict[str, Any], after: dict[str, Any]) -> tuple[Any, Any]:
        doubt = np.hypot(doubt_an_error * before["error"], unseen)
        return after["mean"], np.hypot(after["error"], doubt)

    return [Bins(mixed.weights, sums, mixed.samples) for sums in (O, moved)], combine


def _of_a_summed_state(improved: Bins) -> tuple[list[Bins], Combine]:
    """It has taken many steps. The error is what the second half of them changed."""

    def combine(halfway: dict[str, Any], last: dict[str, Any]) -> tuple[Any, Any]:
        return last["mean"], abs(last["mean"] - halfway["mean"])

    return [Bins(np.ones(1), sums[None], improved.samples) for sums in improved.sums], combine


def _limit(
    before: dict[str, Any], after: dict[str, Any], combine: Combine, reason: str | None
) -> dict[str, Any]:
    if reason or before["mean"] is None or after["mean"] is None:
        return stats.number(np.nan, np.nan, reason or "it is undefined in this state")
    mean, error = combine(before, after)
    return {"mean": mean, "error": error} if np.ndim(mean) else stats.number(mean, error)
