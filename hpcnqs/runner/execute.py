"""Carry out a plan: from claiming the folder to writing the result."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from hpcnqs.ansatz.grow import grow
from hpcnqs.comm import Comm
from hpcnqs.config import checks, cost, defaults
from hpcnqs.errors import HpcnqsError, InputError, Stopped, transient
from hpcnqs.physics import floors, observables
from hpcnqs.planning import Plan, is_complete
from hpcnqs.runner import machine, trust
from hpcnqs.runner.measure import is_in_another_basis, measure
from hpcnqs.runner.optimise import fresh_state, optimise
from hpcnqs.runner.own import Own
from hpcnqs.runner.problem import Problem
from hpcnqs.runner.representations import representations
from hpcnqs.runner.session import Session
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Watcher
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Outcome, Record

_ZERO = 1e-12  # of the largest amplitude


def checked_problem(planned: Plan, own: Own, comm: Comm, stepping: bool = True) -> Problem:
    """The problem, once it is known to fit in memory and the user's own objects to fit it."""
    comm.require_same(config=planned.config)
    machine.prepare(comm)
    problem, available = Problem(planned.config, comm, own), machine.memory_per_rank(comm)

    def check() -> None:
        config = planned.config
        is_own = config.ansatz.name == "custom"
        parameters = problem.network("none").size if is_own else cost.parameters(config)
        if stepping:  # measuring needs no Jacobian
            cost.check_memory(config, parameters, comm.size, available)
        _ = problem.hamiltonian, problem.observables, problem.sign_rule

    comm.agree(check)
    comm.require_same(observables=[(n, op.fingerprint()) for n, op in problem.observables.items()])
    return problem


def execute(
    planned: Plan,
    own: Own,
    comm: Comm,
    folder: Folder,
    stored: Record | None,
    damage: list[str],
    watcher: Watcher,
    stop: Stop,
) -> Record:
    stepping = not (stored and stored.measurement and stored.state.step == planned.config.steps)
    problem = checked_problem(planned, own, comm, stepping)
    if stored is not None:
        comm.agree(lambda: _check_own(problem, stored))
        if is_complete(planned.config, stored) and _has_measured(problem, stored):
            return stored
    elif planned.source is not None:
        source = planned.source
        comm.agree(lambda: problem.check_network(source))
    with contextlib.ExitStack() as stack:
        comm.on_root(lambda: _claim(folder, stored, stack))
        record = comm.on_root(
            lambda: _resumed(planned, stored) if stored else _new(planned, problem)
        )
        record.versions = machine.versions(comm)
        session = Session(problem, record, folder, watcher, stop)
        with _reporting(session):
            for text in damage:
                session.note(text)
            session.watcher.say(
                f"{'resuming at' if stored else 'starting at'} step {record.state.step} of "
                f"{problem.config.steps}: {record.parameter_count:,} parameters, "
                f"{comm.size} rank(s) on {record.versions['device']}"
            )
            session.save()
            session.pause()
            optimise(session)
            if record.measurement is None:
                session.save()  # the optimisation is the dear part
            measure(session)
            _conclude(session)
    return record


def _has_measured(problem: Problem, stored: Record) -> bool:
    """What only the user's own objects can ask for."""
    assert stored.outcome and stored.measurement
    has_all = problem.observables.keys() <= stored.outcome.results.keys()
    return has_all and not is_in_another_basis(problem, stored.measurement)


def _check_own(problem: Problem, stored: Record) -> None:
    problem.check_network(stored)
    known = stored.measurement.fingerprints if stored.measurement else {}
    for name, operator in problem.observables.items():
        if known.get(name, operator.fingerprint()) != operator.fingerprint():
            raise InputError(f"observables.{name}: the run has measured another under this name")


def _claim(folder: Folder, stored: Record | None, stack: contextlib.ExitStack) -> None:
    stack.enter_context(folder.claimed())
    now = folder.newest()[0]
    if (now and now.serial) != (stored and stored.serial):
        raise transient(InputError(f"another process has just written to {folder.path}; run again"))


def _new(planned: Plan, problem: Problem) -> Record:
    config, source, origin = problem.config, planned.source, None
    priors = defaults.priors(config)
    if source is None:
        state = fresh_state(problem, priors[0])
    else:
        parameters = source.state.parameters
        if config.ansatz.name == "vit":
            windowed = source.config["ansatz"]["window"] > 0, config.ansatz.window > 0
            fresh = jax.tree.map(np.asarray, problem.initial_parameters())
            parameters = grow(parameters, windowed[0], fresh, windowed[1])
        state = fresh_state(problem, source.state.prior, parameters)
        origin = {
            "run": str(planned.source_path),
            "step": source.state.step,
            "config": source.config,
            "characters": source.state.characters,
            "origin": source.origin,
        }
    # A grown state keeps its prior, so one that has crossed a phase boundary meets a rival too.
    untried = [prior for prior in priors if prior != state.prior and config.steps]
    size = problem.network(state.prior).size
    return Record(config.as_dict(), planned.given, {}, size, state, origin=origin, untried=untried)


def _resumed(planned: Plan, stored: Record) -> Record:
    config = planned.config.as_dict()
    if config["stages"] != stored.config["stages"]:
        stored.measurement = None  # of a state that is about to change
        # A prior that lost a shorter race may win this one.
        stored.untried += [t["prior"] for t in stored.trials if t["prior"] != stored.state.prior]
        stored.trials = []
    stored.config, stored.outcome = config, None
    stored.given = planned.given
    return stored


@contextlib.contextmanager
def _reporting(session: Session) -> Iterator[None]:
    """Leave in the folder how the run ended."""
    session.report("running")
    try:
        yield
    except Stopped:
        session.report("stopped")
        raise
    except Exception as error:
        expected = isinstance(error, HpcnqsError)
        if session.problem.comm.rank == 0 or not getattr(error, "on_every_rank", False):
            reason = str(error) if expected else f"{type(error).__name__}: {error}"
            session.folder.report(state="failed", reason=reason)
        raise
    session.report("finished")


def _exactly_known(problem: Problem, record: Record) -> dict[str, Any]:
    config, found = problem.config, dict[str, float]()
    if cost.descends(config):
        size = abs(problem.amplitudes(record.state))
        found["support"] = float((size > _ZERO * size.max()).sum())
    if not config.model.conserves_sz and problem.sector.size <= checks.MAX_STATES:
        found |= problem.comm.on_root(lambda: floors.of_run(config, problem.winding(record.state)))
    return {name: {"mean": value, "error": 0.0} for name, value in found.items()}


def _conclude(session: Session) -> None:
    problem, record = session.problem, session.record
    assert record.measurement is not None
    results, correlations = observables.derive(problem.config.model, record.measurement.bins)
    results |= _exactly_known(problem, record)
    outcome = Outcome(
        results,
        correlations,
        trust.diagnostics(record.measurement),
        trust.warnings(problem.config, record.state, record.measurement, results),
        representations(problem, record.state),
    )
    session.save()  # without the outcome, so that it can rebuild a lost result
    record.outcome = outcome
    problem.comm.on_root(lambda: session.folder.save_result(record))
