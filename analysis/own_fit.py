"""Fit m² again without the small lattices, in a form of your own: own_fit.py SWEEP_OR_TABLE"""

import sys

import numpy as np
from scipy.optimize import curve_fit

import hpcnqs

SMALLEST = 8


def form(x: np.ndarray, limit: float, slope: float) -> np.ndarray:
    return limit + slope * x


for fit in hpcnqs.fits(sys.argv[1]):
    if (fit["kind"], fit["quantity"]) == ("size", "m2"):
        # Each point is at x = 1/L, and already at infinite depth where the runs allow it.
        points = [(p["x"], p["mean"], p["error"]) for p in fit["points"] if p["x"] <= 1 / SMALLEST]
        if len(points) >= 2:
            x, y, error = np.transpose(points)
            best, covariance = curve_fit(form, x, y, sigma=error, absolute_sigma=True)
            print(f"{fit['where']}: m² = {best[0]:.4f} ± {covariance[0, 0] ** 0.5:.4f}")
