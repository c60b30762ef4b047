"""Configurations from Markov chains, with the weights that turn their density into |ψ|²."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.parallel.shard import Shard
from hpcnqs.spins.operators import Operator
from hpcnqs.vmc import above
from hpcnqs.vmc.jacobian import mean_row
from hpcnqs.vmc.local import Local, local_energies
from hpcnqs.vmc.network import PreparedParameters
from hpcnqs.vmc.sampler import Sampler
from hpcnqs.vmc.wave_function import WaveFunction
from hpcnqs.vmc.weighted import Configurations, ConfigurationSource, Weighted

_CHECKED_SHARE, _LEAST_CHECKED = 4, 32


class Lower(NamedTuple):
    """A level that has been found."""

    characters: dict[str, str]
    log_psi: Callable[[PreparedParameters, Array], Array]
    prepared: PreparedParameters


def _local(
    wave_function: WaveFunction, hamiltonian: Operator, prepared: PreparedParameters, spins: Array
) -> tuple[Local, Array | None]:
    """With the rows of O, where they come from the same work."""
    if (expansion := wave_function.expansion) is None:
        return local_energies(wave_function, hamiltonian, prepared, spins), None

    def of_some(prepared: Any, spins: Array) -> tuple[Local, Any]:
        local = local_energies(wave_function, hamiltonian, prepared, spins)
        return local, prepared.near.slopes()

    local, slopes = wave_function.by_samples(of_some, prepared, spins)
    return local, expansion.rows(prepared, spins, slopes)


class MarkovChains(ConfigurationSource):
    def __init__(
        self, wave_function: WaveFunction, hamiltonian: Operator, sampler: Sampler, sweeps: int
    ) -> None:
        super().__init__(wave_function, sampler.shard, in_parameter_space=False)
        self._sampler, self._sweeps = sampler, sweeps
        self.lower: Sequence[Lower] = ()  # the levels to stay above
        self.penalty = 0.0
        self._local = jax.jit(functools.partial(_local, wave_function, hamiltonian))
        self.mean_row = jax.jit(mean_row)
        self._weigh = jax.jit(self._weights_and_figures)
        self.log_psi = jax.jit(wave_function.log_psi)

    def of(
        self, wave_function: WaveFunction, lower: Sequence[Lower], penalty: float
    ) -> "MarkovChains":
        """With the same programs, for a projection of the same shape."""
        other = copy.copy(self)
        other.wave_function, other.lower, other.penalty = wave_function, lower, penalty
        return other

    def prepare(self, theta: np.ndarray) -> PreparedParameters:
        return self.wave_function.with_factors(super().prepare(theta))

    def draw(self, theta: np.ndarray, chains: Any, key: Any) -> tuple[Any, "Samples"]:
        walked = self._sampler.walk(self.prepare(theta), chains, key, self._sweeps)
        chains, accepted = self.timer("sample", walked)
        samples = self.on(theta, chains)
        samples.figures["acceptance"] = accepted.mean()
        if self.lower:
            samples.repel(self.lower, self.penalty)
        return chains, samples

    def on(self, theta: np.ndarray, chains: Any) -> "Samples":
        """Without moving the chains."""
        spins = self.shard.mine(chains)
        parts, rows = zip(*self.shard.by_part(self._local, self.prepare(theta), spins), strict=True)
        local = self.shard.joined(parts)
        p, energies, figures = self.timer("local_energy", self._weigh(local))
        configurations = Configurations(spins, local.shares, p, energies)
        return Samples(self, theta, figures, configurations, chains, local.log_psi, rows)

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
        chains: Any,
        log_psi: Array,
        known_rows: Sequence[Any],
    ) -> None:
        super().__init__(source, theta, figures)
        self.configurations, self._chains, self._log_psi = configurations, chains, log_psi
        self._known_rows = known_rows

    def _parts_of_rows(self, p: Array) -> list[tuple[Array, Array]]:
        if self._known_rows[0] is None:
            return super()._parts_of_rows(p)
        weights = p.reshape(len(self._known_rows), -1)
        means = self.source.shard.concurrently(self.source.mean_row, self._known_rows, weights)
        return list(zip(self._known_rows, means, strict=True))

    def repel(self, lower: Sequence[Lower], penalty: float) -> None:
        shard, (spins, _, p, energies) = self.source.shard, self.configurations
        log_lower = [
            shard.everyone(shard.map(each.log_psi, each.prepared, spins)) for each in lower
        ]
        p, energies, log_psi = np.asarray(p), np.array(energies), shard.everyone(self._log_psi)
        real = slice(shard.total)  # the rest fills up the last rank
        found = self.comm.on_root(
            lambda: above.repelled(p[real], energies[real], log_psi, np.array(log_lower), penalty)
        )
        energies[real] = found.energies
        self.configurations = self.configurations._replace(energies=energies)
        self.figures |= {
            "energy": self.figures["energy"] + found.surcharge,
            "overlap": found.overlap,
        }

    def distance(self, theta: np.ndarray) -> float:
        """Where neighbours are cheap, an amplitude is much of a step, so some samples must do."""
        shard = checked = self.source.shard
        if self.source.wave_function.expansion is not None:
            count = max(shard.total // _CHECKED_SHARE, _LEAST_CHECKED)
            checked = Shard(self.comm, min(count, shard.total))
        spins = checked.mine(self._chains)
        moved = checked.map(self.source.log_psi, self.source.prepare(theta), spins)
        before, after = shard.everyone(self._log_psi)[: checked.total], checked.everyone(moved)
        p = np.asarray(self.configurations.p)[: checked.total]
        p = p if checked is shard else p / max(p.sum(), 1e-300)
        return self.source.timer("check", self.comm.on_root(lambda: tangent(p, before, after)))


def tangent(p: np.ndarray, log_before: np.ndarray, log_after: np.ndarray) -> float:
    """Of the angle between two states, from samples of the first with weights p."""
    if not (seen := p > 0).any():
        return 0.0
    with np.errstate(all="ignore"):
        change = log_after[seen] - log_before[seen]
        ratio = np.exp(change - change.real.max())
        mean = p[seen] @ ratio
        return float(np.sqrt(p[seen] @ abs(ratio - mean) ** 2) / abs(mean))
