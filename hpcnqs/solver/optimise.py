"""Take one state through the stages."""

from typing import Any

import numpy as np

from hpcnqs.calculation import cost
from hpcnqs.calculation.config import Config
from hpcnqs.errors import RunError
from hpcnqs.parallel import machine
from hpcnqs.parallel.comm import shared
from hpcnqs.runner.session import Session
from hpcnqs.runner.time_left import TimeLeft
from hpcnqs.solver import target
from hpcnqs.solver.guard import Guard
from hpcnqs.solver.plateau import has_stopped_gaining, is_beaten
from hpcnqs.solver.problem import Problem
from hpcnqs.solver.stepper import Stepper, advance
from hpcnqs.solver.symmetrise import start_of, symmetrise
from hpcnqs.store.records import HISTORY, Record, TrainingState
from hpcnqs.vmc.network import Tree

_ATTEMPTS = 5
_SETTLING = 3  # sweeps, for the chains to follow an enriched state
_RETRY_SYMMETRY = 50  # steps between looks at a generator that was left out


def fresh_state(
    problem: Problem, prior: str, parameters: Tree | None = None, stage: int = 0
) -> TrainingState:
    """One that begins at this stage, with its ansatz."""
    stage = stage % len(problem.config.stages) if stage < 0 else stage
    plain = problem.in_stage(stage)
    network = plain.network(prior)
    theta = network.flatten(parameters or plain.initial_parameters(start_of(prior)))
    state = TrainingState(prior, network.unflatten(theta), plain.first_chains(), shape=stage)
    state.grown = parameters is not None
    state.spared = sum(each.steps for each in problem.config.every_stage[:stage])
    return state


def step_flops(problem: Problem, stage: int | None) -> float:
    config, comm = problem.config, problem.comm
    return cost.flops(config, cost.step(config, stage, comm.size), machine.cores(comm))


def run_stages(whole: Problem, session: Session, until: int) -> None:
    """Up to the position `until` along their steps."""
    config, record, state = whole.config, session.record, session.record.state
    problem, time_left = whole.in_stage(state.shape), TimeLeft()
    lengths = np.array([stage.steps for stage in config.every_stage])
    ends = np.cumsum(lengths)
    work = np.array([step_flops(whole, number) for number in range(len(ends))])
    count = len(config.stages) if until <= config.steps else len(ends)
    if state.is_resting:
        return
    if state.draws == 0 and not config.sums_a_real_amplitude:
        advance(problem, state, problem.prepared(state), config.sampling.thermalise)
    for number in range(max(state.stage, state.shape), count):
        first, end = ends[number] - lengths[number], ends[number]
        if state.stage < number:
            if (record.is_heat or number >= len(config.stages)) and first >= until:
                return
            problem = _enter(whole, session, number)
        while state.position < min(end, until):
            if state.position > first and (state.position - first) % _RETRY_SYMMETRY == 0:
                symmetrise(problem, session)
            row = _step(session, stepper := Stepper(problem, state))
            record.count(float(work[number]) * whole.comm.size)
            if _has_stopped_gaining(stepper):
                state.spared += int(end) - state.position
            if target.may_rest(whole, state):
                _end_stage(problem, session)
                state.is_resting = True
                return
            if _is_beaten(whole, record):
                state.spared += until - state.position
                session.note(f"leaving the start {state.prior} unfinished, since it cannot win")
            steps_left = np.clip(ends - state.position, 0, lengths)[:count]
            steps_left += 0 if config.has_heats else len(record.untried) * lengths[:count]
            seconds = time_left.seconds_left(work[number], steps_left @ work[:count])
            task, detail = f"stage {number + 1}/{count}", _detail(row, state.sites)
            session.watcher.progress(task, state.position, int(ends[count - 1]), seconds, detail)
            session.pause()
        if record.measurement is None and not record.is_heat:
            _end_stage(problem, session)


def _end_stage(problem: Problem, session: Session) -> None:
    if (state := session.record.state).fallback:
        Guard(session, Stepper(problem, state)).end_stage()


def _has_stopped_gaining(stepper: Stepper) -> bool:
    config, state = stepper.problem.config, stepper.state
    stage = config.every_stage[state.stage]
    if (least_gain := stage.least_gain) is None:
        return False
    rows = stepper.source.shard.total * stepper.wave_function.projection.rows
    return stepper.problem.comm.on_root(
        lambda: has_stopped_gaining(
            state, least_gain, config.model.coupling, stepper.network.size / rows, stage.enough
        )
    )


def _is_beaten(whole: Problem, record: Record) -> bool:
    """Only a state with its last ansatz and symmetries can tell. A sign prior may win late."""
    config, state, best = whole.config, record.state, record.best
    if best is None or not config.has_heats or record.is_heat:
        return False
    is_projected = config.generators(state.stage) == config.generators()
    if state.stage < config.first_whole_stage or not is_projected:
        return False
    return whole.comm.on_root(lambda: is_beaten(state, best, config.model.coupling))


def _enter(whole: Problem, session: Session, number: int) -> Problem:
    """Enrich the state if this stage's ansatz is another, and switch its symmetries on."""
    state = session.record.state
    before, problem = whole.in_stage(state.shape), whole.in_stage(number)
    if problem is not before:
        samples, size = problem.config.sampling.samples, problem.network(state.prior).size
        more = f", with {samples:,} samples" if samples != len(state.chains) else ""
        enrich(problem, before.config, state)
        state.shape = number
        session.note(f"enriching the state to {size:,} parameters{more}")
    state.stage = number
    symmetrise(problem, session)
    session.report("running")  # the first step may compile for long
    return problem


def enrich(problem: Problem, old: Config, state: TrainingState) -> None:
    """Give a state that was trained under `old` the ansatz and the samples of this problem."""
    network = problem.network(state.prior)
    theta = problem.comm.on_root(lambda: network.flatten(problem.grown(old, state)))
    state.parameters = network.unflatten(theta)
    state.optimiser = state.fallback = state.lowest = None
    state.chains = as_many(state.chains, problem.config.sampling.samples)
    advance(problem, state, problem.prepared(state), _SETTLING)


def revise(whole: Problem, before: Config, state: TrainingState) -> None:
    """Make a state that was trained under `before` ready to train on under the user's changes."""
    problem, old = whole.in_stage(state.shape), before.in_stage(state.shape)
    state.changed_at, state.is_resting = state.step, False
    sampling = problem.config.sampling
    if problem.config.ansatz != old.ansatz:
        enrich(problem, old, state)
    elif (sampling.samples, sampling.power) != (old.sampling.samples, old.sampling.power):
        state.fallback = state.lowest = None  # with their chains
        state.chains = as_many(state.chains, sampling.samples)
        advance(problem, state, problem.prepared(state), max(sampling.thermalise, _SETTLING))


def as_many(chains: np.ndarray, samples: int) -> np.ndarray:
    """Copies, which part with their first sweeps."""
    return chains[np.arange(samples) % len(chains)]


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
    row |= {"stage": state.stage, "samples": 0 if config.sampling.exact else len(state.chains)}
    state.history = {name: np.append(state.history[name], row.get(name, 0)) for name in HISTORY}
    state.step += 1
    if guard:
        guard.after_step(evaluated)
    since_a_change = {name: column[state.changed_at :] for name, column in state.history.items()}
    if remark := config.optimizer.remark(config.every_stage, since_a_change):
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
