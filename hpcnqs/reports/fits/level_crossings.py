"""Where two levels of one cluster cross, and the limit of those crossings in size."""

import itertools
import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction

import numpy as np

from hpcnqs.reports.fits import least_squares
from hpcnqs.reports.fits.crossings import along_the_axis, roots
from hpcnqs.reports.fits.fit import DataPoint, Fit, arrays
from hpcnqs.reports.fits.gaps import difference
from hpcnqs.reports.fits.least_squares import NoFit, sigmas, spread
from hpcnqs.reports.fits.limits import fitted, polynomial
from hpcnqs.reports.fits.states import PooledState
from hpcnqs.reports.physics import IMPLIED, Physics, describe
from hpcnqs.reports.rows import Value

_CLEAR = 2.0  # error bars by which the levels must part on both sides of a crossing
Levels = dict[Physics, list[DataPoint]]  # total energies by sector, each in order of the coupling


def spectra(states: Sequence[PooledState]) -> dict[tuple[Physics, int | None], Levels]:
    """By model and cluster."""
    found: dict[tuple[Physics, int | None], Levels] = defaultdict(dict)
    for (physics, L), points in along_the_axis(states, "energy").items():
        found[physics.without("sector"), L][physics.without("model", "ansatz")] = points
    return {
        system: {sector: levels[sector] for sector in sorted(levels, key=_order)}
        for system, levels in found.items()
    }


def _order(sector: Physics) -> tuple[object, ...]:
    return abs(sector["sector.sz"]), sector.without("sector.level").sort_key(), sector.sort_key()


def level_name(sector: Physics) -> str:
    where = sector.without("model", "ansatz", "sector.sz").where()
    sz = {} if "sector.spin" in where else {"sector.sz": sector["sector.sz"]}
    return describe(sz | dict(sorted(where.items(), key=lambda pair: pair[0] != "sector.spin")))


def apart(upper: Sequence[DataPoint], lower: Sequence[DataPoint]) -> list[DataPoint]:
    """The difference, at the couplings that both have."""
    at = {point.x: point for point in lower}
    return [
        DataPoint(a.label, a.x, difference(a.value, b.value), a.rows + b.rows, a.notes + b.notes)
        for a in upper
        if (b := at.get(a.x))
    ]


def level_crossings(states: Sequence[PooledState]) -> Iterator[Fit]:
    families: dict[tuple[Physics, Hashable, str, bool], list[Fit]] = defaultdict(list)
    for (physics, L), levels in spectra(states).items():
        for first, second in itertools.combinations(levels, 2):
            if first.without("sector.level") == second.without("sector.level"):
                continue  # the levels of one sector are in order
            pair = f"{level_name(first)} with {level_name(second)}"
            for fit in _crossings(pair, physics, L, apart(levels[second], levels[first])):
                yield fit
                if fit.value and fit.rows[0].sites:
                    is_rising = fit.points[-1].value.mean > fit.points[0].value.mean
                    proportions = _proportions(fit.rows[0].physics)
                    families[physics.model, proportions, pair, is_rising].append(fit)
    for (model, proportions, pair, _), alike in families.items():
        shape = model if proportions == 1 else model.adding("model.proportions", str(proportions))
        yield _limit(Fit("level-crossing-limit", pair, shape, form="a + b/L²"), alike)


def _crossings(
    pair: str, physics: Physics, L: int | None, points: list[DataPoint]
) -> Iterator[Fit]:
    """Levels that keep their order give nothing."""
    signs = [
        np.sign(mean) * (abs(mean) > _CLEAR * (error or 0) + 1e-9)
        for mean, error in (point.value for point in points)
    ]
    clear = np.flatnonzero(signs).tolist()
    brackets = [(i, j) for i, j in itertools.pairwise(clear) if signs[i] != signs[j]]
    if not brackets and 0 < len(clear) < len(points):
        reason = "the levels meet, but do not part by two error bars on both sides"
        yield Fit("level-crossing", pair, physics, L, reason=reason)
    for i, j in brackets:
        fit = Fit("level-crossing", pair, physics, L, points=points[i : j + 1])
        yield _located(fit, points[max(i - 1, 0) : j + 2])


def _located(fit: Fit, window: Sequence[DataPoint]) -> Fit:
    """A level has a kink where it meets another of its sector, so only near couplings serve."""
    ends, is_rising = (fit.points[0].x, fit.points[-1].x), fit.points[-1].value.mean > 0

    def root(points: Sequence[DataPoint], degree: int) -> tuple[float, float | None]:
        x, y, errors = arrays(points)
        solution = least_squares.polynomial(x - ends[0], y, sigmas(errors), degree)
        draws = [] if solution.chi2 is None or solution.draws is None else [solution.draws]
        found = roots(np.vstack([solution.parameters, *draws]).T, ends, ends[0], is_rising)
        return float(found[0]), spread(found[1:]) if draws else 0.0

    degree = min(len(window) - 1, 3)
    (mean, noise), (straight, _) = root(window, degree), root(fit.points, 1)
    doubt = abs(mean - straight) if degree > 1 else (ends[1] - ends[0]) / 12**0.5
    fit.value = Value(mean, float(np.hypot(noise or 0, doubt)))
    fit.form = f"the zero of a polynomial of degree {degree} through the levels' difference"
    fit.notes.append(f"interpolating between the couplings adds {doubt:.2g} to the error")
    return fit


def _proportions(physics: Physics) -> Hashable:
    """Equal for clusters that differ only in size. A tilted square counts as a square."""
    if extent := physics["model.extent"]:
        return Fraction(*json.loads(extent)) if physics.built(None) else extent
    if (periods := physics["model.periods"]) and physics.built(None):
        (a, b), (c, d) = json.loads(periods)
        is_square = physics["model.lattice"] == IMPLIED["model.lattice"]
        return 1 if is_square and (c, d) in ((-b, a), (b, -a)) else periods
    return periods or 1


def _limit(fit: Fit, crossings: Sequence[Fit]) -> Fit:
    def solve(points: Sequence[DataPoint]) -> least_squares.Solution:
        if len({point.x for point in points}) < len(points):
            raise NoFit("the levels cross more than once at one size")
        return polynomial(1)(points)

    points = [
        DataPoint(
            describe(each.physics.without(*fit.physics.where()).where(each.L)),
            _inverse_area(each),
            each.value,
            tuple(each.rows),
        )
        for each in crossings
        if each.value
    ]
    return fitted(fit, points, solve, 2, "sizes with this crossing")


def _inverse_area(crossing: Fit) -> float:
    """1/L², where L² counts the cells of a cluster that has no L."""
    if crossing.L:
        return 1 / crossing.L**2
    model = crossing.rows[0].physics.built(None)
    return (len(model.lattice().basis) if model else 1) / (crossing.rows[0].sites or 1)
