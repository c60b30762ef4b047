"""The order at the peak of S(k) is another quantity once the peak has moved."""

import math
from dataclasses import replace

from hpcnqs.reports.fits.fit import Fit
from hpcnqs.reports.rows import Row


def peak(row: Row) -> float | None:
    """|k|, which the peaks that a symmetry relates share."""
    x, y = row.values.get("peak_kx"), row.values.get("peak_ky")
    return round(math.hypot(x.mean, y.mean), 4) if x and y else None


def at_one_peak(fit: Fit) -> Fit:
    if fit.quantity not in ("order_parameter", "correlation_ratio") or fit.kind == "boundary":
        return fit
    if len({peak(row) for row in fit.rows} - {None}) < 2:
        return fit
    reason = "S(k) peaks at different k in its runs; does the order fit every cluster?"
    return replace(fit, value=None, curve=None, reason=reason)
