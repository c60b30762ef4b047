"""Pair each excited state with its ground state."""

import math
from collections.abc import Sequence

from hpcnqs.results.fits.fit import Fit
from hpcnqs.results.fits.states import State, deepest, grouped
from hpcnqs.results.rows import Value


def gaps(states: Sequence[State]) -> tuple[list[State], list[Fit]]:
    """States whose value is the gap, a total energy; and why some excited states have none.

    Equal depths are paired where there are any, since their variational errors partly cancel.
    """
    having = [state for state in states if "energy" in state.values and "gap" not in state.values]
    grounds = grouped(
        (state for state in having if state.physics.is_ground),
        lambda state: (state.physics.without("sector"), state.L),
    )
    found, lacking = [], []
    excited = (state for state in having if not state.physics.is_ground)
    for (physics, L), here in grouped(excited, lambda state: (state.physics, state.L)).items():
        families = grouped(grounds.get((physics.without("sector"), L), []), lambda s: s.physics)
        plain = families.get(physics.without("sector"))
        if not plain and len(families) != 1:
            reason = "it has no trusted ground state with the same model and size"
            if families:
                reason = "several sets of named characters could be its ground state"
            lacking.append(Fit("gap", "gap", physics, L, reason=reason))
            continue
        ground = plain or next(iter(families.values()))
        pairs = [
            (state, min(equal, key=lambda g: (g.shape != state.shape, g.rank())))
            for state in here
            if (equal := [g for g in ground if g.layers == state.layers])
        ]
        found += [_gap(*pair) for pair in pairs or [(deepest(here), deepest(ground))]]
    return found, lacking


def _gap(excited: State, ground: State) -> State:
    upper, lower = excited.values["energy"], ground.values["energy"]
    unknown = upper.error is None or lower.error is None
    error = None if unknown else math.hypot(upper.error or 0, lower.error or 0)
    values = {"gap": Value(upper.mean - lower.mean, error), "energy": upper}
    return State(excited.physics, excited.L, values, excited.rows + ground.rows)
