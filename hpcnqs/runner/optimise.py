"""The stages, and the trial of several sign priors where the right one is in doubt."""

from typing import Any

import numpy as np

from hpcnqs.ansatz.network import Tree
from hpcnqs.comm import shared
from hpcnqs.config import cost
from hpcnqs.errors import RunError
from hpcnqs.runner import machine
from hpcnqs.runner.descent import Descent
from hpcnqs.runner.guard import Guard
from hpcnqs.runner.pace import Pace
from hpcnqs.runner.problem import Problem
from hpcnqs.runner.session import Session
from hpcnqs.runner.stepper import Stepper, advance, stepper_for
from hpcnqs.runner.symmetrise import symmetrise
from hpcnqs.store.records import HISTORY, State

_ATTEMPTS = 5
_RETRY_SYMMETRY = 50  # steps between looks at a generator that was left out
_NOTED_SHIFTS = 5  # after these, only the history logs a raised shift


def fresh_state(problem: Problem, prior: str, parameters: Tree | None = None) -> State:
    network = problem.network(prior)
    theta = network.flatten(parameters or problem.initial_parameters())
    chains = problem.first_chains()
    return State(prior, network.unflatten(theta), 0 * theta, chains, grown=parameters is not None)


def optimise(session: Session) -> None:
    """Each prior gets the whole recipe: a short trial would favour the one that converges first."""
    record, sites = session.record, session.problem.config.model.sites
    _stages(session)
    while record.untried or record.best:
        state = record.state
        record.trials.append(
            {"prior": state.prior, "grown": state.grown, "energy_per_site": _reached(state) / sites}
        )
        best = min(filter(None, [record.best, state]), key=_reached)
        if record.untried:
            record.best, record.state = best, fresh_state(session.problem, record.untried.pop(0))
            session.note(f"starting again with the {record.state.prior} sign prior")
        else:
            record.best, record.state = None, best
            found = ", ".join(f"{t['prior']} {t['energy_per_site']:.6f}" for t in record.trials)
            session.note(f"keeping the {best.prior} prior; energies per site: {found}")
        _stages(session)


def _reached(state: State) -> float:
    return float(state.lineage("energy")[-max(1, state.step // 20) :].mean())


def _stages(session: Session) -> None:
    problem, state = session.problem, session.record.state
    config, stepper, pace = problem.config, None, Pace()
    ends = np.cumsum([stage.steps for stage in config.stages])
    work = np.array([machine.step_flops(config, n, problem.comm) for n in range(len(ends))])
    lengths = np.diff(ends, prepend=0)
    if state.draws == 0 and not cost.descends(config):
        advance(problem, state, problem.bound(state), config.sampling.thermalise)
    for number in range(max(state.stage, 0), len(ends)):
        if state.stage < number:
            state.stage = number
            symmetrise(session)
        if config.stages[number].shift:
            stepper = None
        while state.step < ends[number]:
            into_stage = state.step - (ends[number] - lengths[number])
            if into_stage and into_stage % _RETRY_SYMMETRY == 0:
                symmetrise(session)
            stepper = _fitting(stepper, problem, state)
            row = _step(session, stepper)
            steps_left = (
                np.clip(ends - state.step, 0, lengths) + len(session.record.untried) * lengths
            )
            session.watcher.progress(
                f"stage {number + 1}/{len(ends)}",
                state.step,
                config.steps,
                pace.seconds_left(work[number], steps_left @ work),
                _detail(row, config.model.sites),
            )
            session.pause()
        if state.fallback and session.record.measurement is None:
            stepper = _fitting(stepper, problem, state)
            assert isinstance(stepper, Stepper)
            Guard(session, stepper).end_stage()


def _fitting(
    stepper: Stepper | Descent | None, problem: Problem, state: State
) -> Stepper | Descent:
    """A stepper is compiled for one projection."""
    if stepper is not None and stepper.characters == state.characters:
        return stepper
    return stepper_for(problem, state)


def _step(session: Session, stepper: Stepper | Descent) -> dict[str, Any]:
    state = session.record.state
    guard = Guard(session, stepper) if isinstance(stepper, Stepper) else None  # L-BFGS only falls
    while True:
        evaluated = state.parameters
        applied, row = _attempts(session, stepper)
        if applied:
            break
        if not (guard and guard.retreat("the step from here was not finite")):
            raise shared(RunError(f"step {state.step} failed {_ATTEMPTS} times: {_cause(row)}"))
    row |= {"stage": state.stage, "abandoned": 0}
    state.history = {name: np.append(state.history[name], row[name]) for name in HISTORY}
    state.step += 1
    if guard:
        guard.after_step(evaluated)
    config = session.problem.config
    asked = np.array([config.optimizer_in(n).shift for n in range(len(config.stages))])
    raised = state.history["shift"] > 2 * asked[state.history["stage"].astype(int)]
    if raised[-1] and raised.sum() <= _NOTED_SHIFTS:
        session.note(f"the factorisation failed, and needed the shift raised to {row['shift']:.0e}")
    return row


def _attempts(session: Session, stepper: Stepper | Descent) -> tuple[bool, dict[str, Any]]:
    for skipped in range(_ATTEMPTS):
        applied, row = stepper.attempt()
        if applied:
            return True, row | {"skipped": skipped}
        session.watcher.say(f"step {stepper.state.step}: not applied, because {_cause(row)}")
    return False, row


def _cause(row: dict[str, Any]) -> str:
    if row["annihilated"]:
        return "ψ is 0 on every sample: the projection annihilates the state"
    if not np.isfinite(row["variance"]):
        return "the local energies are not finite. Lower optimizer.rate, or use float64"
    return "the update is not finite. Raise optimizer.shift, or use float64"


def _detail(row: dict[str, Any], sites: int) -> str:
    return (
        f"E/N {row['energy'] / sites:.6f} ± {row['energy_error'] / sites:.6f}"
        f"  var {row['variance']:.2e}  acc {row['acceptance']:.2f}"
        f"  ess {row['effective_fraction']:.2f}"
    )
