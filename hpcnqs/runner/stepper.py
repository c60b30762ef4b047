"""Steps of one state under one projection, from sampling to the new parameters."""

from typing import Any

import jax
import numpy as np

from hpcnqs.ansatz.network import Bound
from hpcnqs.config import cost
from hpcnqs.physics.sector import Sector
from hpcnqs.runner.descent import Descent
from hpcnqs.runner.problem import Problem
from hpcnqs.store.records import State
from hpcnqs.vmc import srt
from hpcnqs.vmc.shard import Shard
from hpcnqs.vmc.step import Step, Timer, untimed


def advance(problem: Problem, state: State, bound: Bound, sweeps: int) -> float:
    """Move the state's chains on, and return the acceptance."""
    sampler, key = problem.sampler(state, len(state.chains)), problem.key("optimise", state.draws)
    state.chains, accepted = sampler.advance(bound, state.chains, key, sweeps)
    state.draws += 1
    return float(accepted.mean())


class Stepper:
    def __init__(self, problem: Problem, state: State) -> None:
        config = problem.config
        self.problem, self.state, self.characters = problem, state, dict(state.characters)
        self.wave = problem.wave(state)
        self._rate = jax.jit(srt.schedule(config.optimizer.rate))
        self._orbits, multiplicity = None, None
        self._shard = Shard(problem.comm, len(state.chains))
        if config.sampling.exact:
            assert isinstance(problem.sector, Sector)
            self._orbits, multiplicity = problem.sector.orbits(self.wave.group)
            self._shard = Shard(problem.comm, len(multiplicity))
        self._step = Step(
            self.wave, problem.hamiltonian, config.optimizer, self._shard, multiplicity
        )

    def attempt(self, timer: Timer = untimed) -> tuple[bool, dict[str, Any]]:
        """Whether the step was finite and so applied, and its figures. The chains always move."""
        state, network, shard = self.state, self.wave.network, self._shard
        theta, rate = network.flatten(state.parameters), float(self._rate(state.step))
        bound, acceptance = network.bind(theta), 1.0
        if self._orbits is None:
            acceptance = advance(self.problem, state, bound, self.problem.config.sampling.sweeps)
        spins = shard.mine(state.chains if self._orbits is None else self._orbits)
        timer("sample", bound)
        update, summary = jax.device_get(self._step(bound, spins, theta, state.phi, rate, timer))
        finite = bool(update.finite) and bool(np.isfinite(summary["variance"]))
        if applied := all(self.problem.comm.collect(finite)):
            state.parameters, state.phi = network.unflatten(update.theta), update.phi
        return applied, summary | {
            "terms": self.wave.projection.terms,
            "acceptance": acceptance,
            "rate": rate,
            "shift": update.shift,
            "step_length": update.length,
        }


def stepper_for(problem: Problem, state: State) -> Stepper | Descent:
    return (Descent if cost.descends(problem.config) else Stepper)(problem, state)
