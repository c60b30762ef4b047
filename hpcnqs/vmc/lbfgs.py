"""One iteration of L-BFGS on a full summation."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hpcnqs.vmc.summation import Summation, Summed

MEMORY = 30
_TRIALS = 24
_DECREASE, _FLATTENING = 1e-4, 0.9  # the weak Wolfe conditions, which also suit ReLU's kinks
_FIRST = 0.05  # of ‖θ‖: the first step's length, before any curvature is known
_SETTLED = 1e-12  # of the energy


class Iterate(NamedTuple):
    at: Summed
    gradient: np.ndarray
    pairs: np.ndarray  # [iteration, step or change of gradient, parameter], oldest first


def direction(gradient: np.ndarray, pairs: np.ndarray, first_length: float) -> np.ndarray:
    """−H⁻¹g by the two-loop recursion."""
    if not len(pairs):
        return -gradient * first_length / max(np.linalg.norm(gradient), 1e-300)
    q, factors = -gradient, []
    for s, y in pairs[::-1]:
        factors.append(s @ q / (s @ y))
        q = q - factors[-1] * y
    s, y = pairs[-1]
    q = q * (s @ y) / (y @ y)
    for (s, y), factor in zip(pairs, factors[::-1], strict=True):
        q = q + (factor - y @ q / (s @ y)) * s
    return q


def angle(before: Summed, after: Summed) -> float:
    """The distance in state space."""
    return float(np.arccos(min(abs(before.psi @ after.psi), 1)))


def iterate(summation: Summation, now: Iterate, max_step: float) -> Iterate | None:
    """None at a minimum. Where the remembered curvature leads nowhere, it is forgotten."""
    found = _search(summation, now, max_step)
    if found is None and len(now.pairs):
        found = _search(summation, now._replace(pairs=now.pairs[:0]), max_step)
    return found


def _search(summation: Summation, now: Iterate, max_step: float) -> Iterate | None:
    """Doubles and bisects the step. Rank 0 decides, since unlike hardware may round differently."""
    decide, start = summation.shard.comm.on_root, now.at
    first_length = _FIRST * float(np.linalg.norm(start.theta[now.gradient != 0]))
    along = decide(lambda: direction(now.gradient, now.pairs, first_length))
    slope = decide(lambda: float(now.gradient @ along))
    short, t, long, best = 0.0, 1.0, np.inf, None
    for _ in range(_TRIALS):
        if not -slope * t > _SETTLED * (abs(start.energy) + start.variance**0.5):
            break
        at = summation(start.theta + t * along)
        lower = at.energy < start.energy + _DECREASE * t * slope
        # A leap may cross to where ReLU has cut off amplitudes that no gradient brings back.
        leap = lower and 0 < max_step < decide(partial(angle, start, at))
        if lower and not leap:
            gradient = summation.gradient(at)
            best, short = Iterate(at, gradient, now.pairs), t
            if decide(partial(np.dot, gradient, along)) > _FLATTENING * slope:
                pair = np.array([[t * along, gradient - now.gradient]])
                return best._replace(pairs=np.concatenate([now.pairs, pair])[-MEMORY:])
        else:
            long = t
        if best and leap:
            break
        t = 2 * t if long == np.inf else (short + long) / 2
    return best
