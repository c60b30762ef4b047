"""Switch symmetries on, each with the character that the state turns out to carry."""

from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from hpcnqs.errors import RunError
from hpcnqs.lattices import symmetry
from hpcnqs.lattices.symmetry import CONJUGATION, Group, character_name
from hpcnqs.parallel.comm import shared
from hpcnqs.parallel.shard import Shard
from hpcnqs.runner.session import Session
from hpcnqs.solver.problem import Problem
from hpcnqs.solver.stepper import advance
from hpcnqs.solver.winding import choose_winding
from hpcnqs.spins.sector_group import named_group
from hpcnqs.vmc import stats
from hpcnqs.vmc.characters import real_weight, sector_weights

_CARRIED = 0.6  # the least weight of a sector that counts as the state's own
_CONTESTED = 0.1  # the weight from which a second character may belong to the lower level
_DOUBTFUL = 0.25  # the same for a network, which cannot afford to try both and is marked instead
SECOND_CHARACTER = ", second "  # joins a start's name to a generator's label
_REAL = 0.9  # and of the real part, since a real wave function changes its signs slowly
_SAMPLES, _MAX_ROUNDS, _BINS = 2048, 32, 32

Weigh = Callable[[Group, list[Group]], list[stats.Estimate]]


def start_of(prior: str) -> str:
    """Without the second character or the block that its name may go on with."""
    return prior.partition(", ")[0]


def symmetrise(problem: Problem, session: Session) -> None:
    """Look at each generator that the stages so far list and the state is not yet projected on."""
    state = session.record.state
    config = problem.config
    if "winding" in config.every_stage[state.stage].symmetry and not problem.sector(state).winding:
        choose_winding(problem, session)
    _space_group(problem, session)
    if config.conjugates(state.stage) and CONJUGATION not in state.characters:
        _conjugation(problem, session)


def _space_group(problem: Problem, session: Session) -> None:
    state = session.record.state
    config = problem.config
    wanted = config.generators(state.stage)
    for listed in config.every_stage[state.stage].symmetry:
        if listed in ("rotation", "reflection") and listed not in wanted:
            _leave_out(session, listed, f"none keeps the momentum {config.sector.momentum}")
    pending = {label: g for label, g in wanted.items() if label not in state.characters}
    if not pending:
        return
    weigh, named, inherited = (
        _weigher(problem, session),
        named_group(config.space_group, config.sector),
        _inherited(session),
    )
    is_a_projection, is_degenerate = config.ansatz.is_a_projection, False
    for label, generator in pending.items():
        group = problem.group(state.characters)
        fixed = label in config.sector.characters or label.startswith("translation")
        if not (fixed or state.step or state.grown):
            _leave_out(session, label, "an untrained state has only its prior's character")
            continue
        if label in config.sector.characters:
            options = [dict(named.generated_by)[generator]]
        else:  # beside the named characters too, even those of a later stage
            beside = replace(group, generated_by=group.generated_by + named.generated_by)
            options = beside.allowed(generator)
            if (turn := symmetry.character_turn(inherited.get(label, ""))) in options:
                options, fixed = [turn], True
        if not options:
            _leave_out(session, label, "it has no character beside those already chosen")
            continue
        weights = weigh(group, [group.adding(generator, turn) for turn in options])
        best, *others = np.argsort([-weight.mean for weight in weights], kind="stable")
        is_carried = weights[best].mean >= max(_CARRIED, 0.5 + 2 * weights[best].error)
        state.second_weights.pop(label, None)
        if others:
            second = weights[others[0]]
            # Conjugate characters of a real state are one level.
            is_twin = group.has_real_characters and (options[best] + options[others[0]]) % 1 == 0
            is_degenerate |= is_twin and second.mean > _CONTESTED
            if not is_a_projection:
                is_strong = second.mean - 2 * second.error > _DOUBTFUL or not is_carried
                if is_strong and not is_degenerate:
                    state.second_weights[label] = float(second.mean)
            elif state.prior.endswith(SECOND_CHARACTER + label):
                best = others[0]
            elif second.mean > _CONTESTED and not (is_twin or config.ansatz.tries_every_character):
                state.contested.append(label)
        (weight, error), name = weights[best], character_name(options[best])
        if fixed:
            if not abs(weight) + error > 100 * np.finfo(config.precision).eps:
                raise shared(RunError(f"projecting on {label} = {name} annihilates the state"))
        elif not (is_a_projection or is_carried):
            _leave_out(session, label, "the state carries no single character of it")
            continue
        state.characters[label] = name
        state.left_out.pop(label, None)
        if len(group.adding(generator, options[best]).terms) > len(group.terms):
            held = min(weight, 1)  # noise can carry the estimate higher
            session.note(f"projecting on {label} = {name}, which holds {held:.1%} of the state")


def _conjugation(problem: Problem, session: Session) -> None:
    state = session.record.state
    group = problem.group(state.characters)
    # Training will leave the imaginary part free, and it would mislead any later weighing.
    if waiting := [g for g in problem.config.generators(state.stage) if g not in state.characters]:
        return _leave_out(session, CONJUGATION, f"it waits for {waiting[0]}")
    if not group.has_real_characters:
        return _leave_out(session, CONJUGATION, "the momentum or a character is complex")
    if not (state.step or state.grown):
        return _leave_out(session, CONJUGATION, "an untrained state has no overall phase")
    if (name := _inherited(session).get(CONJUGATION)) is None:
        project, prepared = jax.jit(problem.wave_function(state).__call__), problem.prepared(state)
        shard, rounds = Shard(problem.comm, len(state.chains)), _rounds(problem, session)
        found = [shard.map(project, prepared, shard.mine(spins)) for spins in rounds]
        log_psi = np.array([shard.everyone(each.log_psi) for each in found])
        log_weight = np.array([shard.everyone(each.log_weight) for each in found])
        weight, turn = problem.comm.on_root(lambda: real_weight(log_psi, log_weight))
        if not weight >= _REAL:
            return _leave_out(session, CONJUGATION, "the state is not yet real up to a phase")
        name = character_name(turn)
        session.note(f"projecting on a real wave function, which holds {weight:.1%} of the state")
    state.characters[CONJUGATION] = name
    state.left_out.pop(CONJUGATION, None)
    advance(
        problem, state, problem.prepared(state), problem.config.sampling.sweeps
    )  # to its density


def _inherited(session: Session) -> dict[str, str]:
    """A run that begins as another's state, on the same lattice and sector, has its characters."""
    record, origin = session.record, session.record.origin
    if not origin or not record.state.grown or record.state.step:
        return {}
    before = origin["sites"], origin["config"]["sector"]
    now = record.state.sites, record.config["sector"]
    return origin["characters"] if before == now else {}


def _leave_out(session: Session, label: str, reason: str) -> None:
    left_out = session.record.state.left_out
    if left_out.get(label) != reason:
        session.note(f"leaving out {label}: {reason}")
    left_out[label] = reason


def _rounds(problem: Problem, session: Session) -> np.ndarray:
    """Samples of the present state, as [round, chain, N]."""
    state = session.record.state
    sampling, prepared, rounds = problem.config.sampling, problem.prepared(state), []
    # A full summation leaves the chains behind.
    sweeps = sampling.sweeps + sampling.thermalise * sampling.exact
    for _ in range(min(-(-_SAMPLES // len(state.chains)), _MAX_ROUNDS)):
        advance(problem, state, prepared, sweeps)
        rounds.append(state.chains)
    return np.array(rounds)


def _weigher(problem: Problem, session: Session) -> Weigh:
    """Draw samples, and return what weighs sectors on them."""
    state = session.record.state
    sampling, shard = problem.config.sampling, Shard(problem.comm, len(state.chains))
    network, prepared = problem.network(state.prior), problem.prepared(state)
    rounds = _rounds(problem, session)

    def log_network(spins: np.ndarray) -> np.ndarray:
        return shard.everyone(shard.map(network.evaluate, prepared, shard.mine(spins)))

    def weigh(group: symmetry.Group, larger: list[Group]) -> list[stats.Estimate]:
        found = sector_weights(
            log_network, rounds, group, larger, sampling.power, min(_BINS, shard.total)
        )
        return problem.comm.on_root(lambda: found)  # one verdict, whatever each rank's round-off

    return weigh
