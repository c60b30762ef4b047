"""Pair each excited state with its ground state."""

import math
from collections.abc import Sequence

from hpcnqs.reports.fits.fit import Fit
from hpcnqs.reports.fits.states import PooledState, deepest, grouped, is_above
from hpcnqs.reports.rows import Physics, Value


def gaps(states: Sequence[PooledState]) -> tuple[list[PooledState], list[Fit]]:
    """States whose value is the gap, a total energy; and why some excited states have none.

    Equal depths are paired where there are any, since their variational errors partly cancel.
    """
    having = [state for state in states if "energy" in state.values]
    symmetric = (state for state in having if _is_fully_symmetric(state.physics))
    grounds = grouped(symmetric, lambda state: (state.physics.without("sector"), state.L))
    found, lacking = [], []
    excited = (s for s in having if not s.physics.is_ground and "gap" not in s.values)
    for (physics, L), here in grouped(excited, lambda state: (state.physics, state.L)).items():
        ground = grounds.get((physics.without("sector"), L))
        if not ground:
            reason = "it has no trusted ground state with the same model and size"
            lacking.append(Fit("gap", "gap", physics, L, reason=reason))
            continue
        pairs = []
        for state in here:
            if equally_deep := [g for g in ground if g.layers == state.layers]:
                partner = min(equally_deep, key=lambda g: (g.shape != state.shape, g.rank()))
                pairs.append((state, partner))
        found += [_gap(*pair) for pair in pairs or [(deepest(here), deepest(ground))]]
    return found, lacking


def _is_fully_symmetric(physics: Physics) -> bool:
    """A named character other than 1 may belong to an excited singlet."""
    return all(value == "1" for key, value in physics.settings if key.startswith("sector."))


def _gap(excited: PooledState, ground: PooledState) -> PooledState:
    upper, lower = excited.values["energy"], ground.values["energy"]
    unknown = upper.error is None or lower.error is None
    error = None if unknown else math.hypot(upper.error or 0, lower.error or 0)
    values = {"gap": Value(upper.mean - lower.mean, error), "energy": upper}
    names = f"{excited.rows[0].name} and {ground.rows[0].name}"
    doubts = []
    if (excited.layers, excited.shape) != (ground.layers, ground.shape):
        doubts.append("differ in their network, so their variational errors do not cancel")
    if is_above(lower, upper):
        doubts.append("give a negative gap, so the ground state has not converged")
    if ground.physics != ground.physics.without("sector"):
        doubts.append("are paired although the second has named characters")
    notes = excited.notes + ground.notes + tuple(f"{names} {doubt}" for doubt in doubts)
    return PooledState(excited.physics, excited.L, values, excited.rows + ground.rows, notes)
