"""Several starts, of which the lowest is kept.

Each sign prior gets the whole recipe, since a short trial would favour the one that converges
first. An ansatz with many starts gives each a short *heat*, and the whole recipe to those that may
end lowest. What the whole recipe gains on a heat is in proportion to the heat's variance.
Under `ansatz.scan`, the best start then has a heat in each block of the sector.
"""

from typing import Any

from hpcnqs.calculation.config import Config
from hpcnqs.runner.session import Session
from hpcnqs.solver.optimise import fresh_state, run_stages
from hpcnqs.solver.plateau import JUDGED, MOST_GAIN, began_exact, reached
from hpcnqs.solver.problem import Problem
from hpcnqs.solver.symmetrise import SECOND_CHARACTER, start_of
from hpcnqs.spins.blocks import Block
from hpcnqs.store.records import Record, TrainingState

Trial = dict[str, Any]
_SURE, _LIKELY = 0.1, 0.25  # gains, in the units of MOST_GAIN
_SIMPLER = 10  # times less variance in a heat
_SLIGHT = 1e-6  # of J in the energy a site: what two starts in one eigenstate may differ by


def optimise(problem: Problem, session: Session) -> None:
    record, config = session.record, problem.config
    while True:
        run_stages(problem, session, _until(problem, record))
        if _is_decided(record):
            return
        _judge(config, session)
        go_on(problem, session)


def _until(problem: Problem, record: Record) -> int:
    """Starts compete in the config's own stages. Only the winner goes on to those of a target."""
    config, state = problem.config, record.state
    if record.is_heat:
        return config.heat_steps
    goes_on = state.aim is not None or state.shape >= len(config.stages)
    return problem.reach if goes_on else config.steps


def _is_decided(record: Record) -> bool:
    if record.untried or record.best or record.is_heat or _seconds(record, record.state):
        return False
    # The state that led the heats has yet to be set against them.
    return not (record.trials and _heats(record) == record.trials)


def _heats(record: Record) -> list[Trial]:
    return [trial for trial in record.trials if "heat" in trial]


def _seconds(record: Record, state: TrainingState | None) -> list[str]:
    """The starts that have yet to try the other value of the state's contested characters."""
    if state is None or SECOND_CHARACTER in state.prior:
        return []
    known = [*record.untried, *(trial["prior"] for trial in record.trials)]
    named = (state.prior + SECOND_CHARACTER + label for label in state.contested)
    return [prior for prior in named if prior not in known]


def block_of(config: Config, characters: dict[str, str]) -> Block | None:
    return next((block for block in config.blocks if block.holds(characters)), None)


def _in_block(prior: str, block: Block) -> str:
    """The name of that start within a block."""
    return ", ".join(filter(None, (start_of(prior), block.name)))


def _counts(config: Config, characters: dict[str, str]) -> bool:
    """A scan leaves out the blocks that are copies of others."""
    return not config.ansatz.tries_every_character or block_of(config, characters) is not None


def _unscanned(problem: Problem, record: Record) -> list[str]:
    """The best start, in each block that has had no trial and has a state left."""
    config = problem.config
    best = min(_heats(record), key=lambda trial: _hope(config, trial), default=None)
    tried = [block_of(config, trial["characters"]) for trial in record.trials]
    return [
        _in_block(best["prior"] if best else config.priors()[0], block)
        for block in config.blocks
        if block not in tried
        and block.states > sum(block.holds(each.characters) for each in problem.lower)
    ]


def _begun(problem: Problem, prior: str) -> TrainingState:
    config, state = problem.config, fresh_state(problem, prior)
    for block in config.blocks if config.ansatz.tries_every_character else ():
        if prior == _in_block(prior, block):
            state.characters = dict(block.characters)
    return state


def _hope(config: Config, trial: Trial, gain: float = _LIKELY) -> float:
    """The energy that the whole recipe may bring a heat to."""
    return trial["heat"]["energy"] - gain * trial["heat"]["variance"] / config.model.coupling


def _judge(config: Config, session: Session) -> None:
    """By rank 0's figures, since unlike hardware may round differently."""
    record, state, on_root = session.record, session.record.state, session.comm.on_root
    level = on_root(lambda: reached(state, JUDGED if record.is_heat else 1))
    trial: Trial = {"prior": state.prior, "grown": state.grown}
    trial["energy_per_site"] = level.energy / state.sites
    trial["characters"] = dict(state.characters)
    trial["heat" if record.is_heat else "level"] = vars(level)
    if state.grown:  # as the dimers' product does at any coupling
        trial["began_exact"] = on_root(lambda: began_exact(state, config.model.coupling))
    if not _counts(config, state.characters):
        pass
    elif record.is_heat:
        rivals = (other for other in _heats(record) if _counts(config, other["characters"]))
        if all(_hope(config, trial) < _hope(config, other) for other in rivals):
            record.leader = state
    elif on_root(lambda: record.best is None or level.energy < reached(record.best).energy):
        record.best = state
        record.untried += _seconds(record, state)
    record.trials.append(trial)


def go_on(problem: Problem, session: Session) -> None:
    record, config = session.record, problem.config
    had_a_heat = {trial["prior"] for trial in _heats(record)}
    record.untried = record.untried or _seconds(record, record.leader)
    if config.ansatz.tries_every_character and not record.untried:
        record.untried = session.comm.on_root(lambda: _unscanned(problem, record))
    if record.untried:
        prior = record.untried.pop(0)
        is_telling = SECOND_CHARACTER not in prior or config.heats_are_projected
        record.is_heat = config.has_heats and is_telling and prior not in had_a_heat
    elif promising := session.comm.on_root(lambda: _most_promising(config, record)):
        prior, record.is_heat = promising["prior"], False
    else:
        return _keep_the_best(config, session)
    if record.leader and record.leader.prior == prior:
        record.state, record.leader = record.leader, None
    else:
        record.state = _begun(problem, prior)
    purpose = "trying" if record.is_heat else "training"
    session.note(f"{purpose} the {config.ansatz.word_for_a_prior} {prior}")


def _is_the_same_level(heat: Trial, trained: Trial, record: Record) -> bool:
    """Most likely. A start that fell at once into a far simpler state, such as the product of
    dimers, tells nothing of the other levels with its characters."""
    its_heats = (each for each in _heats(record) if each["prior"] == trained["prior"])
    variances = [each["heat"]["variance"] for each in its_heats if not trained["grown"]]
    is_simpler = any(_SIMPLER * variance < heat["heat"]["variance"] for variance in variances)
    is_simpler |= trained.get("began_exact", False)
    return heat["characters"].items() <= trained["characters"].items() and not is_simpler


def _most_promising(config: Config, record: Record) -> Trial | None:
    """Of the starts that have had only their heat. None if none can beat the best state."""
    whole = [trial for trial in record.trials if "heat" not in trial]
    trained = {trial["prior"] for trial in whole if not trial["grown"]}

    def may_win(trial: Trial) -> bool:
        if record.best is None or not _counts(config, trial["characters"]):
            return _counts(config, trial["characters"])
        best, scale = reached(record.best), config.model.sites * config.model.coupling
        if any(_is_the_same_level(trial, each, record) for each in whole):
            hope = _hope(config, trial, _SURE) + 2 * (trial["heat"]["error"] + best.error)
        else:
            hope = _hope(config, trial, MOST_GAIN)
        # One that rests for a target has as much to gain as a heat.
        sure = best.energy - record.best.is_resting * _SURE * best.variance / config.model.coupling
        return hope < sure - _SLIGHT * scale

    left = [trial for trial in _heats(record) if trial["prior"] not in trained and may_win(trial)]
    return min(left, key=lambda trial: _hope(config, trial), default=None)


def _keep_the_best(config: Config, session: Session) -> None:
    record = session.record
    assert record.best is not None
    record.state, record.best, record.leader, record.is_heat = record.best, None, None, False
    found = "; ".join(f"{t['prior']} {t['energy_per_site']:.6f}" for t in record.trials)
    session.note(
        f"keeping the {config.ansatz.word_for_a_prior} {record.state.prior}. "
        f"Energies per site: {found}"
    )
