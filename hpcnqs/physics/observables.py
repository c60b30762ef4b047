"""The published quantities (Eq. 5-7), as functions of the binned means."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hpcnqs import lattice, stats
from hpcnqs.config.schema import Model
from hpcnqs.store.records import Bins

Function = Callable[[np.ndarray], np.ndarray]
BUILT_IN = ("energy", "spin", "plaquette", "total-spin")
SCALARS = (
    *("energy_per_site", "energy", "variance", "v_score", "m2", "r_neel", "m_p", "r_plaquette"),
    *("r_plaquette_longitudinal", "r_plaquette_transverse", "total_spin_squared"),
    "support",
)
_FAINT = 0.05  # of the mean over k, which is the correlation at r = 0
_ALONG_X, _ALONG_Y = [(1, 0), (-1, 0)], [(0, 1), (0, -1)]


def derive(model: Model, bins: Mapping[str, Bins]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The scalar results, and the L×L correlations. Each has a mean and an error."""
    L, scalars, maps = model.L, _energy(model, bins["energy"]), {}

    def fourier(correlation: np.ndarray) -> np.ndarray:
        grid = correlation.reshape(*correlation.shape[:-1], L, L)
        return np.fft.fft2(grid).real.reshape(correlation.shape)

    def add_maps(name: str) -> None:
        for key, f in ((f"{name}_correlation", np.asarray), (f"{name}_structure_factor", fourier)):
            mean, error = stats.jackknife(bins[name].sums, bins[name].weights, f)
            maps[key] = {"mean": mean.reshape(L, L), "error": error.reshape(L, L)}

    def ratio(name: str, peak: tuple[int, int], steps: list[tuple[int, int]]) -> dict[str, Any]:
        top, near = lattice.site(L, *peak), lattice.site(L, *np.add(peak, steps).T)
        height = _scalar(bins[name], lambda c: fourier(c)[..., top])
        floor = _FAINT * bins[name].sums[:, 0].sum() / bins[name].weights.sum()
        if height["mean"] is None or height["mean"] <= max(4 * height["error"], floor):
            return {"mean": None, "error": None}  # 0/0, up to the noise or the network's flaws
        return _scalar(
            bins[name], lambda c: 1 - fourier(c)[..., near].mean(-1) / fourier(c)[..., top]
        )

    half = L // 2
    far, less_far = lattice.site(L, half, half), lattice.site(L, half - 1, half - 1)
    if "spin" in bins:
        add_maps("spin")
        scalars["m2"] = _scalar(bins["spin"], lambda g: fourier(g)[..., far] / model.sites)
        scalars["r_neel"] = ratio("spin", (half, half), _ALONG_X + _ALONG_Y)
    if "plaquette" in bins:
        add_maps("plaquette")
        scalars["m_p"] = _scalar(bins["plaquette"], lambda c: abs(c[..., far] - c[..., less_far]))
        scalars["r_plaquette"] = ratio("plaquette", (half, 0), _ALONG_X + _ALONG_Y)
        scalars["r_plaquette_longitudinal"] = ratio("plaquette", (half, 0), _ALONG_X)
        scalars["r_plaquette_transverse"] = ratio("plaquette", (half, 0), _ALONG_Y)
    for name in sorted(bins.keys() - {"energy", "spin", "plaquette"}):
        key = "total_spin_squared" if name == "total-spin" else name
        scalars[key] = _scalar(bins[name], lambda m: m[..., 0])
    return scalars, maps


def _energy(model: Model, bins: Bins) -> dict[str, Any]:
    """From the means of Re E_L, Im E_L and |E_L|²."""

    def variance(m: np.ndarray) -> np.ndarray:
        return np.maximum(m[..., 2] - m[..., 0] ** 2 - m[..., 1] ** 2, 0)

    results = {
        "energy_per_site": _scalar(bins, lambda m: m[..., 0] / model.sites),
        "energy": _scalar(bins, lambda m: m[..., 0]),
        "variance": _scalar(bins, variance),
    }
    if model.name not in (
        "custom",
        "toric-code",
    ):  # the V-score measures E from Tr H, which is 0 for these
        results["v_score"] = _scalar(bins, lambda m: model.sites * variance(m) / m[..., 0] ** 2)
    return results


def _scalar(bins: Bins, function: Function) -> dict[str, Any]:
    mean, error = stats.jackknife(bins.sums, bins.weights, function)
    if not np.isfinite([mean, error]).all():
        return {"mean": None, "error": None}
    return {"mean": float(mean), "error": float(error)}
