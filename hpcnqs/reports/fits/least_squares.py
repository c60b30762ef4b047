"""Weighted fits, with errors from Gaussian resampling of the data."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

DRAWS = 4000
_SEED = 20231128
_ONE_SIGMA = (15.865, 84.135)  # percentiles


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


def sigmas(errors: Sequence[float | None]) -> np.ndarray | None:
    """An exact value among noisy ones pins the fit. Without any error bar, weights are equal."""
    sigma = np.array([error or 0.0 for error in errors])
    return np.where(sigma > 0, sigma, 1e-4 * sigma[sigma > 0].min()) if sigma.any() else None


def projector(design: np.ndarray, sigma: np.ndarray | None) -> np.ndarray:
    """The [parameter, point] matrix that takes data to the best parameters."""
    weights = np.ones(len(design)) if sigma is None else 1 / sigma
    weighted = design * weights[:, None]
    scale = np.linalg.norm(weighted, axis=0)
    return np.linalg.pinv(weighted / scale, rcond=1e-14) * weights / scale[:, None]


def _judged(
    residuals: np.ndarray, sigma: np.ndarray | None, dof: int
) -> tuple[float | None, np.ndarray | None]:
    """χ², and the noise to resample with: the error bars, or else the scatter about the fit."""
    if sigma is not None:
        return float(np.sum((residuals / sigma) ** 2)) if dof else 0.0, sigma
    return None, np.full(len(residuals), np.sqrt(np.sum(residuals**2) / dof)) if dof else None


def polynomial(
    x: np.ndarray,
    y: np.ndarray,
    sigma: np.ndarray | None,
    degree: int,
    draws: np.ndarray | None = None,
) -> Solution:
    """Coefficients from the constant up. `draws` resamples y where its points share noise."""
    design = np.vander(x, degree + 1, increasing=True)
    solve, dof = projector(design, sigma), len(x) - degree - 1
    parameters = solve @ y
    chi2, scatter = _judged(y - design @ parameters, sigma, dof)
    if draws is None and scatter is not None:
        draws = y + scatter * noise(len(x))
    return Solution(parameters, None if draws is None else draws @ solve.T, chi2, dof)


def line(x: np.ndarray, x_sigma: np.ndarray, y: np.ndarray, sigma: np.ndarray | None) -> Solution:
    """A straight line through points that are uncertain in x too, by effective variances."""
    if sigma is None:
        return polynomial(x, y, None, 1)
    effective = sigma
    for _ in range(5):
        slope = projector(np.vander(x, 2, increasing=True), effective)[1] @ y
        effective = np.hypot(sigma, slope * x_sigma)
    return polynomial(x, y, effective, 1)


def power_law(x: np.ndarray, y: np.ndarray, sigma: np.ndarray | None) -> Solution:
    """p and A of y = A x^p."""
    clear = y > (0 if sigma is None else 2 * sigma)
    if clear.sum() < 2:
        raise NoFit("fewer than two values stand clear of zero")
    centre = np.log(x).mean()
    log_x, w = np.log(x) - centre, np.ones(len(x)) if sigma is None else (sigma.min() / sigma) ** 2

    def descend(y: np.ndarray, p: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton in p for each row of y, with A solved exactly. Also the last step."""
        for _ in range(steps):
            f = np.exp(p[:, None] * log_x)
            norm = f**2 @ w
            A = (y * f) @ w / norm
            slope = f * (log_x - (f**2 @ (w * log_x) / norm)[:, None])
            step = ((y - A[:, None] * f) * slope) @ w / (A * (slope**2 @ w))
            p = np.clip(p + np.clip(np.nan_to_num(step), -0.5, 0.5), -30, 30)
            if abs(step).max() < 1e-9:
                break
        return np.c_[p, A * np.exp(-p * centre)], step

    with np.errstate(all="ignore"):
        guess = np.polyfit(log_x[clear], np.log(y[clear]), 1)[:1]
        (best,), (step,) = descend(y[None], guess, 200)
        if not (abs(step) < 1e-6 and best[1] > 0):
            raise NoFit("the values follow no power law")
        chi2, scatter = _judged(y - best[1] * x ** best[0], sigma, dof := len(x) - 2)
        if scatter is None:
            return Solution(best, None, chi2, dof)
        draws, _ = descend(y + scatter * noise(len(x)), np.full(DRAWS, best[0]), 10)
    return Solution(best, draws, chi2, dof)
