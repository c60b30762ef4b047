"""Steps of a real amplitude by full summation, in the place of `Stepper`'s."""

from typing import Any

import numpy as np

from hpcnqs.errors import InputError
from hpcnqs.physics import exact
from hpcnqs.runner.problem import Problem
from hpcnqs.store.records import State
from hpcnqs.vmc import lbfgs
from hpcnqs.vmc.shard import Shard
from hpcnqs.vmc.step import Timer, untimed
from hpcnqs.vmc.summation import Summation


def _real_matrix(problem: Problem) -> Any:
    H = exact.matrix(problem.hamiltonian, problem.sector)
    if abs(H.data.imag).max(initial=0) > 1e-12 * abs(H).max():
        raise InputError("hamiltonian: is complex, and this network's amplitudes are real")
    return H.real


class Descent:
    """The state's `phi` holds the L-BFGS memory. All else follows from θ, so a resume is exact."""

    def __init__(self, problem: Problem, state: State) -> None:
        self.problem, self.state, self.characters = problem, state, dict(state.characters)
        self.wave, space, comm = problem.wave(state), problem.sector, problem.comm
        H = comm.agree(lambda: _real_matrix(problem) if comm.rank == 0 else None)
        self._summation = Summation(self.wave, space.states, H, Shard(comm, space.size))
        self._now: lbfgs.Iterate | None = None
        self._settled = False

    def rehearse(self, timer: Timer = untimed) -> tuple[bool, dict[str, Any]]:
        """The work of a usual step, also where a minimum would spare it."""
        at = self._summation(self.wave.network.flatten(self.state.parameters))
        timer("energy", None)
        if finite := bool(np.isfinite(at.energy)):
            timer("gradient", self._summation.gradient(at))
        return finite, {}

    def attempt(self) -> tuple[bool, dict[str, Any]]:
        """At a minimum the remaining steps change nothing, and cost nothing."""
        state, network, summation = self.state, self.wave.network, self._summation
        if self._now is None:
            at = summation(network.flatten(state.parameters))
            if not np.isfinite(at.energy):
                return False, {"annihilated": False, "variance": np.nan}
            pairs = state.phi if state.phi.ndim == 3 else np.zeros((0, 2, network.size))
            self._now = lbfgs.Iterate(at, summation.gradient(at), pairs)
        before = self._now
        if not self._settled:
            found = lbfgs.iterate(summation, before, self.problem.config.optimizer.max_step)
            self._now, self._settled = found or before, found is None
        at = self._now.at
        state.parameters, state.phi = network.unflatten(at.theta), self._now.pairs
        unused = dict.fromkeys(("energy_error", "rate", "shift"), 0.0)
        return True, unused | {
            "energy": at.energy,
            "variance": at.variance,
            "step_length": lbfgs.angle(before.at, at),
            **dict.fromkeys(("terms", "acceptance", "effective_fraction"), 1.0),
        }
