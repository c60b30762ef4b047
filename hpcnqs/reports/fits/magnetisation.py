"""The magnetisation curve: a field h selects the Sz with the least E(Sz) − h·Sz."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from hpcnqs.models import Model
from hpcnqs.reports.fits import least_squares
from hpcnqs.reports.fits.fit import DataPoint, Fit, arrays
from hpcnqs.reports.fits.states import PooledState, grouped, surest
from hpcnqs.reports.physics import Physics
from hpcnqs.reports.rows import Value
from hpcnqs.spins.sector import ANY
from hpcnqs.spins.terms import xxz_bonds

_LEAST_SECTORS = 3


@dataclass(frozen=True)
class Step:
    """A corner of the lower convex hull of E(Sz). A field is None where no run bounds it."""

    energy: DataPoint  # at x = Sz
    magnetisation: Fraction  # of the saturated one
    begins: Value | None
    ends: Value | None
    width: Value | None


@dataclass(frozen=True)
class Magnetisation:
    physics: Physics
    L: int | None
    steps: list[Step]
    missing: list[float]  # values of Sz
    partly_searched: list[float]

    @property
    def cautions(self) -> list[str]:
        found = []
        if self.missing:
            found.append(
                f"there is no trusted energy at Sz = {_listed(self.missing)}, so steps may be "
                "missing, and the widths are only upper bounds"
            )
        if self.partly_searched:
            found.append(
                f"only some momenta were searched at Sz = {_listed(self.partly_searched)}, so "
                f'the energy may be too high there; sector.momentum = "{ANY}" searches all'
            )
        return found

    def plateaus(self) -> Iterator[Fit]:
        """The steps that are wider than two error bars."""
        for number, step in enumerate(self.steps):
            if step.begins and step.ends and step.width and step.width.is_positive:
                sz = step.energy.x
                yield Fit(
                    "plateau",
                    "width",
                    self.physics.adding("sector.sz", int(sz) if sz % 1 == 0 else sz),
                    self.L,
                    form="the range of fields in which this Sz is the lowest",
                    points=[each.energy for each in self.steps[max(number - 1, 0) : number + 2]],
                    value=step.width,
                    notes=self.cautions,
                    details={
                        "magnetisation": float(step.magnetisation),
                        "begins": step.begins._asdict(),
                        "ends": step.ends._asdict(),
                    },
                )


def _listed(values: Sequence[float]) -> str:
    """As in "2, 5 to 17"."""
    stretches = grouped(enumerate(values), lambda pair: pair[1] - pair[0]).values()
    ends = [(stretch[0][1], stretch[-1][1]) for stretch in stretches]
    return ", ".join(f"{a:g}" if a == b else f"{a:g} to {b:g}" for a, b in ends)


def magnetisations(states: Sequence[PooledState]) -> Iterator[Magnetisation]:
    having = (state for state in states if state.sites and state.quoted("energy"))
    for (physics, L), here in grouped(having, lambda s: (s.physics.without("sector"), s.L)).items():
        # A user's model may hold a field of its own, and then −Sz does not stand for Sz.
        usable = [
            s for s in here if s.physics["sector.sz"] >= 0 or physics.model_class is not Model
        ]
        by_sz = grouped(usable, lambda state: abs(state.physics["sector.sz"]))
        if len(by_sz) >= _LEAST_SECTORS:
            yield _curve(physics, L, here[0].sites or 0, by_sz)


def _curve(
    physics: Physics, L: int | None, sites: int, by_sz: dict[float, list[PooledState]]
) -> Magnetisation:
    model, top = physics.built(L), sites / 2
    points = [_lowest(sz, by_sz[sz]) for sz in sorted(by_sz)]
    if model and top not in by_sz:
        _, _, along_z = xxz_bonds(model.terms())
        points.append(DataPoint("fully polarised", top, Value(float(along_z.sum()) / 4, 0.0), ()))
    known = {point.x for point in points}
    missing = [sz for sz in np.arange(top % 1, top + 1).tolist() if sz not in known]
    momenta = math.prod(model.space_group.momenta) if model else math.inf
    partly = [sz for sz in sorted(by_sz) if not _has_every_momentum(by_sz[sz], momenta)]
    return Magnetisation(physics, L, list(_steps(points, sites)), missing, partly)


def _lowest(sz: float, states: Sequence[PooledState]) -> DataPoint:
    """Over the sectors of this Sz that were run."""
    by_sector = (surest(same, "energy") for same in grouped(states, lambda s: s.physics).values())
    state, energy = min(filter(None, by_sector), key=lambda pair: pair[1].mean)
    return DataPoint(f"Sz = {sz:g}", sz, energy, state.rows, state.notes)


def _has_every_momentum(states: Sequence[PooledState], count: float) -> bool:
    free = [s.physics for s in states if s.physics == s.physics.without("sector.characters")]
    searched = {physics.momentum or physics["sector.momentum"] for physics in free}
    return ANY in searched or len(searched) >= count


def _steps(points: Sequence[DataPoint], sites: int) -> Iterator[Step]:
    """Sz wins from the steepest slope that reaches it, to the flattest that leaves it."""
    sz, means, errors = arrays(points)
    noise = least_squares.noise(len(points)) * [error or 0 for error in errors]
    energies = np.vstack([means, means + noise])  # the data, then each draw

    def value(fields: np.ndarray) -> Value:
        return Value(
            float(fields[0]), least_squares.spread(fields[1:]) if None not in errors else None
        )

    for n, point in enumerate(points):
        slopes = np.delete(energies - energies[:, [n]], n, axis=1) / np.delete(sz - sz[n], n)
        begins, ends = (
            slopes[:, :n].max(axis=1, initial=0),
            slopes[:, n:].min(axis=1, initial=np.inf),
        )
        has_begin, has_end = n > 0 or sz[0] < 1, n < len(points) - 1
        if ends[0] - begins[0] > 1e-9:
            yield Step(
                point,
                Fraction(round(2 * point.x), sites),
                value(begins) if has_begin else None,
                value(ends) if has_end else None,
                value(ends - begins) if has_begin and has_end else None,
            )
