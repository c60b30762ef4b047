"""The state at θ, seen on configurations with weights. This is all that an optimiser sees.

With weights p and logarithmic derivatives O, the rows are X = √p (O − Ō), real and imaginary parts
apart. A change δθ moves the state by X·δθ, and the energy's gradient is −Xᵀ·f.
"""

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.parallel import gram
from hpcnqs.parallel.shard import Shard
from hpcnqs.vmc import least_squares
from hpcnqs.vmc.jacobian import jacobian
from hpcnqs.vmc.network import PreparedParameters
from hpcnqs.vmc.wave_function import WaveFunction

Timer = Callable[[str, Any], Any]  # sees each phase's name and result, and returns the result


def untimed(phase: str, result: Any) -> Any:
    return result


class Configurations(NamedTuple):
    spins: Any  # this rank's
    shares: Any  # of their images in the projection
    p: Any  # the weights of all ranks, which add up to 1
    energies: Any  # the local energies of all ranks


class ConfigurationSource(abc.ABC):
    """Where configurations come from, and what is compiled for them once a stage."""

    def __init__(self, wave_function: WaveFunction, shard: Shard, in_parameter_space: bool) -> None:
        comm, rows = shard.comm, wave_function.projection.rows
        self.wave_function, self.shard, self.comm = wave_function, shard, comm
        self.timer: Timer = untimed
        self._last: tuple[np.ndarray, PreparedParameters] | None = None
        self.jacobian = jax.jit(functools.partial(jacobian, wave_function))
        self.added = jax.jit(lambda parts: comm.sum(sum(parts[1:], parts[0])))
        self.forces = jax.jit(functools.partial(forces, rows=rows), static_argnames="clip")
        self.times = jax.jit(lambda X, change: gram.times(X, comm, change))
        self.transposed_times = jax.jit(lambda X, y: gram.transposed_times(X, comm, y))
        self.matrix = gram.Metric(shard) if in_parameter_space else gram.Gram(shard, rows)
        self.fit = jax.jit(functools.partial(least_squares.fit, comm, in_parameter_space))

    @abc.abstractmethod
    def draw(self, theta: np.ndarray, chains: Any, key: Any) -> tuple[Any, "Weighted"]:
        """The new Markov chains, and the state at θ."""

    def prepare(self, theta: np.ndarray) -> PreparedParameters:
        """On a small lattice this evaluates every state, so a step reuses its predecessor's."""
        if self._last is None or not np.array_equal(self._last[0], theta):
            self._last = theta, self.wave_function.network.prepare(theta)
        return self._last[1]


class Weighted(abc.ABC):
    """Every rank makes the same calls, and gets the same answers."""

    configurations: Configurations

    def __init__(
        self, source: ConfigurationSource, theta: np.ndarray, figures: dict[str, Any]
    ) -> None:
        self.source, self.comm, self.theta = source, source.comm, theta
        self.figures = figures  # the energy and the others that the history keeps

    @abc.abstractmethod
    def distance(self, theta: np.ndarray) -> float:
        """The tangent of the angle to the state at another θ. NaN if that is not finite."""

    @functools.cached_property
    def rows(self) -> gram.Rows:
        source, p = self.source, self.configurations.p.reshape(self.comm.size, -1)[self.comm.rank]
        O, means = zip(*self._parts_of_rows(p), strict=True)
        return source.timer("jacobian", gram.Rows(list(O), source.added(means), p))

    def _parts_of_rows(self, p: Array) -> list[tuple[Array, Array]]:
        """O and Σ p O, for each of this rank's threads."""
        source, (spins, shares, *_) = self.source, self.configurations
        return source.shard.by_part(source.jacobian, source.prepare(self.theta), spins, shares, p)

    def forces(self, clip: float = 0) -> Array:
        """f of Eq. 14: the move of the state that a unit of imaginary time asks for."""
        return self.source.forces(self.configurations.energies, self.configurations.p, clip=clip)

    def gradient(self) -> np.ndarray:
        """Of the energy."""
        return -np.asarray(self.source.transposed_times(self.rows, self.forces()))

    def move(self, change: np.ndarray) -> Array:
        """X·change."""
        return self.source.timer("solve", self.source.times(self.rows, change))

    def fit(self, move: Array, shift: float) -> least_squares.Solved:
        """The δθ that minimises ‖X·δθ − move‖² + shift·‖δθ‖²."""
        matrix = self.source.timer("gram", self.source.matrix(self.rows, shift))
        return self.source.timer("solve", self.source.fit(self.rows, matrix, move, shift))


def forces(energies: Array, p: Array, clip: float, rows: int = 2) -> Array:
    """No sample may pull harder than `clip` times the mean, with its weight counted.

    A large local energy at a small weight is no outlier: it is how a wrong sign shows.
    """
    deviation = energies - p @ energies
    if clip:
        pull = p * abs(deviation)
        limit = clip * pull.sum() / jnp.maximum((p > 0).sum(), 1)
        deviation *= jnp.where(pull > limit, limit / pull, 1)
        deviation -= p @ deviation
    parts = jnp.stack([deviation.real, deviation.imag][:rows], axis=1)
    return -2 * (jnp.sqrt(p)[:, None] * parts).ravel()
