"""Weighted fits, with errors from Gaussian resampling of the data."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use, which spares `collect` a third of a second

DRAWS = 4000
_SEED = 20231128
_ONE_SIGMA = (15.865, 84.135)  # percentiles
_MAX_STEP = 0.5  # of a power law's exponent
_MAX_EXPONENT = 30


class NoFit(Exception):
    """The data cannot give this number. The message says why."""


class Solution(NamedTuple):
    parameters: np.ndarray
    draws: np.ndarray | None  # [draw, parameter]; None where nothing tells the noise
    chi2: float | None  # None where the data has no error bars
    dof: int

    def error(self, index: int) -> float | None:
        return None if self.draws is None else spread(self.draws[:, index])


@functools.lru_cache(maxsize=64)
def noise(points: int, stream: int = 0) -> np.ndarray:
    """The same for every fit, so that no result depends on what else the table holds."""
    return np.random.default_rng([_SEED, stream]).standard_normal((DRAWS, points))


def spread(draws: np.ndarray) -> float:
    """Half the width of the central 68 %, which a non-linear fit's long tail does not upset."""
    low, high = np.percentile(draws, _ONE_SIGMA)
    return float(high - low) / 2


def chance(dof: int, chi2: float) -> float:
    """That noise alone gives so large a χ²."""
    return float(scipy.special.chdtrc(dof, chi2))


def sigmas(errors: Sequence[float | None]) -> np.ndarray | None:
    """An exact value among noisy ones pins the fit. Without any error bar, weights are equal."""
    sigma = np.array([error or 0.0 for error in errors])
    if not sigma.any():
        return None
    return np.where(sigma > 0, sigma, 1e-4 * sigma[sigma > 0].min())


def _chi2_and_noise(
    residuals: np.ndarray, sigma: np.ndarray | None, dof: int
) -> tuple[float | None, np.ndarray | None]:
    """The noise to resample with is the error bars, or else the scatter about the fit."""
    if sigma is not None:
        chi2 = float(np.sum((residuals / sigma) ** 2)) if dof else 0.0
        return chi2, sigma
    if not dof:
        return None, None
    scatter = np.sqrt(np.sum(residuals**2) / dof)
    return None, np.full(len(residuals), scatter)


def _response(design: np.ndarray, sigma: np.ndarray | None) -> np.ndarray:
    """How each parameter follows each point, so that one solve serves the data and all draws."""
    weights = np.ones(len(design)) if sigma is None else 1 / sigma
    weighted = design * weights[:, None]
    scale = np.linalg.norm(weighted, axis=0)  # the powers of a small x differ by many decades
    solution, *_ = scipy.linalg.lstsq(weighted / scale, np.diag(weights), cond=1e-14)
    return solution / scale[:, None]


def polynomial(
    x: np.ndarray,
    y: np.ndarray,
    sigma: np.ndarray | None,
    degree: int,
    draws: np.ndarray | None = None,
) -> Solution:
    """Coefficients from the constant up. `draws` resamples y where its points share noise."""
    design = np.vander(x, degree + 1, increasing=True)
    response = _response(design, sigma)
    parameters = response @ y
    dof = len(x) - degree - 1
    chi2, scatter = _chi2_and_noise(y - design @ parameters, sigma, dof)
    if draws is None and scatter is not None:
        draws = y + scatter * noise(len(x))
    return Solution(parameters, None if draws is None else draws @ response.T, chi2, dof)


def line(x: np.ndarray, x_sigma: np.ndarray, y: np.ndarray, sigma: np.ndarray | None) -> Solution:
    """A straight line through points that are uncertain in x too, by effective variances."""
    if sigma is None:
        return polynomial(x, y, None, 1)
    design = np.vander(x, 2, increasing=True)
    effective = sigma
    for _ in range(5):
        _, slope = _response(design, effective) @ y
        effective = np.hypot(sigma, slope * x_sigma)
    return polynomial(x, y, effective, 1)


def power_law(x: np.ndarray, y: np.ndarray, sigma: np.ndarray | None) -> Solution:
    """p and A of y = A x^p."""
    clear = y > (0 if sigma is None else 2 * sigma)
    if clear.sum() < 2:
        raise NoFit("fewer than two values stand clear of zero")
    centre = np.log(x).mean()
    log_x = np.log(x) - centre
    weights = np.ones(len(x)) if sigma is None else (sigma.min() / sigma) ** 2

    # On noisy data, scipy.optimize.newton loses draws to NaN. SciPy's safe solvers take 14 times
    # (elementwise.find_minimum) to 1000 times (least_squares on each draw) as long as this.
    def gauss_newton(y: np.ndarray, p: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """(p, A) for each row of y, and the last step in p. At a given p, A has a closed form."""
        for _ in range(steps):
            powers = np.exp(p[:, None] * log_x)
            norm = powers**2 @ weights
            A = (y * powers) @ weights / norm
            mean_log_x = powers**2 @ (weights * log_x) / norm
            slope = powers * (log_x - mean_log_x[:, None])
            residuals = y - A[:, None] * powers
            step = (residuals * slope) @ weights / (A * (slope**2 @ weights))
            p = p + np.clip(np.nan_to_num(step), -_MAX_STEP, _MAX_STEP)
            p = np.clip(p, -_MAX_EXPONENT, _MAX_EXPONENT)
            if abs(step).max() < 1e-9:
                break
        return np.column_stack([p, A * np.exp(-p * centre)]), step

    with np.errstate(all="ignore"):
        guess = np.polyfit(log_x[clear], np.log(y[clear]), 1)[:1]
        (best,), (last_step,) = gauss_newton(y[None], guess, 200)
        p, A = best
        if not (abs(last_step) < 1e-6 and A > 0):
            raise NoFit("the values follow no power law")
        dof = len(x) - 2
        chi2, scatter = _chi2_and_noise(y - A * x**p, sigma, dof)
        if scatter is None:
            return Solution(best, None, chi2, dof)
        draws, _ = gauss_newton(y + scatter * noise(len(x)), np.full(DRAWS, p), 10)
    return Solution(best, draws, chi2, dof)
