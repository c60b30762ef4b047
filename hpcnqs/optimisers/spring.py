"""Stochastic reconfiguration (Eq. 14) with the momentum of SPRING, arXiv:2401.10190."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from hpcnqs.config.table import Limit, Positive
from hpcnqs.optimisers import schedule
from hpcnqs.optimisers.optimiser import Advice, Optimiser, Update
from hpcnqs.optimisers.schedule import Schedule

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Stage
    from hpcnqs.vmc.weighted import Weighted

_NONLINEAR = 2.0  # times its linear forecast, which is as far as a step may really go
_NEGLIGIBLE = 1e-3  # a distance that does no harm, whatever the forecast
_HALVINGS = 12
_NOTED_SHIFTS = 5  # after these, only the history logs a raised shift


class Direction(NamedTuple):
    phi: np.ndarray  # the last step's direction


class Spring(Optimiser):
    rate: Schedule
    shift: Positive
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    clip: Limit = 10.0
    max_step: Limit = 0.3

    def init(self, theta: np.ndarray) -> Direction:
        return Direction(np.zeros_like(theta))

    def update(self, state: Direction, here: "Weighted", step: int, caution: float) -> Update:
        """φ = Xᵀ(XXᵀ + λ)⁻¹(f − μXφ₋) + μφ₋, and δθ = τφ."""
        rate, memory = self.rate.at(step) * caution, self.momentum * state.phi
        carried = np.asarray(here.move(memory)) if self.momentum else 0
        fit = here.fit(np.asarray(here.forces(self.clip)) - carried, self.shift)
        phi, move = np.asarray(fit.change) + memory, np.asarray(fit.move) + carried
        length = here.comm.on_root(lambda: rate * float(np.linalg.norm(move)))
        change, share = rate * phi, 1.0
        if self.max_step and np.isfinite(length):
            if length > self.max_step:
                change *= self.max_step / length
            share = _trusted_share(here, change, min(length, self.max_step))
        figures = {"rate": share * rate, "shift": float(fit.shift), "step_length": length}
        # The momentum is shortened too, or it would make up for what was cut off.
        return Update(here.theta + share * change, Direction(share * phi), figures)

    @classmethod
    def is_default(cls, sums_a_real_amplitude: bool) -> bool:
        return True

    @classmethod
    def completed(cls, table: dict[str, Any], advice: Advice, steps: int) -> dict[str, Any]:
        rate = schedule.completed(table.get("rate", {}), advice, steps)
        momentum = {} if advice.momentum is None else {"momentum": advice.momentum}
        return {"shift": advice.shift} | momentum | table | {"rate": rate}

    def in_stage(self, stages: Sequence["Stage"]) -> "Spring":
        shifts = [self.shift, *(stage.shift for stage in stages if stage.shift)]
        return self.model_copy(update={"shift": shifts[-1]})

    def remark(self, stages: Sequence["Stage"], history: Mapping[str, np.ndarray]) -> str | None:
        asked = np.array([self.in_stage(stages[: n + 1]).shift for n in range(len(stages))])
        raised = history["shift"] > 2 * asked[history["stage"].astype(int)]
        if raised[-1] and raised.sum() <= _NOTED_SHIFTS:
            used = history["shift"][-1]
            return f"the factorisation failed, and needed the shift raised to {used:.0e}"
        return None


def _trusted_share(here: "Weighted", change: np.ndarray, forecast: float) -> float:
    """The share of a change whose real effect is near the forecast one.

    A step that is short to first order can be long: where the weights are still near 0, or where
    it carries a factor of ψ through a zero.
    """
    for share in 0.5 ** np.arange(_HALVINGS):
        if (
            here.distance(here.theta + share * change)
            <= _NONLINEAR * share * forecast + _NEGLIGIBLE
        ):
            return float(share)
    return 0.0
