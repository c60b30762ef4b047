"""Takes a training state through steps, under one projection."""

from typing import Any

import jax
import numpy as np
from flax.serialization import from_state_dict, to_state_dict

from hpcnqs.optimisers import Update
from hpcnqs.solver.problem import Problem
from hpcnqs.store.records import TrainingState
from hpcnqs.vmc.full_sum import FullSum
from hpcnqs.vmc.network import PreparedParameters, Tree
from hpcnqs.vmc.readout import ReadoutSum
from hpcnqs.vmc.sampled import MarkovChains
from hpcnqs.vmc.step import step
from hpcnqs.vmc.wave_function import WaveFunction
from hpcnqs.vmc.weighted import ConfigurationSource, Weighted

# On the overlap with a lower level. It must exceed the gap, which two turned spins' energy bounds.
_PENALTY = 2


def advance(
    problem: Problem, state: TrainingState, prepared: PreparedParameters, sweeps: int
) -> None:
    """Move the state's chains on."""
    sampler, key = problem.sampler(state, len(state.chains)), problem.key("optimise", state.draws)
    state.chains, _ = sampler.advance(prepared, state.chains, key, sweeps)
    state.draws += 1


def _source(
    problem: Problem, state: TrainingState, wave_function: WaveFunction
) -> ConfigurationSource:
    config = problem.config
    if config.sampling.exact:
        full_sum = ReadoutSum if config.ansatz.is_real else FullSum
        return full_sum(wave_function, problem.hamiltonian, problem.space, problem.comm)
    sampler = problem.sampler(state, len(state.chains))
    key = sampler, wave_function.projection.shape
    if key not in problem.sources:
        sweeps = config.sampling.sweeps
        problem.sources[key] = MarkovChains(wave_function, problem.hamiltonian, sampler, sweeps)
    # Those with another character are orthogonal to it anyway.
    lower = [
        each
        for each in problem.whole.lower
        if all(each.characters.get(label, name) == name for label, name in state.characters.items())
    ]
    return problem.sources[key].of(wave_function, lower, _PENALTY * config.model.coupling_at_a_site)


class Stepper:
    def __init__(self, problem: Problem, state: TrainingState) -> None:
        self.problem, self.state = problem, state
        self.network = problem.network(state.prior)
        characters, level = frozenset(state.characters.items()), len(problem.whole.lower)
        key = self.network, characters, len(state.chains), level
        if key not in problem.sources:
            if not problem.config.has_heats:  # no later state would use them
                problem.sources.clear()
            problem.sources[key] = _source(problem, state, problem.wave_function(state))
        self.source: ConfigurationSource = problem.sources[key]
        self.wave_function = self.source.wave_function

    def attempt(self, is_typical: bool = False) -> tuple[bool, dict[str, Any]]:
        """Whether the step was finite and so applied, and its figures."""
        state, optimiser = self.state, self.problem.config.optimizer_in(self.state.stage)
        theta = self.network.flatten(state.parameters)
        on_schedule = self.problem.config.schedule_step(state.stage, state.position)
        remembered = optimiser.init(theta)
        if state.optimiser is not None:
            remembered = from_state_dict(remembered, state.optimiser)

        def update_from(here: Weighted) -> Update:
            method = optimiser.typical_update if is_typical else optimiser.update
            return method(remembered, here, on_schedule, state.caution)

        key = self.problem.key("optimise", state.draws)
        state.chains, update, figures = step(self.source, update_from, theta, state.chains, key)
        state.draws += not self.problem.config.sampling.exact
        if update is not None:
            state.parameters = self.network.unflatten(update.theta)
            state.optimiser = jax.tree.map(np.asarray, to_state_dict(update.state))
        return update is not None, figures | {"terms": self.wave_function.projection.terms}

    def survey(self, parameters: Tree, chains: np.ndarray, rounds: int) -> list[dict[str, Any]]:
        """The figures of so many steps that leave the parameters, and the state, as they are."""
        theta, rows = self.network.flatten(parameters), []
        for number in range(1 if self.problem.config.sampling.exact else rounds):
            key = self.problem.key("survey", self.state.draws, number)
            chains, here = self.source.draw(theta, chains, key)
            rows.append(jax.device_get(here.figures))
        return rows
