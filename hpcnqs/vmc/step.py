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


class Local(NamedTuple):
    log_psi: Array
    log_weight: Array
    shares: Array
    energies: Array


def local_energies(wave: Wave, hamiltonian: Operator, bound: Bound, spins: Array) -> Local:
    projected = wave(bound, spins)
    return Local(*projected, local_values(wave, bound, spins, projected.log_psi, hamiltonian))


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
        self.shard = shard
        self._clip, self._multiplicity = settings.clip, multiplicity
        comm, self._rows = shard.comm, wave.projection.rows
        in_parameter_space = (
            multiplicity is not None and self._rows * shard.total > wave.network.size
        )
        self._local = jax.jit(functools.partial(local_energies, wave, hamiltonian))
        self._weigh = jax.jit(self._weights_and_force)
        self._log_psi = jax.jit(lambda bound, spins: wave(bound, spins).log_psi)
        self._jacobian = jax.jit(functools.partial(jacobian, wave))
        self._mean = jax.jit(lambda parts: comm.sum(sum(parts[1:], parts[0])))
        self._matrix = (
            gram.Metric(shard)
            if in_parameter_space
            else gram.Gram(shard, self._rows, settings.shift)
        )
        self._update = jax.jit(functools.partial(srt.update, settings, comm, in_parameter_space))

    def __call__(
        self,
        bound: Bound,
        spins: np.ndarray,
        theta: np.ndarray,
        phi: np.ndarray,
        rate: float,
        timer: Timer = untimed,
    ) -> tuple[srt.Update, dict[str, Array]]:
        local, p, f, summary = timer("local_energy", self.weigh(bound, spins))
        O, means = zip(
            *self.shard.by_part(self._jacobian, bound, spins, local.shares, p), strict=True
        )
        X = timer("jacobian", gram.Rows(list(O), self._mean(means), p))
        matrix = timer("gram", self._matrix(X))
        return timer("solve", self._update(X, matrix, f, theta, phi, rate)), summary

    def weigh(self, bound: Bound, spins: np.ndarray) -> tuple[Local, Array, Array, dict[str, Any]]:
        local = self.shard.map(self._local, bound, spins)
        p, f, summary = self._weigh(local)
        return local, p, f, summary | {"p": p, "log_psi": local.log_psi}

    def distance(self, moved: Bound, spins: np.ndarray, summary: dict[str, Any]) -> float:
        """From the state that `summary` tells of to another, on its samples. Alike on all ranks."""
        shard = self.shard
        mine = summary["p"], summary["log_psi"], shard.map(self._log_psi, moved, spins)
        p, before, after = map(shard.everyone, mine)
        return shard.comm.on_root(lambda: srt.distance(p, before, after))

    def _weights_and_force(self, local: Local) -> tuple[Array, Array, dict[str, Array]]:
        """This rank's share of p, f for the rows of all ranks, and the step's figures."""
        comm, summed = self.shard.comm, self._multiplicity is not None
        log_psi, log_weight, _, energies = local
        if self._multiplicity is not None:
            log_weight = np.log(self.shard.mine(self._multiplicity)) + 2 * log_psi.real
        log_weight = comm.gather(jnp.where(self.shard.valid, log_weight, -jnp.inf))
        weight = jnp.exp(log_weight - log_weight.max())
        energies = jnp.where(weight > 0, comm.gather(energies), 0)
        p = weight / weight.sum()
        deviation = energies - p @ energies
        summary = {
            "energy": p @ energies.real,
            # One sample a chain, so the samples of a step are independent.
            "energy_error": jnp.linalg.norm(p * deviation.real) * (not summed),
            "variance": p @ abs(deviation) ** 2,
            "effective_fraction": jnp.array(1.0) if summed else 1 / (p @ p) / self.shard.total,
            "annihilated": (log_weight == -jnp.inf).all(),
        }
        mine = p.reshape(comm.size, -1)[comm.rank]
        return mine, srt.force(energies, p, self._clip, self._rows), summary
