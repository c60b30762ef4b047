"""A planned calculation as the runner's work: train, measure, and judge the result."""

from collections.abc import Mapping
from typing import Any

from hpcnqs.calculation import cost
from hpcnqs.calculation.assemble import assemble
from hpcnqs.calculation.compare import current
from hpcnqs.calculation.config import Config
from hpcnqs.calculation.planning import Plan, is_complete, sources
from hpcnqs.config.user_code import UserCode
from hpcnqs.correlators import floors
from hpcnqs.errors import InputError
from hpcnqs.observables.observable import Results
from hpcnqs.observables.results import derive
from hpcnqs.parallel import machine
from hpcnqs.parallel.comm import Comm
from hpcnqs.runner.session import Session
from hpcnqs.solver import trust
from hpcnqs.solver.measure import measure, outdated
from hpcnqs.solver.optimise import fresh_state
from hpcnqs.solver.problem import Problem
from hpcnqs.solver.representations import representations
from hpcnqs.solver.symmetrise import SECOND_CHARACTER
from hpcnqs.solver.trials import optimise
from hpcnqs.store.records import Measurement, Outcome, Record, TrainingState

_ZERO = 1e-12  # of the largest amplitude


def checked_problem(
    planned: Plan, comm: Comm, operators: Mapping[str, Any] | None = None, stepping: bool = True
) -> Problem:
    """The problem, once it is known to fit in memory and the user's own objects to fit it."""
    config = planned.config
    comm.require_same(config=config.as_dict())
    if config.ansatz.calls_lapack:
        machine.make_room_for_lapack(comm)
    machine.prepare(comm)
    problem, available = Problem(config, comm, operators), machine.memory_per_rank(comm)

    def check() -> None:
        if stepping:  # measuring needs no Jacobian
            cost.check_memory(config, comm.size, available, machine.cores(comm))
        _ = problem.variables, problem.hamiltonian, problem.observables, problem.sign_rule

    comm.agree(check)
    comm.require_same(observables=[(each.key, each.fingerprint) for each in problem.observables])
    return problem


class Solve:
    def __init__(
        self,
        planned: Plan,
        code: UserCode,
        operators: Mapping[str, Any],
        comm: Comm,
        stored: Record | None,
    ) -> None:
        config = planned.config
        is_trained = stored and stored.measurement and stored.state.position == config.steps
        self.planned, self.code, self.is_resumed = planned, code, stored is not None
        self.problem = checked_problem(planned, comm, operators, stepping=not is_trained)
        self.every_seconds = config.checkpoint.every_seconds
        if stored:
            comm.agree(lambda: self.problem.in_stage(stored.state.shape).check_network(stored))
        elif source := planned.source:
            comm.agree(lambda: Problem(self._config_of(source), comm).check_network(source))
        if stored and stored.measurement:
            comm.agree(lambda: self._check_operators(stored))

    def _config_of(self, source: Record) -> Config:
        return assemble(current(source.config, self.code), self.code)

    def _check_operators(self, stored: Record) -> None:
        assert stored.measurement is not None
        known = stored.measurement.fingerprints
        for each in self.problem.passed_observables:
            if known.get(each.key, each.fingerprint) != each.fingerprint:
                raise InputError(
                    f"observables.{each.key}: the run has measured another under this name"
                )

    def is_done(self, stored: Record) -> bool:
        if not self.problem.comm.on_root(
            lambda: is_complete(self.planned.config, stored, self.code)
        ):
            return False
        assert stored.measurement is not None
        has_all = all(each.key in stored.measurement.bins for each in self.problem.observables)
        return has_all and not outdated(self.problem, stored.measurement)

    def record(self, stored: Record | None) -> Record:
        return self._resumed(stored) if stored else self._new()

    def _new(self) -> Record:
        config, source, origin = self.problem.config, self.planned.source, None
        priors = config.priors()
        if source is None:
            state = fresh_state(self.problem, priors[0])
        else:
            state = self._grown(source)
            origin = {
                "run": str(self.planned.source_path),
                "step": source.state.step,
                "sites": source.state.sites,
                "config": source.config,
                "characters": source.state.characters,
                "origin": source.origin,
            }
        # A grown state keeps its prior, so one that has crossed a phase boundary meets a rival too.
        rivals = priors if source and config.has_heats else [p for p in priors if p != state.prior]
        size, given = self.problem.network(state.prior).size, self.planned.given
        record = Record(config.as_dict(), given, {}, size, state, origin=origin)
        if config.steps:
            record.untried, record.is_heat = rivals, config.has_heats and not source
        return record

    def _grown(self, source: Record) -> TrainingState:
        config, old = self.problem.config, self._config_of(source)
        stage = 0 if config.ansatz.retraces_stages(config, old) else config.first_whole_stage
        parameters = self.problem.in_stage(stage).grown(old, source.state)
        prior = source.state.prior.partition(SECOND_CHARACTER)[0]
        return fresh_state(self.problem, prior, parameters, stage)

    def _resumed(self, stored: Record) -> Record:
        config = self.planned.config.as_dict()
        if config["stages"] != stored.config["stages"]:
            stored.measurement = None  # of a state that is about to change
            # A prior that lost a shorter race may win this one.
            losers = [trial["prior"] for trial in stored.trials if "heat" not in trial]
            stored.untried += [prior for prior in losers if prior != stored.state.prior]
            stored.trials = [trial for trial in stored.trials if "heat" in trial]
        stored.config, stored.given, stored.outcome = config, self.planned.given, None
        return stored

    def before_saving(self, record: Record) -> None:
        if self.problem.has_users_code:
            problem, spins = self.problem.in_stage(record.state.shape), record.state.chains[:8]
            record.probe = {"spins": spins, "log_psi": problem.probe(record.state, spins)}

    def run(self, session: Session) -> Outcome:
        problem, record = self.problem, session.record
        self._announce(session)
        session.save()
        session.pause()
        optimise(problem, session)
        if record.measurement is None:
            session.save()  # the optimisation is the dear part
        measure(problem, session)
        return self._outcome(record)

    def _announce(self, session: Session) -> None:
        problem, record, comm = self.problem, session.record, session.comm
        record.versions = machine.versions(comm)
        session.watcher.say(
            f"{'resuming at' if self.is_resumed else 'starting at'} step {record.state.step} of "
            f"{problem.config.steps}: {record.parameter_count:,} parameters, "
            f"{comm.size} rank(s) on {record.versions['device']}"
        )
        for note in problem.notes():
            session.note(note)
        for path, digest in comm.on_root(lambda: sources(problem.config, self.code)).items():
            if record.sources.get(path, digest) != digest:
                session.note(
                    f"the source of {path} has changed since the last start. "
                    "The Hamiltonian and the wave function are the same, so the run goes on"
                )
            record.sources[path] = digest

    def _outcome(self, record: Record) -> Outcome:
        problem, state, measurement = self.problem, record.state, record.measurement
        assert measurement is not None
        results, correlations = self._derived(measurement)
        for name, value in self._exactly_known(state).items():
            results[name] = {"mean": value, "error": 0.0}
        return Outcome(
            results,
            correlations,
            trust.diagnostics(measurement),
            trust.warnings(problem.config, state, measurement, results),
            representations(problem, state),
        )

    def _derived(self, data: Measurement) -> tuple[Results, Results]:
        """A class that the config no longer names keeps the results that it last gave."""
        model, at_hand = self.problem.config.model, self.problem.observables
        absent = data.results.keys() - {each.key for each in at_hand}
        bins = {key: each for key, each in data.bins.items() if key not in absent}
        results, correlations = derive(model, at_hand, bins)
        for key in sorted(absent):
            results |= data.results[key]
        for each in at_hand:
            if each.is_users:
                data.results[each.key], _ = each.results(model, bins[each.key])
        return results, correlations

    def _exactly_known(self, state: TrainingState) -> dict[str, float]:
        problem, config, model = self.problem, self.problem.config, self.problem.config.model

        def bounds() -> dict[str, float]:
            ground = floors.of_pauli(model, config.sector, model.sites).energy
            return {"ground_energy": ground} | config.ansatz.floors(config, problem.sector(state))

        found = {}
        if config.sums_a_real_amplitude:
            size = abs(problem.amplitudes(state))
            found["support"] = float((size > _ZERO * size.max()).sum())
        if not model.conserves_sz and model.is_enumerable(config.sector):
            found |= problem.comm.on_root(bounds)
        return found
