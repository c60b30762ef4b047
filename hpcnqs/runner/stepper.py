"""Steps of one state under one projection, from sampling to the new parameters."""

from typing import Any

import jax
import numpy as np

from hpcnqs import device
from hpcnqs.ansatz.network import Bound, Tree
from hpcnqs.config import cost
from hpcnqs.physics.sector import Sector
from hpcnqs.runner.descent import Descent
from hpcnqs.runner.problem import Problem
from hpcnqs.store.records import State
from hpcnqs.vmc import srt
from hpcnqs.vmc.shard import Shard
from hpcnqs.vmc.step import Step, Timer, untimed

_NONLINEAR = 2.0  # times its linear forecast, which is as far as a step may really go
_NEGLIGIBLE = 1e-3  # a distance that does no harm, whatever the forecast
_HALVINGS = 12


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
        self._last_bound: tuple[np.ndarray, Bound] | None = None

    def _bind(self, theta: np.ndarray) -> Bound:
        """On a small lattice this evaluates every state, so a step reuses its predecessor's."""
        if self._last_bound is None or not np.array_equal(self._last_bound[0], theta):
            self._last_bound = theta, self.wave.network.bind(theta)
        return self._last_bound[1]

    def _sample(self, bound: Bound, chains: Any, key: Any) -> tuple[Any, Any, Any]:
        """The new chains, this rank's configurations, and the acceptance."""
        if self._orbits is not None:
            return chains, self._shard.mine(self._orbits), 1.0
        sweeps = self.problem.config.sampling.sweeps
        chains, accepted = self._sampler.walk(bound, chains, key, sweeps)
        return chains, self._shard.mine(chains), accepted.mean()

    def _phases(
        self,
        bound: Bound,
        theta: Any,
        phi: Any,
        chains: Any,
        key: Any,
        rate: Any,
        timer: Timer = untimed,
    ) -> tuple[Any, Any, srt.Update, dict[str, Any]]:
        chains, spins, acceptance = timer("sample", self._sample(bound, chains, key))
        update, summary = self._step(bound, spins, theta, phi, rate, timer)
        return chains, spins, update, summary | {"acceptance": acceptance}

    def attempt(self, timer: Timer = untimed) -> tuple[bool, dict[str, Any]]:
        """Whether the step was finite and so applied, and its figures. The chains always move."""
        state, network = self.state, self.wave.network
        theta = network.flatten(state.parameters)
        rate = float(self._rate(state.step)) * state.caution
        key = self.problem.key("optimise", state.draws)
        given = self._bind(theta), theta, state.phi, state.chains, key, rate
        found = self._whole(*given) if timer is untimed else self._phases(*given, timer)
        state.chains, spins, update, summary = jax.device_get(found)
        state.draws += self._orbits is None
        finite = bool(update.finite) and bool(np.isfinite(summary["variance"]))
        if applied := all(self.problem.comm.collect(finite)):
            theta, share = timer("check", self._shortened(theta, update, spins, summary))
            # The momentum would otherwise make up for what was cut off.
            state.parameters, state.phi = network.unflatten(theta), share * update.phi
            rate *= share
        return applied, summary | {
            "terms": self.wave.projection.terms,
            "rate": rate,
            "shift": update.shift,
            "step_length": update.length,
        }

    def _shortened(
        self, theta: np.ndarray, update: srt.Update, spins: np.ndarray, summary: dict[str, Any]
    ) -> tuple[np.ndarray, float]:
        """The new θ, and the share of the update whose real effect is near the forecast one.

        A step that is short to first order can be long: where the weights are still near 0, or
        where it carries a factor of ψ through a zero.
        """
        cap = self.problem.config.optimizer.max_step
        if not cap:
            return np.asarray(update.theta), 1.0
        forecast = min(float(update.length), cap)
        moved = np.asarray(update.theta)
        for share in 0.5 ** np.arange(_HALVINGS):
            distance = self._step.distance(self._bind(moved), spins, summary)
            if distance <= _NONLINEAR * share * forecast + _NEGLIGIBLE:
                return moved, float(share)
            moved = (theta + moved) / 2
        return theta, 0.0

    def survey(self, parameters: Tree, chains: np.ndarray, rounds: int) -> list[dict[str, Any]]:
        """The figures of so many steps that leave the parameters, and the state, as they are."""
        bound, rows = self._bind(self.wave.network.flatten(parameters)), []
        for number in range(rounds if self._orbits is None else 1):
            key = self.problem.key("survey", self.state.draws, number)
            chains, spins, _ = self._sample(bound, chains, key)
            rows.append(jax.device_get(self._step.weigh(bound, spins)[-1]))
        return rows


def stepper_for(problem: Problem, state: State) -> Stepper | Descent:
    return (Descent if cost.descends(problem.config) else Stepper)(problem, state)
