"""Pair each excited state with its ground state."""

import math
from collections.abc import Sequence

from hpcnqs.reports.fits.fit import Fit
from hpcnqs.reports.fits.states import PooledState, deepest, grouped, is_above
from hpcnqs.reports.rows import Value


def gaps(states: Sequence[PooledState]) -> tuple[list[PooledState], list[Fit]]:
    """States whose value is the gap, a total energy; and why some excited states have none.

    Equal depths are paired where there are any, since their variational errors partly cancel.
    """
    having = [state for state in states if "energy" in state.values]
    # Another named character may belong to an excited singlet.
    symmetric = (s for s in having if all(v == "1" for k, v in s.physics.settings if "sector" in k))
    grounds = grouped(symmetric, lambda state: (state.physics.without("sector"), state.L))
    found, lacking = [], []
    excited = (s for s in having if not s.physics.is_ground and "gap" not in s.values)
    for (physics, L), here in grouped(excited, lambda state: (state.physics, state.L)).items():
        if not (ground := grounds.get((physics.without("sector"), L))):
            reason = "it has no trusted ground state with the same model and size"
            lacking.append(Fit("gap", "gap", physics, L, reason=reason))
            continue
        pairs = [
            (state, min(equal, key=lambda g: (g.shape != state.shape, g.rank())))
            for state in here
            if (equal := [g for g in ground if g.layers == state.layers])
        ]
        found += [_gap(*pair) for pair in pairs or [(deepest(here), deepest(ground))]]
    return found, lacking


def _gap(excited: PooledState, ground: PooledState) -> PooledState:
    upper, lower = excited.values["energy"], ground.values["energy"]
    unknown = upper.error is None or lower.error is None
    error = None if unknown else math.hypot(upper.error or 0, lower.error or 0)
    values = {"gap": Value(upper.mean - lower.mean, error), "energy": upper}
    names = f"{excited.rows[0].name} and {ground.rows[0].name}"
    doubts = {
        "differ in their network, so their variational errors do not cancel": (
            (excited.layers, excited.shape) != (ground.layers, ground.shape)
        ),
        "give a negative gap, so the ground state has not converged": is_above(lower, upper),
        "are paired although the second has named characters": ground.physics
        != ground.physics.without("sector"),
    }
    notes = (
        excited.notes + ground.notes + tuple(f"{names} {text}" for text in doubts if doubts[text])
    )
    return PooledState(excited.physics, excited.L, values, excited.rows + ground.rows, notes)
