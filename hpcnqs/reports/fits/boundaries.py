"""Where an extrapolated order parameter vanishes."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hpcnqs.reports.fits.fit import DataPoint, Fit
from hpcnqs.reports.physics import Physics
from hpcnqs.reports.rows import Value

ORDER_PARAMETERS = ("m2", "m_p", "order_parameter")


def extrapolated(fits: Sequence[Fit], quantity: str) -> dict[Physics, list[DataPoint]]:
    """The infinite-size values of each model, in order of the coupling."""
    points = defaultdict(list)
    for fit in fits:
        x = fit.physics.coupling
        if (fit.kind, fit.quantity) == ("size", quantity) and fit.value and x is not None:
            point = DataPoint(f"at {x:g}", x, fit.value, tuple(fit.rows))
            points[fit.physics.without(fit.physics.axis)].append(point)
    return {physics: sorted(found, key=lambda point: point.x) for physics, found in points.items()}


def boundaries(fits: Sequence[Fit]) -> Iterator[Fit]:
    for quantity in ORDER_PARAMETERS:
        for physics, found in extrapolated(fits, quantity).items():
            points = _without_imprecise([point for point in found if point.value.error is not None])
            edges = [
                (a, b)
                for a, b in itertools.pairwise(points)
                if a.value.is_positive != b.value.is_positive
            ]
            if reason := _why_not(points, len(edges)):
                yield Fit("boundary", quantity, physics, reason=reason)
                continue
            for a, b in edges:
                yield Fit(
                    "boundary",
                    quantity,
                    physics,
                    form="midway between an ordered coupling and one that is not",
                    points=[a, b],
                    value=Value((a.x + b.x) / 2, (b.x - a.x) / 2),
                    notes=["the error is half the distance between those two couplings"],
                )


def _without_imprecise(points: Sequence[DataPoint]) -> list[DataPoint]:
    """A limit that fits zero, but also its nearest ordered neighbour, is only imprecise."""
    ordered = [point for point in points if point.value.is_positive]

    def is_lower(point: DataPoint) -> bool:
        near = min(ordered, key=lambda other: abs(other.x - point.x)).value
        error = math.hypot(near.error or 0, point.value.error or 0)
        return near.mean - point.value.mean > 2 * error

    return [point for point in points if not ordered or point in ordered or is_lower(point)]


def _why_not(points: Sequence[DataPoint], edges: int) -> str:
    if len(points) < 2:
        return f"needs a precise limit at 2 couplings, and has {len(points)}"
    if edges == 0:
        where = "every" if points[0].value.is_positive else "no"
        return f"the limit is two error bars above zero at {where} coupling"
    return f"the order comes and goes {edges} times along the coupling" if edges > 2 else ""
