"""One optimisation step on given configurations, compiled once for a stage."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.ansatz.network import Bound
from hpcnqs.ansatz.projection import Wave
from hpcnqs.config.schema import Optimizer
from hpcnqs.physics.operators import Operator
from hpcnqs.vmc import gram, srt
from hpcnqs.vmc.jacobian import jacobian
from hpcnqs.vmc.local import local_values
from hpcnqs.vmc.shard import Shard

Timer = Callable[[str, Any], Any]  # sees each phase's name and result, and returns the result


class Batch(NamedTuple):
    shares: Array
    p: Array
    f: Array  # for the rows of all ranks
    summary: dict[str, Array]


def untimed(phase: str, result: Any) -> Any:
    return result


class Step:
    """With `multiplicity`, the configurations are orbits of a full summation, and not samples."""

    def __init__(
        self,
        wave: Wave,
        hamiltonian: Operator,
        settings: Optimizer,
        shard: Shard,
        multiplicity: np.ndarray | None = None,
    ) -> None:
        self.wave, self.hamiltonian, self.shard = wave, hamiltonian, shard
        self._clip, self._multiplicity = settings.clip, multiplicity
        comm = shard.comm
        in_parameter_space = multiplicity is not None and 2 * shard.total > wave.network.size
        product = gram.metric if in_parameter_space else gram.gram
        self._batch = jax.jit(self._local_energies)
        self._jacobian = jax.jit(functools.partial(jacobian, wave, comm))
        self._matrix = jax.jit(lambda X: product(X, comm))
        self._update = jax.jit(functools.partial(srt.update, settings, comm, in_parameter_space))

    def __call__(
        self,
        bound: Bound,
        spins: Array,
        theta: Array,
        phi: Array,
        rate: float,
        timer: Timer = untimed,
    ) -> tuple[srt.Update, dict[str, Array]]:
        batch = timer("local_energy", self._batch(bound, spins))
        X = timer("jacobian", self._jacobian(bound, spins, batch.shares, batch.p))
        matrix = timer("gram", self._matrix(X))
        return timer("solve", self._update(X, matrix, batch.f, theta, phi, rate)), batch.summary

    def _local_energies(self, bound: Bound, spins: Array) -> Batch:
        comm, summed = self.shard.comm, self._multiplicity is not None
        log_psi, weight, shares = self.wave(bound, spins)
        energies = local_values(self.wave, bound, spins, log_psi, self.hamiltonian)
        if self._multiplicity is not None:
            top = comm.gather(log_psi.real).max()
            weight = self.shard.mine(self._multiplicity) * jnp.exp(2 * (log_psi.real - top))
        weight = comm.gather(jnp.where(self.shard.valid, weight, 0))
        energies = jnp.where(weight > 0, comm.gather(energies), 0)
        p = weight / weight.sum()
        deviation = energies - p @ energies
        summary = {
            "energy": p @ energies.real,
            # One sample a chain, so the samples of a step are independent.
            "energy_error": jnp.linalg.norm(p * deviation.real) * (not summed),
            "variance": p @ abs(deviation) ** 2,
            "effective_fraction": jnp.array(1.0) if summed else 1 / (p @ p) / self.shard.total,
            "annihilated": ~(weight != 0).any() | (comm.gather(log_psi.real) == -jnp.inf).all(),
        }
        mine = p.reshape(comm.size, -1)[comm.rank]
        return Batch(shares, mine, srt.force(energies, p, self._clip), summary)
