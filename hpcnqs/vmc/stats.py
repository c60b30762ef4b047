"""Weighted means and their errors, from bins that are independent of each other."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from hpcnqs.store.records import Bins


class Estimate(NamedTuple):
    mean: np.ndarray
    error: np.ndarray


def jackknife(
    sums: np.ndarray, weights: np.ndarray, function: Callable[[np.ndarray], np.ndarray]
) -> Estimate:
    """function(Σ sums / Σ weights), with its delete-one-bin error.

    `sums` is [bin, quantity] and `function` acts along the last axis. A single bin is a full
    summation, which has no error.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = function(sums.sum(axis=0) / weights.sum())
        if len(weights) == 1:
            return Estimate(mean, np.zeros_like(mean))
        without_one = function((sums.sum(axis=0) - sums) / (weights.sum() - weights)[:, None])
        return Estimate(mean, np.sqrt((len(weights) - 1) * np.var(without_one, axis=0)))


def result(bins: "Bins", function: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
    """One number of a run's results, as a function of the means. None where it is not finite."""
    mean, error = jackknife(bins.sums, bins.weights, function)
    if not np.isfinite([mean, error]).all():
        return {"mean": None, "error": None}
    return {"mean": float(mean), "error": float(error)}


def bin_by_chain(values: np.ndarray, bins: int) -> np.ndarray:
    """Sum [chain, ...] into [bin, ...].

    A chain always lands in the same bin, so autocorrelation stays inside bins however long it is.
    """
    return np.array([values[b::bins].sum(axis=0) for b in range(bins)])
