"""Configurations from Markov chains, with the weights that turn their density into |ψ|²."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.spins.operators import Operator
from hpcnqs.vmc.local import Local, local_energies
from hpcnqs.vmc.sampler import Sampler
from hpcnqs.vmc.wave_function import WaveFunction
from hpcnqs.vmc.weighted import Configurations, ConfigurationSource, Weighted


class MarkovChains(ConfigurationSource):
    def __init__(
        self, wave_function: WaveFunction, hamiltonian: Operator, sampler: Sampler, sweeps: int
    ) -> None:
        super().__init__(wave_function, sampler.shard, in_parameter_space=False)
        self._sampler, self._sweeps = sampler, sweeps
        self._local = jax.jit(functools.partial(local_energies, wave_function, hamiltonian))
        self._weigh = jax.jit(self._weights_and_figures)
        self.log_psi = jax.jit(lambda prepared, spins: wave_function(prepared, spins).log_psi)

    def draw(self, theta: np.ndarray, chains: Any, key: Any) -> tuple[Any, "Samples"]:
        walked = self._sampler.walk(self.prepare(theta), chains, key, self._sweeps)
        chains, accepted = self.timer("sample", walked)
        samples = self.on(theta, chains)
        samples.figures["acceptance"] = accepted.mean()
        return chains, samples

    def on(self, theta: np.ndarray, chains: Any) -> "Samples":
        """Without moving the chains."""
        spins = self.shard.mine(chains)
        local = self.shard.map(self._local, self.prepare(theta), spins)
        p, energies, figures = self.timer("local_energy", self._weigh(local))
        return Samples(
            self, theta, figures, Configurations(spins, local.shares, p, energies), local.log_psi
        )

    def _weights_and_figures(self, local: Local) -> tuple[Array, Array, dict[str, Array]]:
        log_weight = self.comm.gather(jnp.where(self.shard.valid, local.log_weight, -jnp.inf))
        weight = jnp.exp(log_weight - log_weight.max())
        energies = jnp.where(weight > 0, self.comm.gather(local.energies), 0)
        p = weight / weight.sum()
        deviation = energies - p @ energies
        figures = {
            "energy": p @ energies.real,
            # One sample a chain, so the samples of a step are independent.
            "energy_error": jnp.linalg.norm(p * deviation.real),
            "variance": p @ abs(deviation) ** 2,
            "effective_fraction": 1 / (p @ p) / self.shard.total,
            "annihilated": (log_weight == -jnp.inf).all(),
        }
        return p, energies, figures


class Samples(Weighted):
    source: MarkovChains

    def __init__(
        self,
        source: MarkovChains,
        theta: np.ndarray,
        figures: dict[str, Any],
        configurations: Configurations,
        log_psi: Array,
    ) -> None:
        super().__init__(source, theta, figures)
        self.configurations, self._log_psi = configurations, log_psi

    def distance(self, theta: np.ndarray) -> float:
        shard = self.source.shard
        moved = shard.map(
            self.source.log_psi, self.source.prepare(theta), self.configurations.spins
        )
        before, after = shard.everyone(self._log_psi), shard.everyone(moved)
        p = np.asarray(self.configurations.p)[: shard.total]
        return self.source.timer("check", self.comm.on_root(lambda: tangent(p, before, after)))


def tangent(p: np.ndarray, log_before: np.ndarray, log_after: np.ndarray) -> float:
    """Of the angle between two states, from samples of the first with weights p."""
    seen = p > 0
    with np.errstate(all="ignore"):
        change = log_after[seen] - log_before[seen]
        ratio = np.exp(change - change.real.max())
        mean = p[seen] @ ratio
        return float(np.sqrt(p[seen] @ abs(ratio - mean) ** 2) / abs(mean))
