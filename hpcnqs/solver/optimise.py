"""The stages, and the trial of several sign priors where the right one is in doubt."""

from typing import Any

import numpy as np

from hpcnqs.calculation import cost
from hpcnqs.errors import RunError
from hpcnqs.parallel import machine
from hpcnqs.parallel.comm import shared
from hpcnqs.runner.session import Session
from hpcnqs.runner.time_left import TimeLeft
from hpcnqs.solver.guard import Guard
from hpcnqs.solver.problem import Problem
from hpcnqs.solver.stepper import Stepper, advance
from hpcnqs.solver.symmetrise import symmetrise
from hpcnqs.store.records import HISTORY, TrainingState
from hpcnqs.vmc.network import Tree

_ATTEMPTS = 5
_RETRY_SYMMETRY = 50  # steps between looks at a generator that was left out


def fresh_state(problem: Problem, prior: str, parameters: Tree | None = None) -> TrainingState:
    network = problem.network(prior)
    theta = network.flatten(parameters or problem.initial_parameters())
    is_grown = parameters is not None
    return TrainingState(prior, network.unflatten(theta), problem.first_chains(), grown=is_grown)


def optimise(problem: Problem, session: Session) -> None:
    """Each prior gets the whole recipe: a short trial would favour the one that converges first."""
    record = session.record
    _stages(problem, session)
    while record.untried or record.best:
        state = record.state
        energy = _reached(state) / state.sites
        record.trials.append(
            {"prior": state.prior, "grown": state.grown, "energy_per_site": energy}
        )
        best = min(filter(None, [record.best, state]), key=_reached)
        if record.untried:
            record.best, record.state = best, fresh_state(problem, record.untried.pop(0))
            session.note(f"starting again with the {record.state.prior} sign prior")
        else:
            record.best, record.state = None, best
            found = ", ".join(f"{t['prior']} {t['energy_per_site']:.6f}" for t in record.trials)
            session.note(f"keeping the {best.prior} prior; energies per site: {found}")
        _stages(problem, session)


def _reached(state: TrainingState) -> float:
    return float(state.lineage("energy")[-max(1, state.step // 20) :].mean())


def step_flops(problem: Problem, stage: int | None) -> float:
    config, comm = problem.config, problem.comm
    return cost.flops(config, cost.step(config, stage, comm.size), machine.cores(comm))


def _stages(problem: Problem, session: Session) -> None:
    config, state = problem.config, session.record.state
    stepper, time_left = None, TimeLeft()
    lengths = np.array([stage.steps for stage in config.stages])
    ends = np.cumsum(lengths)
    work = np.array([step_flops(problem, number) for number in range(len(ends))])
    if state.draws == 0 and not config.sums_a_real_amplitude:
        advance(problem, state, problem.prepared(state), config.sampling.thermalise)
    for number in range(max(state.stage, 0), len(ends)):
        if state.stage < number:
            state.stage = number
            symmetrise(problem, session)
        while state.step < ends[number]:
            into_stage = state.step - (ends[number] - lengths[number])
            if into_stage and into_stage % _RETRY_SYMMETRY == 0:
                symmetrise(problem, session)
            stepper = _fitting(stepper, problem, state)
            row = _step(session, stepper)
            steps_left = np.clip(ends - state.step, 0, lengths)
            steps_left += len(session.record.untried) * lengths
            seconds = time_left.seconds_left(work[number], steps_left @ work)
            task, detail = f"stage {number + 1}/{len(ends)}", _detail(row, state.sites)
            session.watcher.progress(task, state.step, config.steps, seconds, detail)
            session.pause()
        if state.fallback and session.record.measurement is None:
            stepper = _fitting(stepper, problem, state)
            Guard(session, stepper).end_stage()


def _fitting(stepper: Stepper | None, problem: Problem, state: TrainingState) -> Stepper:
    """A stepper is compiled for one projection."""
    if stepper is not None and stepper.characters == state.characters:
        return stepper
    return Stepper(problem, state)


def _step(session: Session, stepper: Stepper) -> dict[str, Any]:
    state, config = session.record.state, stepper.problem.config
    guard = None if config.optimizer.only_descends else Guard(session, stepper)
    while True:
        evaluated = state.parameters
        applied, row = _attempts(session, stepper)
        if applied:
            break
        if not (guard and guard.retreat("the step from here was not finite")):
            raise shared(RunError(f"step {state.step} failed {_ATTEMPTS} times: {_cause(row)}"))
    row["stage"] = state.stage
    state.history = {name: np.append(state.history[name], row.get(name, 0)) for name in HISTORY}
    state.step += 1
    if guard:
        guard.after_step(evaluated)
    if remark := config.optimizer.remark(config.stages, state.history):
        session.note(remark)
    return row


def _attempts(session: Session, stepper: Stepper) -> tuple[bool, dict[str, Any]]:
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
