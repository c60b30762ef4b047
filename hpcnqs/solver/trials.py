"""Several starts, of which the lowest is kept.

Each sign prior gets the whole recipe, since a short trial would favour the one that converges
first. An ansatz with many starts gives each a short *heat*, and the whole recipe to those that may
end lowest. A variational energy lies above its level by about 0.2 × variance/J.
"""

from typing import Any

from hpcnqs.calculation.config import Config
from hpcnqs.runner.session import Session
from hpcnqs.solver.optimise import fresh_state, run_stages
from hpcnqs.solver.plateau import reached
from hpcnqs.solver.problem import Problem
from hpcnqs.store.records import Record, TrainingState

_LIKELY, _SURE = 0.25, 0.1  # times variance/J: what the whole recipe gains on a heat
_JUDGED = 20  # steps at the end of a heat
_SLIGHT = 1e-6  # of J in the energy a site: what two starts in one eigenstate may differ by


def optimise(problem: Problem, session: Session) -> None:
    record, config = session.record, problem.config
    while True:
        run_stages(problem, session, config.heat_steps if record.is_heat else config.steps)
        if not (record.untried or record.best or record.is_heat):
            return
        state, level = record.state, reached(record.state, _JUDGED if record.is_heat else 1)
        trial = {"prior": state.prior, "grown": state.grown}
        trial["energy_per_site"] = level.energy / state.sites
        if record.is_heat:
            trial["heat"] = vars(level)
            if all(_hope(config, trial) < _hope(config, t) for t in record.trials if "heat" in t):
                record.leader = state
        else:
            record.best = min(filter(None, [record.best, state]), key=_energy)
        record.trials.append(trial)
        _go_on(problem, session)


def _energy(state: TrainingState) -> float:
    return reached(state).energy


def _go_on(problem: Problem, session: Session) -> None:
    record, config = session.record, problem.config
    record.is_heat = bool(record.untried) and config.has_heats and not _has_had_a_heat(record)
    prior = record.untried.pop(0) if record.untried else _most_promising(config, record)
    if prior is not None:
        if record.leader and record.leader.prior == prior:
            record.state, record.leader = record.leader, None
        else:
            record.state = fresh_state(problem, prior)
        purpose = "trying" if record.is_heat else "training"
        session.note(f"{purpose} the {prior} {config.ansatz.word_for_a_prior}")
        return
    assert record.best is not None
    record.state, record.best, record.leader = record.best, None, None
    found = ", ".join(f"{t['prior']} {t['energy_per_site']:.6f}" for t in record.trials)
    session.note(
        f"keeping the {record.state.prior} {config.ansatz.word_for_a_prior}; "
        f"energies per site: {found}"
    )


def _has_had_a_heat(record: Record) -> bool:
    return any("heat" in each and each["prior"] == record.untried[0] for each in record.trials)


def _hope(config: Config, trial: dict[str, Any], gain: float = _LIKELY) -> float:
    """The energy that the whole recipe may bring a heat to."""
    return trial["heat"]["energy"] - gain * trial["heat"]["variance"] / config.model.coupling


def _most_promising(config: Config, record: Record) -> str | None:
    """Of the starts that have had only their heat. None if none can beat the best state."""
    trained = {each["prior"] for each in record.trials if "heat" not in each and not each["grown"]}
    heats = [each for each in record.trials if "heat" in each and each["prior"] not in trained]
    if record.best is not None:
        best = reached(record.best)
        limit = best.energy - 2 * best.error - _SLIGHT * config.model.sites * config.model.coupling
        heats = [t for t in heats if _hope(config, t, _SURE) + 2 * t["heat"]["error"] < limit]
    return min(heats, key=lambda each: _hope(config, each))["prior"] if heats else None
