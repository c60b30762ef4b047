"""Which runs may enter a fit, and which of them are repeats of one another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from hpcnqs.reports.fits.least_squares import chance, sigmas
from hpcnqs.reports.physics import SHAPES, Physics
from hpcnqs.reports.rows import FURTHER_LEVELS, OF_A_LEVEL, Row, Value

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_NEEDED = ("model.J", "model.J2", "model.L", "model.h")  # by every row of a model, if any has them
_CLEAR = 5.0  # error bars


@dataclass(frozen=True, eq=False)
class PooledState:
    """One calculation, averaged over its seeds."""

    physics: Physics
    L: int | None
    values: dict[str, Value]
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()  # for every fit that it enters
    seeks_limits: bool = False

    @classmethod
    def of(cls, rows: Sequence[Row], values: dict[str, Value], *notes: str) -> "PooledState":
        return cls(
            rows[0].physics, rows[0].L, values, tuple(rows), notes, "energy_lanczos" in values
        )

    @property
    def layers(self) -> int | None:
        return self.rows[0].layers

    @property
    def sites(self) -> int | None:
        return self.rows[0].sites

    @property
    def shape(self) -> tuple[Any, ...]:
        """Depths compare only between networks that are otherwise alike."""
        method = self.rows[0].method
        return method.get("ansatz.patch"), method.get("ansatz.dim"), self.has_determinants

    @property
    def has_determinants(self) -> bool:
        return "ansatz.determinants" in self.rows[0].method

    @property
    def energy(self) -> Value | None:
        return self.values.get("energy_per_site") or self.values.get("energy")

    def limit(self, quantity: str) -> Value | None:
        return self.values.get(f"{quantity}_limit")

    def quoted(self, quantity: str) -> Value | None:
        """The limit. The trained state's value stands in only where none has been sought."""
        return self.limit(quantity) or (None if self.seeks_limits else self.values.get(quantity))

    def further_levels(self) -> list["PooledState"]:
        """Each as a state of its own, with `sector.level` among its settings."""
        found = []
        for n in FURTHER_LEVELS:
            names = {f"{q}_{n}{end}": q + end for q in OF_A_LEVEL for end in ("", "_limit")}
            values = {new: self.values[old] for old, new in names.items() if old in self.values}
            if not values:
                break
            found.append(
                replace(self, physics=self.physics.adding("sector.level", n), values=values)
            )
        return found

    def rank(self) -> tuple[float, float, str]:
        """The variational principle puts the lowest energy first; failing that, the most steps."""
        row = self.rows[0]
        energy = self.energy.mean if self.energy else np.inf
        steps = row.method.get("steps")
        return energy, -steps if isinstance(steps, int) else 0, row.name


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def states(rows: Sequence[Row]) -> tuple[list[PooledState], list[tuple[str, str]]]:
    """The states, and the name of each run that is left out with the reason."""
    usable, left_out = _usable(rows)
    found = []
    for same in grouped(usable, lambda r: (r.physics, r.L, frozenset(r.method.items()))).values():
        seeds = []
        copies = grouped(same, lambda row: (row.seed, frozenset(row.values.items())))
        for first, *repeats in copies.values():
            seeds.append(first)
            left_out += [(row.name, f"it repeats {first.name}") for row in repeats]
        seeds.sort(key=lambda row: row.name)
        names = ", ".join(row.name for row in seeds)
        if any(map(_disagree, grouped(seeds, lambda row: row.seed).values())):
            reason = f"{names} have the same settings and disagree; is a column missing?"
            left_out += [(row.name, reason) for row in seeds]
            continue
        values = {name: _pooled(name, column) for name, column in _columns(seeds).items()}
        notes = []
        if _disagree(seeds):
            notes.append(f"{names} are averaged as seeds, and differ by more than noise")
        found.append(PooledState.of(seeds, values, *notes))
    found.sort(key=lambda s: (s.physics.sort_key(), s.L or 0, s.layers or 0, s.rank()))
    return found, left_out


def _usable(rows: Sequence[Row]) -> tuple[list[Row], list[tuple[str, str]]]:
    given = {
        name: {key for row in alike for key in row.physics.where(row.L) if key in _NEEDED}
        for name, alike in grouped(rows, lambda row: row.physics["model.name"]).items()
    }
    hamiltonians = defaultdict(set)
    for row in rows:
        if row.fingerprint and not row.doubt:
            hamiltonians[_system(row)].add(row.fingerprint)
    usable, left_out = [], []
    for row in rows:
        blank = sorted(key for key in given[row.physics["model.name"]] if _lacks(row, key))
        if row.doubt:
            left_out.append((row.name, row.doubt))
        elif blank:
            left_out.append((row.name, f"it has no {blank[0]}"))
        elif len(hamiltonians[_system(row)]) > 1:
            reason = "runs with its settings have different Hamiltonians; was the model edited?"
            left_out.append((row.name, reason))
        elif not row.values:
            left_out.append((row.name, "it has no result"))
        else:
            usable.append(row)
    return usable, left_out


def _lacks(row: Row, key: str) -> bool:
    settings = row.physics.where(row.L)
    if key == "model.L":
        return not (key, *SHAPES) & settings.keys()
    return key not in settings if key == row.physics.own_axis else row.physics[key] is None


def _system(row: Row) -> tuple[Physics, int | None]:
    return row.physics.without("ansatz"), row.L


def _columns(rows: Sequence[Row]) -> dict[str, list[Value]]:
    names = dict.fromkeys(name for row in rows for name in row.values)
    return {name: [row.values[name] for row in rows if name in row.values] for name in names}


def _disagree(rows: Sequence[Row]) -> bool:
    return len(rows) > 1 and any(_mean(column)[1] < 1e-6 for column in _columns(rows).values())


def _pooled(name: str, values: Sequence[Value]) -> Value:
    """Seeds share the error of extrapolating, so that of a limit does not average out."""
    mean, error = _mean(values)[0]
    if name.endswith("_limit") and error is not None:
        error = max(error, min(value.error for value in values if value.error is not None))
    return Value(mean, error)


def _mean(values: Sequence[Value]) -> tuple[Value, float]:
    """The mean over seeds, and the chance that noise alone scatters them so far.

    Seeds end in different states, so each counts alike and their scatter may set the error.
    """
    values = [value for value in values if value.error is not None] or values
    if len(values) == 1:
        return values[0], 1.0
    n = len(values)
    y = np.array([value.mean for value in values])
    sigma = sigmas([value.error for value in values])
    scatter = float(y.std(ddof=1) / np.sqrt(n))
    if sigma is None:
        error = scatter if values[0].error is not None else None
        return Value(float(y.mean()), error), float(np.allclose(y, y[0], rtol=1e-9))
    chi2 = np.sum(((y - np.average(y, weights=sigma**-2)) / sigma) ** 2)
    error = max(float(np.linalg.norm(sigma)) / n, scatter)
    return Value(float(y.mean()), error), chance(n - 1, chi2)


def deepest(candidates: Iterable[PooledState]) -> PooledState:
    """Depth says nothing between a pairing state and another, so there the energy decides."""
    kinds = grouped(candidates, lambda s: (s.has_determinants, s.has_determinants and not s.layers))
    best = (min(each, key=lambda s: (-(s.layers or 0), s.rank())) for each in kinds.values())
    return min(best, key=PooledState.rank)


def surest(candidates: Iterable[PooledState], quantity: str) -> tuple[PooledState, Value] | None:
    """The state with the most precise limit or else the deepest, with the value to quote."""
    quoted = {state: value for state in candidates if (value := state.quoted(quantity))}
    if not quoted:
        return None
    limited = [state for state in quoted if state.limit(quantity)]
    chosen = min(limited, key=lambda s: quoted[s].error or 0) if limited else deepest(quoted)
    return chosen, quoted[chosen]


def ladder(candidates: Sequence[PooledState]) -> list[PooledState]:
    """One state a depth, of the best network that has several; or else the deepest alone."""
    ladders = []
    for alike in grouped(candidates, lambda state: state.shape).values():
        by_depth = grouped((state for state in alike if state.layers), lambda s: s.layers or 0)
        if len(by_depth) > 1:
            ladders.append([min(by_depth[n], key=PooledState.rank) for n in sorted(by_depth)])
    top = deepest(candidates)
    useful = (
        rungs for rungs in ladders if top in rungs or not is_above(_rough_limit(rungs), top.energy)
    )
    return min(useful, key=lambda rungs: rungs[-1].rank(), default=[top])


def _rough_limit(rungs: Sequence[PooledState]) -> Value | None:
    """Roughly the energy at infinite depth. A narrow network's may lie above a wide one's run."""
    before, last = rungs[-2:]
    if not (before.energy and last.energy and before.layers and last.layers):
        return None
    fall = (before.energy.mean - last.energy.mean) * before.layers / (last.layers - before.layers)
    return Value(last.energy.mean - fall, last.energy.error)


def is_above(a: Value | None, b: Value | None) -> bool:
    return bool(a and b and a.mean - b.mean > _CLEAR * np.hypot(a.error or 0, b.error or 0))
