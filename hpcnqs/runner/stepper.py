"""Steps of one state under one projection, from sampling to the new parameters."""

from typing import Any

import jax
import numpy as np

from hpcnqs import device
from hpcnqs.ansatz.network import Bound
from hpcnqs.config import cost
from hpcnqs.physics.sector import Sector
from hpcnqs.runner.descent import Descent
from hpcnqs.runner.problem import Problem
from hpcnqs.store.records import State
from hpcnqs.vmc import srt
from hpcnqs.vmc.shard import Shard
from hpcnqs.vmc.step import Step, Timer, untimed


def advance(problem: Problem, state: State, bound: Bound, sweeps: int) -> None:
    """Move the state's chains on."""
    sampler, key = problem.sampler(state, len(state.chains)), problem.key("optimise", state.draws)
    state.chains, _ = sampler.advance(bound, state.chains, key, sweeps)
    state.draws += 1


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
        settings = config.optimizer_in(state.stage)
        self._step = Step(self.wave, problem.hamiltonian, settings, self._shard, multiplicity)
        self._sampler = problem.sampler(state, len(state.chains))
        # A CPU calls the phases one by one, to share each among its threads.
        self._whole = self._phases if device.on_cpu() else jax.jit(self._phases)

    def _phases(
        self, theta: Any, phi: Any, chains: Any, key: Any, rate: Any, timer: Timer = untimed
    ) -> tuple[Any, srt.Update, dict[str, Any]]:
        accepted: Any = np.ones(1)
        bound, spins = self.wave.network.bind(theta), self._orbits
        if spins is None:
            sweeps = self.problem.config.sampling.sweeps
            chains, accepted = self._sampler.walk(bound, chains, key, sweeps)
            spins = chains
        spins = timer("sample", self._shard.mine(spins))
        update, summary = self._step(bound, spins, theta, phi, rate, timer)
        return chains, update, summary | {"acceptance": accepted.mean()}

    def attempt(self, timer: Timer = untimed) -> tuple[bool, dict[str, Any]]:
        """Whether the step was finite and so applied, and its figures. The chains always move."""
        state, network = self.state, self.wave.network
        theta, rate = network.flatten(state.parameters), float(self._rate(state.step))
        given = theta, state.phi, state.chains, self.problem.key("optimise", state.draws), rate
        found = self._whole(*given) if timer is untimed else self._phases(*given, timer)
        state.chains, update, summary = jax.device_get(found)
        state.draws += self._orbits is None
        finite = bool(update.finite) and bool(np.isfinite(summary["variance"]))
        if applied := all(self.problem.comm.collect(finite)):
            state.parameters, state.phi = network.unflatten(update.theta), update.phi
        return applied, summary | {
            "terms": self.wave.projection.terms,
            "rate": rate,
            "shift": update.shift,
            "step_length": update.length,
        }


def stepper_for(problem: Problem, state: State) -> Stepper | Descent:
    return (Descent if cost.descends(problem.config) else Stepper)(problem, state)
