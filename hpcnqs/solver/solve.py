"""A planned calculation as the runner's work: train, measure, and judge the result."""

from collections.abc import Mapping
from typing import Any

from hpcnqs.calculation import cost, growth, revision
from hpcnqs.calculation.assemble import assemble
from hpcnqs.calculation.compare import current
from hpcnqs.calculation.config import Config
from hpcnqs.calculation.planning import Plan, is_complete, sources
from hpcnqs.calculation.remaining import measuring_flops
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.lattices.symmetry import CONJUGATION
from hpcnqs.parallel import machine
from hpcnqs.parallel.comm import Comm
from hpcnqs.runner.session import Session
from hpcnqs.solver.levels import lowest_levels
from hpcnqs.solver.measure import outdated
from hpcnqs.solver.optimise import as_many, fresh_state, revise
from hpcnqs.solver.problem import WINDINGS, Problem
from hpcnqs.solver.symmetrise import start_of
from hpcnqs.store.records import Outcome, Record, TrainingState


def checked_problem(
    planned: Plan, comm: Comm, operators: Mapping[str, Any] | None = None, stepping: bool = True
) -> Problem:
    """The problem, once it is known to fit in memory and the user's own objects to fit it."""
    config = planned.config
    comm.require_same(config=config.as_dict())
    if config.ansatz.calls_lapack:
        machine.make_room_for_lapack(comm)
    machine.prepare(comm)
    machine.check_devices(comm)
    problem, available = Problem(config, comm, operators), machine.memory_per_rank(comm)

    def check() -> None:
        if stepping:  # measuring needs no Jacobian
            cost.check_memory(config, comm.size, available, machine.cores(comm))
        _ = problem.variables, problem.hamiltonian, problem.observables, problem.sign_rule

    def reach() -> int:
        fitting = len(config.stages)
        for number in range(fitting, len(config.every_stage)):
            need = cost.memory(config.in_stage(number), comm.size, machine.cores(comm))
            fitting += fitting == number and need.total <= available
        return sum(stage.steps for stage in config.every_stage[:fitting])

    comm.agree(check)
    problem.reach = comm.on_root(reach)
    comm.require_same(observables=[(each.key, each.fingerprint) for each in problem.observables])
    return problem


def _lists(config: Config, characters: Mapping[str, str]) -> bool:
    """Whether its stages project on all of these sooner or later."""
    listed = {*config.generators(), *([CONJUGATION] if config.conjugates() else [])}
    if any("winding" in stage.symmetry for stage in config.stages):
        listed.update(WINDINGS)
    return listed.issuperset(characters)


def _scans_anew(config: Config, old: Config) -> bool:
    return config.ansatz.tries_every_character and not old.ansatz.tries_every_character


def _losers(record: Record) -> list[str]:
    trained = (trial["prior"] for trial in record.trials if "heat" not in trial)
    return [prior for prior in trained if prior != record.state.prior]


def _race_again(record: Record) -> None:
    """For a state that is about to train on. A prior that lost a shorter race may win this one."""
    record.untried += _losers(record)
    record.trials = [trial for trial in record.trials if "heat" in trial]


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
        if stored and stored.measurement and config.target:
            is_trained = stored.measurement.is_final and not planned.changes
        self.planned, self.code, self.is_resumed = planned, code, stored is not None
        self.problem = checked_problem(planned, comm, operators, stepping=not is_trained)
        self.every_seconds = config.checkpoint.every_seconds
        self._before = self._whole_config_of(stored) if stored and planned.changes else None
        if stored and not planned.changes:
            comm.agree(lambda: self.problem.in_stage(stored.state.shape).check_network(stored))
        elif source := stored or planned.source:
            comm.agree(lambda: Problem(self._config_of(source), comm).check_network(source))
        if not is_trained and (stored or planned.source):
            self._check_room(stored)
        if stored and stored.measurement and not planned.changes:
            comm.agree(lambda: self._check_operators(stored))

    def _check_room(self, stored: Record | None) -> None:
        """A state that a target has enriched must fit as it is."""
        config, comm, source = self.problem.config, self.problem.comm, self.planned.source
        available, cores = machine.memory_per_rank(comm), machine.cores(comm)

        def check() -> None:
            if stored:
                stage = stored.state.shape
            else:
                assert source is not None
                stage = growth.first_stage(config, self._config_of(source))
            cost.check_memory(config.in_stage(stage), comm.size, available, cores)

        comm.agree(check)

    def _whole_config_of(self, source: Record) -> Config:
        return assemble(current(source.config, self.code), self.code)

    def _config_of(self, source: Record) -> Config:
        return self._whole_config_of(source).in_stage(source.state.shape)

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
        old = source and self._config_of(source)
        if old and growth.is_same_system(config, old) and not _scans_anew(config, old):
            rivals = [prior for prior in rivals if prior not in old.priors()]  # it has met those
        size, given = self.problem.network(state.prior).size, self.planned.given
        record = Record(config.as_dict(), given, {}, size, state, origin=origin)
        if config.steps:
            record.untried, record.is_heat = rivals, config.has_heats and not source
        return record

    def _grown(self, source: Record) -> TrainingState:
        config, old = self.problem.config, self._config_of(source)
        stage = growth.first_stage(config, old)
        parameters = self.problem.in_stage(stage).grown(old, source.state)
        prior = start_of(source.state.prior)
        state = fresh_state(self.problem, prior, parameters, stage)
        if growth.is_same_system(config, old) and _lists(config, source.state.characters):
            # Training under a projection leaves the rest of Ψ free, so without it ψ is far worse.
            state.characters = dict(source.state.characters)
            state.second_weights = dict(source.state.second_weights)
            state.chains = as_many(source.state.chains, len(state.chains))
        return state

    def _resumed(self, stored: Record) -> Record:
        if changes := self.planned.changes:
            stored.changes.append({"step": stored.state.step, "keys": changes})
        for level in stored.levels:
            self._take_the_config(level)
        return stored

    def _take_the_config(self, stored: Record) -> None:
        config = self.planned.config.as_dict()
        if self.planned.changes:  # the winner trains on, and no start is tried again
            self._drop_measurement(stored)
        elif config["stages"] != stored.config["stages"]:
            self._drop_measurement(stored)
            _race_again(stored)
        if config.get("target") != stored.config.get("target"):
            self._retarget(stored)
        stored.config, stored.given, stored.outcome = config, self.planned.given, None

    def _drop_measurement(self, stored: Record) -> None:
        if stored.outcome:
            stored.count(measuring_flops(self.planned.config, machine.cores(self.problem.comm)))
        stored.measurement = None

    def _retarget(self, stored: Record) -> None:
        """Under a new target, the next Lanczos step decides. Without one, training goes on."""
        config, state = self.planned.config, stored.state
        if stored.measurement:
            stored.measurement.is_final = False
        for each in filter(None, (state, stored.best, stored.leader)):
            each.aim = None
        was_a_short_race = _losers(stored) and state.is_resting and state.position < config.steps
        is_waking = was_a_short_race or (config.target is None and state.is_resting)
        if is_waking and not self.planned.changes:
            self._drop_measurement(stored)
            _race_again(stored)
            state.is_resting = False
        if config.target is None and stored.leader:
            stored.leader.is_resting = False

    def before_saving(self, record: Record) -> None:
        if self.problem.has_users_code:
            problem, spins = self.problem.in_stage(record.state.shape), record.state.chains[:8]
            record.probe = {"spins": spins, "log_psi": problem.probe(record.state, spins)}

    def run(self, session: Session) -> Outcome:
        self._announce(session)
        if self._before:
            self._revise(session, self._before)
        session.save()
        session.pause()
        return lowest_levels(self.problem, session)

    def _revise(self, session: Session, before: Config) -> None:
        record = session.record
        session.note(f"changing {revision.described(self.planned.changes)}")
        for level in record.levels:
            for state in filter(None, (level.state, level.best, level.leader)):
                revise(self.problem, before, state)
        record.parameter_count = self.problem.network(record.state.prior).size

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
