"""Which runs may enter a fit, and which of them are repeats of one another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.special import chdtrc

from hpcnqs.reports.fits.least_squares import sigmas
from hpcnqs.reports.rows import COUPLINGS, Physics, Row, Value

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_NEEDED = ("model.L", *COUPLINGS)  # by every row of a model, if any has them
_CLEAR = 5.0  # error bars


@dataclass(frozen=True, eq=False)
class PooledState:
    """One calculation, averaged over its seeds."""

    physics: Physics
    L: int | None
    values: dict[str, Value]
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()  # for every fit that it enters

    @property
    def layers(self) -> int | None:
        return self.rows[0].layers

    @property
    def shape(self) -> tuple[Any, ...]:
        """Depths compare only between networks that are otherwise alike."""
        return tuple(self.rows[0].method.get(f"ansatz.{key}") for key in ("patch", "dim"))

    @property
    def energy(self) -> Value | None:
        return self.values.get("energy_per_site") or self.values.get("energy")

    def rank(self) -> tuple[float, float, str]:
        """The variational principle puts the lowest energy first; failing that, the most steps."""
        row, energy = self.rows[0], self.energy
        steps = row.method.get("steps")
        return energy.mean if energy else np.inf, -steps if isinstance(steps, int) else 0, row.name


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def states(rows: Sequence[Row]) -> tuple[list[PooledState], list[tuple[str, str]]]:
    """The states, and the name of each run that is left out with the reason."""
    kept, left_out = [], []
    given = {
        name: {key for row in alike for key in row.physics.where(row.L) if key in _NEEDED}
        for name, alike in grouped(rows, lambda row: row.physics["model.name"]).items()
    }
    for row in rows:
        blank = sorted(given[row.physics["model.name"]] - row.physics.where(row.L).keys())
        reason = row.doubt or (f"it has no {blank[0]}" if blank else "")
        if reason or not row.values:
            left_out.append((row.name, reason or "it has no result"))
        else:
            kept.append(row)
    found = []
    for same in grouped(kept, lambda r: (r.physics, r.L, frozenset(r.method.items()))).values():
        copies = grouped(same, lambda row: (row.seed, frozenset(row.values.items())))
        left_out += [(r.name, f"it repeats {rs[0].name}") for rs in copies.values() for r in rs[1:]]
        same = sorted((rs[0] for rs in copies.values()), key=lambda row: row.name)
        names = ", ".join(row.name for row in same)
        if any(map(_disagree, grouped(same, lambda row: row.seed).values())):
            reason = f"{names} have the same settings and disagree; is a column missing?"
            left_out += [(row.name, reason) for row in same]
            continue
        values = {name: _mean(column)[0] for name, column in _columns(same).items()}
        notes = (f"{names} are averaged as seeds, and differ by more than noise",) * _disagree(same)
        found.append(PooledState(same[0].physics, same[0].L, values, tuple(same), notes))
    found.sort(key=lambda s: (s.physics.order(), s.L or 0, s.layers or 0, s.rank()))
    return found, left_out


def _columns(rows: Sequence[Row]) -> dict[str, list[Value]]:
    names = dict.fromkeys(name for row in rows for name in row.values)
    return {name: [row.values[name] for row in rows if name in row.values] for name in names}


def _disagree(rows: Sequence[Row]) -> bool:
    return len(rows) > 1 and any(_mean(column)[1] < 1e-6 for column in _columns(rows).values())


def _mean(values: Sequence[Value]) -> tuple[Value, float]:
    """The mean over seeds, and the chance that noise alone scatters them so far.

    Seeds end in different states, so each counts alike and their scatter may set the error.
    """
    values = [value for value in values if value.error is not None] or values
    if len(values) == 1:
        return values[0], 1.0
    y, sigma, n = np.array([v.mean for v in values]), sigmas([v.error for v in values]), len(values)
    scatter = float(y.std(ddof=1) / np.sqrt(n))
    if sigma is None:
        error = scatter if values[0].error is not None else None
        return Value(float(y.mean()), error), float(np.allclose(y, y[0], rtol=1e-9))
    chi2 = np.sum(((y - np.average(y, weights=sigma**-2)) / sigma) ** 2)
    error = max(float(np.linalg.norm(sigma)) / n, scatter)
    return Value(float(y.mean()), error), float(chdtrc(n - 1, chi2))


def deepest(candidates: Iterable[PooledState]) -> PooledState:
    return min(candidates, key=lambda state: (-(state.layers or 0), state.rank()))


def ladder(candidates: Sequence[PooledState]) -> list[PooledState]:
    """One state a depth, of the best network that has several; or else the deepest alone."""
    ladders = [
        [min(rung, key=PooledState.rank) for _, rung in sorted(depths.items())]
        for alike in grouped(candidates, lambda state: state.shape).values()
        if len(depths := grouped((s for s in alike if s.layers), lambda s: s.layers or 0)) > 1
    ]
    top = deepest(candidates)
    useful = (rungs for rungs in ladders if top in rungs or not is_above(_reach(rungs), top.energy))
    return min(useful, key=lambda rungs: rungs[-1].rank(), default=[top])


def _reach(rungs: Sequence[PooledState]) -> Value | None:
    """Roughly the energy at infinite depth. A narrow network's may lie above a wide one's run."""
    before, last = rungs[-2:]
    if not (before.energy and last.energy and before.layers and last.layers):
        return None
    fall = (before.energy.mean - last.energy.mean) * before.layers / (last.layers - before.layers)
    return Value(last.energy.mean - fall, last.energy.error)


def is_above(a: Value | None, b: Value | None) -> bool:
    return bool(a and b and a.mean - b.mean > _CLEAR * np.hypot(a.error or 0, b.error or 0))
