"""Each run's gap, as columns of the table."""

from collections.abc import Sequence
from typing import Any

from hpcnqs.reports.fits.gaps import Grounds, between, may_be_the_ground, system
from hpcnqs.reports.fits.states import PooledState, grouped
from hpcnqs.reports.rows import Row

GROUND_RUN = "ground_run"  # the column that names the run from which a gap is counted


def gap_columns(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """For each row. An untrusted ground state gives gaps only to rows that are untrusted too."""
    states = [PooledState.of([row], row.values) for row in rows]
    having = (state for state in states if "energy" in state.values)
    found = {}
    for alike in grouped(having, system).values():
        trusted = Grounds([state for state in alike if not state.rows[0].doubt])
        fallback = trusted or Grounds(alike)
        for state in alike:
            found[state] = _columns(state, fallback if state.rows[0].doubt else trusted)
    return [found.get(state, {}) for state in states]


def _columns(state: PooledState, grounds: Grounds) -> dict[str, Any]:
    is_ground = may_be_the_ground(state.physics)
    if not (is_ground or grounds):
        return {}
    is_its_own = is_ground and state.physics not in grounds.too_high
    ground = state if is_its_own else grounds.partner(state)
    columns: dict[str, Any] = {}
    for level in state.further_levels() if is_ground else [state, *state.further_levels()]:
        number = level.physics["sector.level"]
        name, values = f"gap_{number}" if number else "gap", between(level, ground).values
        for ending in ("", "_limit"):
            mean, error = values.get(f"gap{ending}", (None, None))
            columns |= {name + ending: mean, f"{name}{ending}_error": error}
    return columns and columns | {GROUND_RUN: ground.rows[0].name}
