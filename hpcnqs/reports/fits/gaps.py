"""Pair each excited state with its ground state."""

import functools
import math
from collections.abc import Sequence

from hpcnqs.reports.fits.fit import Fit
from hpcnqs.reports.fits.states import PooledState, deepest, grouped, is_above, surest
from hpcnqs.reports.physics import Physics
from hpcnqs.reports.rows import Value

_ERROR_A_VARIANCE = 0.15  # a trained energy is too high by about this × variance / |E/N|


class Grounds:
    """Of one system's states, those that its gaps may be counted from."""

    def __init__(self, states: Sequence[PooledState]) -> None:
        sectors = grouped((s for s in states if may_be_the_ground(s.physics)), lambda s: s.physics)
        # K = 0 need not hold the ground state, and a run at any momentum may show that.
        best = {physics: min(here, key=PooledState.rank) for physics, here in sectors.items()}
        lowest = min(best.values(), key=PooledState.rank, default=None)
        self.too_high = {
            physics
            for physics, state in best.items()
            if lowest and is_above(state.quoted("energy"), lowest.quoted("energy"))
        }
        self.states = [s for p, here in sectors.items() if p not in self.too_high for s in here]
        self.surest = surest(self.states, "energy")
        networks = grouped(self.states, lambda state: (state.layers, state.shape))
        self._of_each_network = [min(here, key=PooledState.rank) for here in networks.values()]

    def __bool__(self) -> bool:
        return bool(self.states)

    def equally_deep(self, excited: PooledState) -> PooledState | None:
        """Their variational errors partly cancel."""
        alike = (state for state in self._of_each_network if state.layers == excited.layers)
        return min(alike, key=lambda g: (g.shape != excited.shape, g.rank()), default=None)

    def partner(self, excited: PooledState) -> PooledState:
        if excited.limit("energy") and self.surest and self.surest[0].limit("energy"):
            return self.surest[0]
        return self.equally_deep(excited) or deepest(self._of_each_network)


def system(state: PooledState) -> tuple[Physics, int | None]:
    return state.physics.without("sector"), state.L


def gaps(states: Sequence[PooledState]) -> tuple[list[PooledState], list[Fit]]:
    """States whose value is the gap, a total energy; and why some excited states have none.

    It is that of the two surest limits. Without limits, it pairs equal depths if there are any.
    """
    having = [state for state in states if "energy" in state.values]
    grounds = {key: Grounds(here) for key, here in grouped(having, system).items()}
    found, lacking = [], []
    excited = (s for s in having if not may_be_the_ground(s.physics) and not s.quoted("gap"))
    for (physics, L), here in grouped(excited, lambda state: (state.physics, state.L)).items():
        ground = grounds[system(here[0])]
        if not ground:
            reason = "it has no trusted ground state with the same model and size"
            lacking.append(Fit("gap", "gap", physics, L, reason=reason))
            continue
        upper, lower = surest(here, "energy"), ground.surest
        if not (upper and lower):
            reason = "one of its two states is too far from an eigenstate to have a limit"
            lacking.append(Fit("gap", "gap", physics, L, reason=reason))
        elif upper[0].limit("energy") and lower[0].limit("energy"):
            found.append(between(upper[0], lower[0]))
        else:
            pairs = [(state, other) for state in here if (other := ground.equally_deep(state))]
            found += [between(*pair) for pair in pairs or [(deepest(here), deepest(ground.states))]]
    return found, lacking


@functools.lru_cache(maxsize=4096)
def may_be_the_ground(physics: Physics) -> bool:
    """A named character other than 1 may belong to an excited singlet."""
    return physics.is_ground and set(_characters(physics)) <= {"1"}


def _characters(physics: Physics) -> list[str]:
    return [value for key, value in physics.settings if key.startswith("sector.characters.")]


def difference(upper: Value, lower: Value, doubt: float | None = 0) -> Value:
    errors = [error for error in (upper.error, lower.error, doubt) if error is not None]
    return Value(upper.mean - lower.mean, math.hypot(*errors) if len(errors) == 3 else None)


def _inequality(excited: PooledState, ground: PooledState) -> float | None:
    """Roughly how much further one trained state is from its level than the other."""
    upper, lower = excited.values.get("variance"), ground.values.get("variance")
    if upper and lower and ground.energy and "energy_per_site" in ground.values:
        differ = is_above(upper, lower) or is_above(lower, upper)
        return differ * _ERROR_A_VARIANCE * abs((upper.mean - lower.mean) / ground.energy.mean)
    return 0 if (excited.layers, excited.shape) == (ground.layers, ground.shape) else None


def between(excited: PooledState, ground: PooledState) -> PooledState:
    upper, lower = excited.values["energy"], ground.values["energy"]
    values = {"gap": difference(upper, lower, _inequality(excited, ground)), "energy": upper}
    names = f"{excited.rows[0].name} and {ground.rows[0].name}"
    doubts = []
    if (high := excited.limit("energy")) and (low := ground.limit("energy")):
        upper, lower, values["gap_limit"] = high, low, difference(high, low)
    elif (excited.layers, excited.shape) != (ground.layers, ground.shape):
        doubts.append("differ in their network, so their variational errors do not cancel")
    if is_above(lower, upper):
        doubts.append("give a negative gap, so the ground state has not converged")
    if _characters(ground.physics):
        doubts.append("are paired although the second has named characters")
    notes = excited.notes + ground.notes + tuple(f"{names} {doubt}" for doubt in doubts)
    rows = tuple(dict.fromkeys(excited.rows + ground.rows))
    return PooledState(excited.physics, excited.L, values, rows, notes)
