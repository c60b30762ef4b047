"""Where the correlation ratios of two sizes cross, and the limit of those crossings."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial as poly

from hpcnqs.reports.fits import least_squares
from hpcnqs.reports.fits.fit import DataPoint, Fit, arrays, with_errors
from hpcnqs.reports.fits.least_squares import NoFit, chance, sigmas, spread
from hpcnqs.reports.fits.states import PooledState, grouped, surest
from hpcnqs.reports.physics import Physics
from hpcnqs.reports.rows import Value

RATIOS = ("r_neel", "r_plaquette", "correlation_ratio")
_CLEAR = 2.0  # error bars by which the curves must part on both sides of a crossing
_DEGREE = 4  # a cubic leaves a bias on S-shaped curves that χ² does not show
_ACCEPTABLE = 0.05  # the chance of a window's χ², below which the window narrows
_HALVINGS = 28
Curves = dict[int, list[DataPoint]]  # by size, each in order of the coupling


@dataclass
class Crossing:
    fit: Fit
    rising: bool  # the larger lattice has the larger ratio above the crossing
    draws: np.ndarray | None


def along_the_axis(
    states: Sequence[PooledState], quantity: str
) -> dict[tuple[Physics, int | None], list[DataPoint]]:
    """The surest run at each coupling, in order of the coupling, for each cluster and sector."""
    found: dict[tuple[Physics, int | None], list[DataPoint]] = {}
    for (physics, L), here in grouped(states, lambda state: (state.physics, state.L)).items():
        coupling = physics.coupling
        if coupling is None or not (chosen := surest(here, quantity)):
            continue
        state, value = chosen
        label = f"L = {L} at {coupling:g}" if L else f"at {coupling:g}"
        point = DataPoint(label, coupling, value, state.rows, state.notes)
        found.setdefault((physics.without(physics.axis), L), []).append(point)
    return {line: sorted(points, key=lambda point: point.x) for line, points in found.items()}


def curves(states: Sequence[PooledState], ratio: str) -> dict[Physics, Curves]:
    """Those of the ground states, as in Fig. 7b."""
    lines = along_the_axis([s for s in states if s.L and s.physics.is_ground], ratio)
    return {
        physics: {L: lines[physics, L] for L in sorted(L or 0 for _, L in sizes)}
        for physics, sizes in grouped(lines, lambda line: line[0]).items()
    }


def crossings(states: Sequence[PooledState]) -> Iterator[Fit]:
    for ratio in RATIOS:
        uncoupled = [s for s in states if ratio in s.values and s.physics.coupling is None]
        for physics in dict.fromkeys(state.physics.model for state in uncoupled):
            yield Fit("crossing", ratio, physics, reason=f"needs the column {physics.axis}")
        for physics, by_size in curves(states, ratio).items():
            if len(by_size) < 2:
                yield Fit("crossing", ratio, physics, reason="needs 2 sizes, and has 1")
            found: list[Crossing] = []
            for sizes in itertools.combinations(by_size, 2):
                try:
                    pair = _pair_crossings(ratio, physics, {L: by_size[L] for L in sizes})
                except NoFit as error:
                    yield Fit("crossing", ratio, physics, sizes=sizes, reason=str(error))
                else:
                    found += pair
                    yield from (crossing.fit for crossing in pair)
            for alike in grouped(found, lambda crossing: crossing.rising).values() or [[]]:
                yield _limit(Fit("crossing-limit", ratio, physics, form="a + b/L_m"), alike)


class _Curve:
    """One size. Its noise is its own, and the same in every pair that it belongs to."""

    def __init__(self, L: int, points: Sequence[DataPoint]) -> None:
        self.points = points
        self.x, self.y, errors = arrays(points)
        self.sigma = sigmas(errors)
        self.noise = least_squares.noise(len(points), L) * (0 if self.sigma is None else self.sigma)

    def interpolated(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sigma = 0 * self.x if self.sigma is None else self.sigma
        return np.interp(x, self.x, self.y), np.interp(x, self.x, sigma)

    def polynomial_near(
        self, low: float, high: float, centre: float, degree: int
    ) -> tuple[least_squares.Solution, list[DataPoint]]:
        """A polynomial in x − centre, on the widest window around [low, high] that it describes."""
        first = np.flatnonzero(self.x <= low)[-1]
        last = np.flatnonzero(self.x >= high)[0]
        start, stop = 0, len(self.x) - 1
        while True:
            part = slice(start, stop + 1)
            solution = least_squares.polynomial(
                self.x[part] - centre,
                self.y[part],
                None if self.sigma is None else self.sigma[part],
                min(degree, stop - start),
                self.y[part] + self.noise[:, part],
            )
            fits = solution.chi2 is not None and chance(solution.dof, solution.chi2) > _ACCEPTABLE
            if fits or not solution.dof or (start, stop) == (first, last):
                return solution, list(self.points[part])
            if stop == last or (start < first and centre - self.x[start] > self.x[stop] - centre):
                start += 1
            else:
                stop -= 1


def _pair_crossings(ratio: str, physics: Physics, by_size: Curves) -> list[Crossing]:
    scratch = Fit("crossing", ratio, physics)
    usable = set(with_errors(scratch, [point for each in by_size.values() for point in each]))
    kept = {L: [point for point in each if point in usable] for L, each in by_size.items()}
    if min(map(len, kept.values())) < 2:
        raise NoFit("needs 2 couplings at each size")
    small, large = (_Curve(L, points) for L, points in kept.items())
    x = np.union1d(small.x, large.x)
    x = x[(x >= max(small.x[0], large.x[0])) & (x <= min(small.x[-1], large.x[-1]))]
    if len(x) < 2:
        raise NoFit("the two sizes have no range of couplings in common")
    lower, lower_error = small.interpolated(x)
    upper, upper_error = large.interpolated(x)
    gap = upper - lower
    clear = np.flatnonzero(abs(gap) > _CLEAR * np.hypot(lower_error, upper_error) + 1e-12)
    brackets = [(i, j) for i, j in itertools.pairwise(clear) if gap[i] * gap[j] < 0]
    span = f"between {x[0]:g} and {x[-1]:g}"
    if not brackets and gap.min() <= 0 <= gap.max():
        raise NoFit(f"the curves meet {span}, but do not part by two error bars on both sides")
    if not brackets:
        raise NoFit(f"the curves do not cross {span}")
    if len(brackets) > 2:
        raise NoFit(f"the curves cross {len(brackets)} times {span}")
    found = []
    for i, j in brackets:
        fit = Fit("crossing", ratio, physics, sizes=tuple(by_size), notes=list(scratch.notes))
        fit.form = "a polynomial of up to fourth degree through each size"
        found.append(_located(fit, small, large, (x[i], x[j]), (gap[i], gap[j])))
    return found


def _roots(
    a: least_squares.Solution,
    b: least_squares.Solution,
    ends: tuple[float, float],
    centre: float,
    rising: bool,
) -> np.ndarray:
    """Of b − a: the data's, then each draw's."""
    assert a.draws is not None and b.draws is not None
    difference = np.zeros((_DEGREE + 1, 1 + len(a.draws)))
    difference[: len(b.parameters)] += np.vstack([b.parameters, b.draws]).T
    difference[: len(a.parameters)] -= np.vstack([a.parameters, a.draws]).T
    return roots(difference, ends, centre, rising)


def roots(
    polynomials: np.ndarray, ends: tuple[float, float], centre: float, rising: bool
) -> np.ndarray:
    """Of each column's polynomial in x − centre, by bisection. Without one, the nearer end."""
    found = np.full(polynomials.shape[1], np.mean(ends))
    for halving in range(2, _HALVINGS):
        past = (poly.polyval(found - centre, polynomials, tensor=False) > 0) == rising
        found -= np.where(past, 1, -1) * np.ptp(ends) / 2**halving
    return found


def _located(
    fit: Fit, small: _Curve, large: _Curve, ends: tuple[float, float], gaps: tuple[float, float]
) -> Crossing:
    low, high = ends
    centre = low + (high - low) * gaps[0] / (gaps[0] - gaps[1])
    rising = bool(gaps[1] > 0)
    a, a_points = small.polynomial_near(low, high, centre, _DEGREE)
    b, b_points = large.polynomial_near(low, high, centre, _DEGREE)
    zeros = _roots(a, b, ends, centre, rising)
    if min(zeros[0] - low, high - zeros[0]) < 1e-6 * (high - low):
        raise NoFit(f"the curves are too irregular between {low:g} and {high:g} to interpolate")
    noisy = a.chi2 is not None or b.chi2 is not None
    degree = max(len(a.parameters), len(b.parameters)) - 1
    if degree == 1:
        fit.notes.append("two couplings allow only straight lines, whose error is not known")
    elif noisy and not (a.dof and b.dof):
        # No χ² tests the interpolation. What its last degree clearly changes counts as an error.
        simpler = [
            curve.polynomial_near(low, high, centre, degree - 1)[0] for curve in (small, large)
        ]
        change = zeros - _roots(simpler[0], simpler[1], ends, centre, rising)
        if abs(change[0]) > 3 * spread(change[1:]):
            # Of bent curves, three couplings tell little more than the interval.
            doubt = abs(change[0]) if degree > 2 else (high - low) / 12**0.5
            zeros[1:] += doubt * least_squares.noise(1)[:, 0]
            fit.notes.append(f"the couplings are far apart, which adds {doubt:.2g} to the error")
    fit.value = Value(float(zeros[0]), spread(zeros[1:]) if noisy else None)
    fit.chi2 = (a.chi2 or 0) + (b.chi2 or 0) if noisy else None
    fit.dof = a.dof + b.dof
    fit.points = a_points + b_points
    fit.curve = lambda x: poly.polyval(x - centre, b.parameters)
    if not noisy:
        fit.notes.append("the values have no error bars, so the crossing has none")
    return Crossing(fit, rising, zeros[1:] if noisy else None)


def _limit(fit: Fit, found: Sequence[Crossing]) -> Fit:
    def solved(some: Sequence[Crossing]) -> tuple[list[DataPoint], least_squares.Solution]:
        points = [
            DataPoint(
                f"L = {f.sizes[0]} and {f.sizes[1]}", 2 / sum(f.sizes), f.value, tuple(f.rows)
            )
            for f in (crossing.fit for crossing in some)
            if f.value
        ]
        distinct = len({point.x for point in points})
        if distinct < 2:
            raise NoFit(f"needs crossings at 2 mean sizes, and has {distinct}")
        x, y, errors = arrays(points)
        each = [crossing.draws for crossing in some if crossing.draws is not None]
        draws = np.column_stack(each) if each else None
        return points, least_squares.polynomial(x, y, sigmas(errors), 1, draws)

    def work(fit: Fit) -> None:
        usable = [crossing for crossing in found if crossing.draws is not None] or found
        fit.points, solution = solved(usable)
        fit.value = Value(float(solution.parameters[0]), solution.error(0))
        fit.chi2, fit.dof = solution.chi2, solution.dof
        fit.coefficients = solution.parameters.tolist()
        fit.curve = lambda x: poly.polyval(x, solution.parameters)
        fit.notes.append("pairs share sizes, which the error allows for and χ² does not")
        smallest = min(crossing.fit.sizes[0] for crossing in usable)
        larger = [crossing for crossing in usable if smallest not in crossing.fit.sizes]
        if len({sum(crossing.fit.sizes) for crossing in larger}) > 1:
            other = solved(larger)[1]
            fit.without_smallest = Value(float(other.parameters[0]), other.error(0))

    return fit.attempt(work)
