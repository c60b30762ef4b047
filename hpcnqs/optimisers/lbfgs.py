"""L-BFGS on the full sum of a real amplitude, one iteration a step.

SciPy gives the direction. The line search is ours, since it must also bound the angle by which the
state turns: SciPy's own L-BFGS-B leaps to where a ReLU unit is 0 everywhere, and returns NaN.
"""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import model_validator

from hpcnqs.config.table import Limit
from hpcnqs.errors import InputError
from hpcnqs.optimisers.cost import MemoryNeed, Work
from hpcnqs.optimisers.optimiser import Optimiser, Update

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config
    from hpcnqs.vmc.full_sum import Summed

_PAIRS, _TRIALS = 30, 24
_DECREASE, _FLATTENING = 1e-4, 0.9  # the weak Wolfe conditions, which also suit ReLU's kinks
_FIRST = 0.05  # of ‖θ‖: the first step's length, before any curvature is known
_SETTLED = 1e-12  # of the energy
_OF_SAMPLED_RUNS = ("rate", "shift", "momentum", "clip")


class Curvature(NamedTuple):
    pairs: np.ndarray  # [iteration, step or change of gradient, parameter], oldest first
    is_settled: np.ndarray  # at a minimum, the remaining steps change nothing and cost nothing


class LBFGS(Optimiser):
    only_descends = True

    max_step: Limit = 0.3

    @model_validator(mode="before")
    @classmethod
    def _without_the_others_keys(cls, table: dict[str, Any]) -> dict[str, Any]:
        """One [optimizer] table can then serve a sweep of summed and sampled runs."""
        return {key: value for key, value in table.items() if key not in _OF_SAMPLED_RUNS}

    def init(self, theta: np.ndarray) -> Curvature:
        return Curvature(np.zeros((0, 2, len(theta))), np.array(False))

    def update(self, state: Curvature, here: "Summed", step: int, caution: float) -> Update:
        found = None
        if not state.is_settled:
            found = self._search(here, state.pairs)
            if found is None and len(state.pairs):  # the remembered curvature leads nowhere
                found = self._search(here, state.pairs[:0])
        there, pairs = found or (here, state.pairs)
        figures = {"energy": there.energy, "variance": there.variance}
        figures["step_length"] = here.angle(there)
        return Update(there.theta, Curvature(pairs, np.array(found is None)), figures)

    def typical_update(self, state: Curvature, here: "Summed", step: int, caution: float) -> Update:
        """One trial of the line search, also where a minimum would spare it."""
        here.at(here.theta).gradient()
        return Update(here.theta, state)

    def _search(self, here: "Summed", pairs: np.ndarray) -> "tuple[Summed, np.ndarray] | None":
        """Doubles and bisects the step. Rank 0 decides, since hardware may round differently."""
        decide, gradient = here.comm.on_root, here.gradient()
        along = decide(lambda: _direction(here.theta, gradient, pairs))
        slope = decide(lambda: float(gradient @ along))
        negligible = _SETTLED * (abs(here.energy) + here.variance**0.5)
        too_short, t, too_long, best = 0.0, 1.0, np.inf, None
        for _ in range(_TRIALS):
            if not -slope * t > negligible:
                break
            there = here.at(here.theta + t * along)
            is_lower = there.energy < here.energy + _DECREASE * t * slope
            # A leap may cross to where ReLU has cut off amplitudes that no gradient brings back.
            is_leap = is_lower and 0 < self.max_step < here.angle(there)
            if is_lower and not is_leap:
                best, too_short = there, t
                if decide(partial(np.dot, there.gradient(), along)) > _FLATTENING * slope:
                    pair = np.array([[t * along, there.gradient() - gradient]])
                    return there, np.concatenate([pairs, pair])[-_PAIRS:]
            else:
                too_long = t
            if best and is_leap:
                break
            t = 2 * t if too_long == np.inf else (too_short + too_long) / 2
        return (best, pairs) if best else None

    @classmethod
    def is_default(cls, sums_a_real_amplitude: bool) -> bool:
        return sums_a_real_amplitude

    def check(self, config: "Config") -> None:
        if not config.sums_a_real_amplitude:
            raise InputError(
                f"optimizer.name: {self.name} needs sampling.exact and a network with real "
                "amplitudes. Leave the name out"
            )

    def memory(self, config: "Config", parameters: int, ranks: int) -> MemoryNeed:
        """A few copies of every state's features, of H, and of the pairs."""
        a_state = 6 * config.ansatz.feature_count + 6 * config.model.sites
        return MemoryNeed(8 * (config.state_count * a_state + 400 * parameters), 0)

    def work(self, config: "Config", stage: int | None, ranks: int) -> Work:
        """The features, then the gradient, and now and then both again."""
        return Work(6 * config.ansatz.amplitude_flops(config) * config.state_count / ranks)


def _direction(theta: np.ndarray, gradient: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    from scipy.optimize import LbfgsInvHessProduct

    if not len(pairs):
        length = _FIRST * np.linalg.norm(theta[gradient != 0])
        return -gradient * length / max(np.linalg.norm(gradient), 1e-300)
    steps, changes = pairs[:, 0], pairs[:, 1]
    # SciPy starts from a unit Hessian, so the gradients are put into units in which it is one.
    unit = (steps[-1] @ changes[-1]) / (changes[-1] @ changes[-1])
    return -LbfgsInvHessProduct(steps, unit * changes).matvec(unit * gradient)
