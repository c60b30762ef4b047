"""Limits of infinite depth, zero variance and infinite size."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.polynomial import polynomial as poly

from hpcnqs.reports.fits import least_squares
from hpcnqs.reports.fits.fit import DataPoint, Fit, arrays, with_errors
from hpcnqs.reports.fits.least_squares import NoFit, Solution, sigmas
from hpcnqs.reports.fits.states import PooledState, grouped, is_above, ladder, surest
from hpcnqs.reports.rows import Value, count_of_layers

Solver = Callable[[Sequence[DataPoint]], Solution]
QUANTITIES = ("energy_per_site", "m2", "m_p", "order_parameter", "gap")
_QUADRATIC = "a + b/L + c/L²"


def limits(states: Sequence[PooledState]) -> Iterator[Fit]:
    only_total = [s for s in states if "energy" in s.values and "energy_per_site" not in s.values]
    for physics in dict.fromkeys(s.physics for s in only_total if s.L and s.physics.is_ground):
        reason = "needs the column sites, since the model is not built in"
        yield Fit("size", "energy_per_site", physics, reason=reason)
    for quantity in QUANTITIES:
        having = (state for state in states if quantity in state.values or state.limit(quantity))
        for physics, family in grouped(having, lambda state: state.physics).items():
            if quantity not in ("energy_per_site", "gap") and not physics.is_ground:
                continue
            sizes = []
            for L, here in grouped(family, lambda state: state.L).items():
                depth = None
                if trained := [state for state in here if quantity in state.values]:
                    yield (depth := _depth_fit(trained, quantity))
                    if quantity != "gap":  # its two states have different variances
                        yield _variance_fit(trained, quantity)
                if L and (point := _size_point(L, here, quantity, depth)):
                    sizes.append(point)
            if quantity == "gap" or physics.is_ground:
                yield from _size_fits(
                    functools.partial(Fit, quantity=quantity, physics=physics), sizes
                )


def _layers(count: int | None) -> str:
    return count_of_layers(count) if count else "one depth"


def _depth_fit(states: Sequence[PooledState], quantity: str) -> Fit:
    fit = Fit("layers", quantity, states[0].physics, states[0].L, form="a + b/layers")
    rungs = ladder(states)
    points = [
        DataPoint(_layers(s.layers), 1 / (s.layers or 1), s.values[quantity], s.rows, s.notes)
        for s in rungs
    ]
    if any(is_above(b.energy, a.energy) for a, b in itertools.pairwise(rungs)):
        at = f" at L = {fit.L}" if fit.L else ""
        fit.notes.append(f"a deeper network has a higher energy{at}, so it has not converged")
    return fitted(fit, points, polynomial(1), 2, "depths of one width and patch size")


def _variance_fit(states: Sequence[PooledState], quantity: str) -> Fit:
    fit = Fit("variance", quantity, states[0].physics, states[0].L, form="a + b·Var(H)/N")
    has_sites = any("variance_per_site" in state.values for state in states)
    key = "variance_per_site" if has_sites else "variance"
    states = [state for state in states if key in state.values]
    if not states:
        fit.reason = "the table has no variance"
        return fit
    rungs = ladder(states)
    points = []
    for state in rungs if len(rungs) > 1 else states:
        x, x_error = state.values[key]
        y = state.values[quantity]
        points.append(
            DataPoint(_layers(state.layers), x, y, state.rows, state.notes, x_error or 0.0)
        )

    def solve(points: Sequence[DataPoint]) -> Solution:
        x, y, errors = arrays(points)
        if np.ptp(x) <= 3 * np.hypot(points[0].x_error, points[-1].x_error):
            raise NoFit("the variances differ by less than three error bars")
        return least_squares.line(x, np.array([p.x_error for p in points]), y, sigmas(errors))

    return fitted(fit, points, solve, 2, "networks with a variance")


def _size_point(
    L: int, states: Sequence[PooledState], quantity: str, depth: Fit | None
) -> DataPoint | None:
    """The surest limit. Without one as in Fig. 7a: infinite depth, and else the deepest run."""
    if not (chosen := surest(states, quantity)):
        return None
    state, value = chosen
    if depth and depth.value and not state.limit(quantity):
        if depth.chi2 is None:
            # A scatter about so few points is no error bar to weigh another fit with.
            error = depth.points[0].value.error
            notes = []
        else:
            error = depth.value.error
            notes = depth.notes + [note for point in depth.points for note in point.notes]
        value = Value(depth.value.mean, error)
        return DataPoint(f"L = {L}, infinite depth", 1 / L, value, tuple(depth.rows), tuple(notes))
    label = f"L = {L}, {_layers(state.layers)}" if state.layers else f"L = {L}"
    return DataPoint(label, 1 / L, value, state.rows, state.notes)


def _size_fits(new: Callable[..., Fit], points: Sequence[DataPoint]) -> Iterator[Fit]:
    """`points` are against 1/L."""
    quantity = new("").quantity
    if quantity == "energy_per_site" and not new("").physics.is_open:  # an edge adds a term in 1/L
        squared = [replace(p, x=p.x**2) for p in points]
        yield fitted(new("size", form="a + b/L²"), squared, polynomial(1), 2, "sizes")
        return
    if quantity == "order_parameter" and new("").physics["model.lattice"] == "chain":
        yield new("size", reason="on a chain, S(k)/N is no polynomial in 1/L")
        return
    kind = "gap" if quantity == "gap" else "size"
    limit = fitted(new(kind, form=_QUADRATIC), points, polynomial(2), 3, "sizes")
    yield limit
    if quantity == "gap":
        scaled = [replace(p, value=p.value.times(1 / p.x)) for p in points]
        fit = new("gap-times-L", form="Δ·L = a + b/L")
        if limit.value and limit.value.error and limit.value.is_positive:
            fit.points = scaled
            fit.reason = "the gap stays open, so Δ·L has no limit"
            yield fit
        else:
            yield fitted(fit, scaled, polynomial(1), 2, "sizes")
    elif quantity in ("m2", "m_p"):
        critical = fitted(new("critical", form="A·L^−(1 + η)"), points, _critical, 2, "sizes")
        if critical.value:
            eta, A = critical.coefficients
            critical.curve = lambda x: A * x ** (1 + eta)
        yield critical


def polynomial(degree: int) -> Solver:
    def solve(points: Sequence[DataPoint]) -> Solution:
        x, y, errors = arrays(points)
        return least_squares.polynomial(x, y, sigmas(errors), degree)

    return solve


def _critical(points: Sequence[DataPoint]) -> Solution:
    """Eq. 9, for η and A."""
    x, y, errors = arrays(points)
    solution = least_squares.power_law(x, y, sigmas(errors))
    return solution._replace(parameters=solution.parameters - [1, 0])


def fitted(fit: Fit, points: Sequence[DataPoint], solve: Solver, needs: int, of: str) -> Fit:
    """The first parameter is the fit's value. The point at the largest x is the smallest system."""

    def value(solution: Solution) -> Value:
        return Value(float(solution.parameters[0]), solution.error(0))

    def work(fit: Fit) -> None:
        fit.points = sorted(with_errors(fit, points), key=lambda point: -point.x)
        if len(fit.points) < needs:
            usable = " with error bars" if len(fit.points) < len(points) else ""
            raise NoFit(f"needs {needs} {of}{usable}, and has {len(fit.points)}")
        solution = solve(fit.points)
        fit.value = value(solution)
        fit.chi2, fit.dof = solution.chi2, solution.dof
        fit.coefficients = solution.parameters.tolist()
        fit.curve = lambda x: poly.polyval(x, solution.parameters)
        if fit.is_poor and fit.uses_limits:
            # The points' errors cover the truth, so it is the form that is wrong.
            factor = math.sqrt((fit.chi2 or 0) / fit.dof)
            fit.value = Value(fit.value.mean, fit.value.times(factor).error)
            fit.notes.append(f"the error is widened {factor:.2g} times, by the root of χ²/dof")
        if solution.chi2 is None:
            how = "the error is from the scatter about it" if solution.dof else "it has no error"
            fit.notes.append(f"the values have no error bars, so the fit is unweighted and {how}")
        if solution.dof:
            with contextlib.suppress(NoFit):
                fit.without_smallest = value(solve(fit.points[1:]))

    return fit.attempt(work)
