"""The levels of a sector, from the lowest up.

Each further level has a record of its own. It is the lowest state of any block that is orthogonal
to the levels below it. A level whose block has copies is degenerate, and counts once for each.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from hpcnqs.calculation.config import Config
from hpcnqs.observables.results import numbered
from hpcnqs.runner.session import Session
from hpcnqs.solver import target, trials
from hpcnqs.solver.measure import measure
from hpcnqs.solver.outcome import outcome
from hpcnqs.solver.problem import Problem
from hpcnqs.solver.stepper import Stepper
from hpcnqs.spins.blocks import Block
from hpcnqs.store.records import Outcome, Record
from hpcnqs.vmc.sampled import Lower, MarkovChains

_CLEAR = 3  # errors
_MOST_OVERLAP = 0.1


class _OfALevel(Session):
    """The run's session, as a further level sees it."""

    def __init__(self, whole: Session, record: Record) -> None:
        vars(self).update(vars(whole))
        self.record, self._whole = record, whole

    def report(self, state: str, **details: Any) -> None:
        self._whole.report(state, **details)

    def save(self) -> None:
        self._whole.save()

    def pause(self) -> None:
        self._whole.pause()


def lowest_levels(problem: Problem, session: Session) -> Outcome:
    config, records = problem.config, [session.record]
    problem.lower = []
    outcomes = [_solved(problem, session)]
    if config.sector.levels == 1:
        return outcomes[0]
    levels = outcomes * _block(config, session.record).copies
    while len(levels) < config.sector.levels:
        below = records[-1].state
        trained = problem.in_stage(below.shape)
        stepper = Stepper(trained, below)
        assert isinstance(stepper.source, MarkovChains)
        prepared = stepper.wave_function.with_factors(trained.prepared(below))
        problem.lower.append(Lower(below.characters, stepper.source.log_psi, prepared))
        own = _session(problem, session, records, len(levels))
        found = _solved(problem, own)
        found.warnings += _overlaps(problem, own.record)
        own.record.outcome = found
        records.append(own.record)
        levels += [found] * _block(config, own.record).copies
    return _together(levels[: config.sector.levels], records)


def _solved(problem: Problem, session: Session) -> Outcome:
    record, is_final = session.record, partial(target.is_final, problem, session)
    while True:
        trials.optimise(problem, session)
        if record.measurement is None:
            session.save()  # the optimisation is the dear part
        if measure(trained := problem.in_stage(record.state.shape), session, is_final):
            record.parameter_count = trained.network(record.state.prior).size
            return outcome(trained, record)


def _block(config: Config, record: Record) -> Block:
    block = trials.block_of(config, record.state.characters)
    assert block is not None, "no other state is kept"
    return block


def _session(problem: Problem, session: Session, lower: list[Record], number: int) -> Session:
    """With the stored record of this level, unless one below has gone to another block."""
    whole, above = session.record, [dict(record.state.characters) for record in lower]
    stored = whole.further.get(str(number))
    if stored and stored.above == above:
        return _OfALevel(session, stored)
    whole.further = {key: each for key, each in whole.further.items() if int(key) < number}
    session.note(f"seeking level {number}")
    record = Record(whole.config, whole.given, whole.versions, 0, lower[-1].state, above=above)
    # What the other blocks have shown still holds. That of the last level needs a new heat.
    last = _block(problem.config, lower[-1])
    record.trials = [each for each in _as_heats(lower[-1]) if not last.holds(each["characters"])]
    whole.further[str(number)] = record
    trials.go_on(problem, own := _OfALevel(session, record))
    return own


def _as_heats(record: Record) -> list[dict[str, Any]]:
    """The furthest that each start has got."""
    last = {trial["prior"]: trial for trial in record.trials if not trial["grown"]}
    return [
        {"heat" if key == "level" else key: value for key, value in trial.items()}
        for trial in last.values()
    ]


def _overlaps(problem: Problem, record: Record) -> list[str]:
    state = record.state
    stepper = Stepper(problem.in_stage(state.shape), state)
    most = stepper.survey(state.parameters, state.chains, 1)[0].get("overlap", 0)
    return [f"it overlaps a lower level by {most:.2f} or more"] if most > _MOST_OVERLAP else []


def _energy(level: Outcome) -> tuple[float, float]:
    found = level.results.get("energy_limit", {"mean": None})
    found = level.results["energy"] if found["mean"] is None else found
    return (math.inf, 0) if found["mean"] is None else (found["mean"], found["error"])


def _together(levels: list[Outcome], records: list[Record]) -> Outcome:
    """Levels that lie close may have been found in either order."""
    lowest, further = levels[0], sorted(levels[1:], key=_energy)
    results, warnings = dict(lowest.results), list(lowest.warnings)
    for number, level in enumerate(further, 1):
        results |= numbered(level.results, number)
        warnings += [f"level {number}: {text}" for text in _doubts(level, lowest)]
    owners = {id(record.outcome): record for record in records[1:]}
    characters = [owners.get(id(level), records[0]).state.characters for level in further]
    diagnostics = lowest.diagnostics | {"characters_of_further_levels": characters}
    return replace(lowest, results=results, warnings=warnings, diagnostics=diagnostics)


def _doubts(level: Outcome, lowest: Outcome) -> Iterator[str]:
    if level is lowest:
        return
    yield from level.warnings
    (energy, error), (least, its_error) = _energy(level), _energy(lowest)
    if energy < least - _CLEAR * math.hypot(error, its_error):
        yield "it lies below the one that was taken for the lowest. Try another seed"
