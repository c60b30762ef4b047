"""Train, enrich and sample until the limit's error is below `target.error`.

Training rests once its variance forecasts that. A Lanczos step then tells whether the state is good
enough, needs more samples, or must train on. Only the record decides, so a resumed run agrees.
"""

import math
from typing import Any

import numpy as np

from hpcnqs.calculation import cost
from hpcnqs.observables import energy_limit
from hpcnqs.runner.session import Session
from hpcnqs.solver.problem import Problem
from hpcnqs.store.records import Record, TrainingState

_MARGIN = 0.9  # of the target, since later samples still move the error a little
_EXTRAPOLATING = 0.75  # of that, which leaves two thirds for sampling
_FIRST_GUESS = 0.03  # the error of extrapolating, over the variance in units of J
_LEAST_PROGRESS = 0.7  # the factor on the variance that is worth another Lanczos step
_MOST_SAMPLES = 8  # times the default, which then cost twice as much as the training has
_WINDOW = 10  # steps


def _variance(state: TrainingState) -> float:
    return float(np.median(state.lineage("variance")[-_WINDOW:])) if state.step else math.inf


def _allowed(problem: Problem, energy: float) -> float:
    assert problem.config.target is not None
    return _MARGIN * problem.config.target.error * abs(energy)


def may_rest(whole: Problem, state: TrainingState) -> bool:
    """Whether the steps are used up, or the state may be good enough and has all its symmetries."""
    config = whole.config
    if config.target is None:
        return False
    if state.step >= (config.target.max_steps or math.inf):
        return True
    steps = np.sum(state.history["stage"][state.changed_at :] == state.stage)
    if not config.has_every_symmetry(state.stage) or steps % _WINDOW or steps < 2 * _WINDOW:
        return False
    allowed = _EXTRAPOLATING * _allowed(whole, state.lineage("energy")[-_WINDOW:].mean())
    aim = allowed * config.model.coupling / _FIRST_GUESS if state.aim is None else state.aim
    return whole.comm.on_root(lambda: _variance(state) <= aim)


def _can_train(whole: Problem, state: TrainingState) -> bool:
    assert whole.config.target is not None
    return state.position < whole.reach and state.step < (whole.config.target.max_steps or math.inf)


def _next(whole: Problem, record: Record) -> tuple[int, float | None]:
    """The samples that the Lanczos step should have, or else the variance to train on to."""
    state, data, config = record.state, record.measurement, whole.config
    assert data is not None and data.moments is not None
    taken, limit, factor = data.moments_taken, energy_limit.limit(config, data.moments), 0.5
    if limit.reason is None:
        allowed = _allowed(whole, limit.mean)
        if limit.error <= allowed:
            return taken, None
        most = _MOST_SAMPLES * cost.lanczos_samples(config, state.steps_by_stage, state.shape)
        room = allowed**2 - limit.extrapolation**2
        needed = 1.2 * taken * limit.sampling**2 / room if room > 0 else math.inf
        if needed <= most:
            return math.ceil(needed), None
        if limit.extrapolation > _EXTRAPOLATING * allowed:
            factor = min(_EXTRAPOLATING * allowed / limit.extrapolation, _LEAST_PROGRESS)
    return taken, factor * _variance(state) if _can_train(whole, state) else None


def is_final(whole: Problem, session: Session) -> bool:
    """Asked once the Lanczos step has its samples. It may ask for more, or wake the state."""
    record, data = session.record, session.record.measurement
    assert data is not None
    if whole.config.target is None or data.is_final:
        return True
    samples, aim = whole.comm.on_root(lambda: _next(whole, record))
    if aim is None:
        data.moments_wanted, data.is_final = samples, samples <= data.moments_taken
        return True
    record.measurement, record.state.aim, record.state.is_resting = None, aim, False
    session.note(
        f"the limit's error is above the target, so training on to a variance of {aim:.2g}"
    )
    return False


def verdict(whole: Problem, state: TrainingState, limit: dict[str, Any]) -> dict[str, Any]:
    """For `show`. Both a richer state and more samples cost about the square of what they gain."""
    target = whole.config.target
    assert target is not None
    reached = abs(limit["error"] / limit["mean"]) if limit["mean"] else None
    found = {"asked": target.error, "reached": reached}
    if reached is not None and reached <= target.error:
        return found | {"is_met": True}
    if _can_train(whole, state):
        cure = "measure again, which doubles the samples"
    elif target.max_steps and state.step >= target.max_steps:
        cure = "raise target.max_steps and run again"
    elif whole.reach < sum(stage.steps for stage in whole.config.every_stage):
        cure = "a richer state needs more memory, so raise target.max_steps and run on more ranks"
    else:
        cure = "set target.max_steps and run again, or grow a richer state with start.run"
    more_work = reached and (reached / target.error) ** 2 - 1
    return found | {"is_met": False, "more_work": more_work, "cure": cure}
