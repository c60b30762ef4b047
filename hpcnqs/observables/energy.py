"""The energy, which every run measures. Its bins hold Re E_L, Im E_L and |E_L|²."""

from typing import Any

import numpy as np

from hpcnqs.models import Model
from hpcnqs.observables.observable import Results
from hpcnqs.store.records import Bins
from hpcnqs.vmc import stats

RESULT_NAMES = ("energy_per_site", "energy", "variance", "v_score")


def summed(H: Any, psi: np.ndarray) -> np.ndarray:
    H_psi = H @ psi
    return np.array([np.vdot(psi, H_psi).real, 0, np.vdot(H_psi, H_psi).real])


def results(model: Model, bins: Bins) -> Results:
    def energy(means: np.ndarray) -> np.ndarray:
        return means[..., 0]

    def variance(means: np.ndarray) -> np.ndarray:
        return np.maximum(means[..., 2] - means[..., 0] ** 2 - means[..., 1] ** 2, 0)

    found = {
        "energy_per_site": stats.result(bins, lambda means: energy(means) / model.sites),
        "energy": stats.result(bins, energy),
        "variance": stats.result(bins, variance),
    }
    if model.has_v_score:
        found["v_score"] = stats.result(bins, lambda m: model.sites * variance(m) / energy(m) ** 2)
    return found
