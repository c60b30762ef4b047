"""What correlations share: each is a function of the displacement on a square torus."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.lattices import Lattice, Square
from hpcnqs.models import Model
from hpcnqs.observables.observable import Observable, Results
from hpcnqs.vmc import stats

if TYPE_CHECKING:
    from hpcnqs.lattices.symmetry import Group
    from hpcnqs.store.records import Bins

ALONG_X, ALONG_Y = [(1, 0), (-1, 0)], [(0, 1), (0, -1)]
_FAINT = 0.05  # of the mean over k, which is the correlation at r = 0


class Correlation(Observable):
    @classmethod
    def needs(cls, model: Model) -> str | None:
        lattice = model.lattice()
        if not model.conserves_sz:
            return "a model that conserves Sz"
        if not (isinstance(lattice, Square) and lattice.is_even_torus):
            return "a periodic square lattice with even sides"
        return None

    def symmetrised(self, values: np.ndarray, group: "Group") -> np.ndarray:
        return group.symmetrise(values)


def fourier(lattice: Lattice, correlation: np.ndarray) -> np.ndarray:
    """Along the last axis, where k = 2π(n/Lx, m/Ly) has the index of site (n, m)."""
    grid = correlation.reshape(*correlation.shape[:-1], *lattice.extent)
    return np.fft.fft2(grid).real.reshape(correlation.shape)


def maps(name: str, lattice: Lattice, bins: "Bins") -> Results:
    """The correlation and its structure factor."""
    found = {
        f"{name}_correlation": stats.jackknife(bins.sums, bins.weights, np.asarray),
        f"{name}_structure_factor": stats.jackknife(
            bins.sums, bins.weights, lambda means: fourier(lattice, means)
        ),
    }
    return {
        key: {"mean": mean.reshape(lattice.extent), "error": error.reshape(lattice.extent)}
        for key, (mean, error) in found.items()
    }


def ratio(
    lattice: Lattice, bins: "Bins", peak: tuple[int, int], steps: Sequence[tuple[int, int]]
) -> dict[str, Any]:
    """1 − S(peak + δk)/S(peak), with the numerator averaged over the steps δk."""
    top, near = lattice.site(*peak), lattice.site(*np.add(peak, steps).T)
    height = stats.result(bins, lambda means: fourier(lattice, means)[..., top])
    floor = _FAINT * bins.sums[:, 0].sum() / bins.weights.sum()
    if height["mean"] is None or height["mean"] <= max(4 * height["error"], floor):
        return {"mean": None, "error": None}  # 0/0, up to the noise or the network's flaws

    def of(means: np.ndarray) -> np.ndarray:
        structure_factor = fourier(lattice, means)
        return 1 - structure_factor[..., near].mean(axis=-1) / structure_factor[..., top]

    return stats.result(bins, of)
