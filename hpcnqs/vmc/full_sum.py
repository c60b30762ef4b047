"""Every configuration of a small space, one of each orbit, with H as a sparse matrix."""

import functools
from collections import deque
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from hpcnqs.parallel.comm import Comm
from hpcnqs.parallel.shard import Shard
from hpcnqs.spins.operators import Operator, Space
from hpcnqs.vmc.wave_function import WaveFunction
from hpcnqs.vmc.weighted import Configurations, ConfigurationSource, Weighted


@dataclass(eq=False)
class StateVector:
    """ψ in the basis of the orbits. Nothing here divides by ψ, so its zeros need no care."""

    theta: np.ndarray
    psi: np.ndarray  # normalised; NaN where that cannot be done
    energy: float
    residual: np.ndarray  # (H − E)ψ
    is_zero: bool
    gradient: np.ndarray | None = None  # once it has been asked for


class FullSum(ConfigurationSource):
    """Each rank evaluates its share of the orbits. Rank 0 alone holds H."""

    def __init__(
        self, wave_function: WaveFunction, hamiltonian: Operator, space: Space, comm: Comm
    ) -> None:
        self.orbits = space.orbits(wave_function.group)
        shard = Shard(comm, len(self.orbits.spins))
        is_tall = wave_function.projection.rows * shard.total > wave_function.network.size
        super().__init__(wave_function, shard, in_parameter_space=is_tall)
        self.spins = shard.mine(self.orbits.spins)
        self.H = comm.agree(lambda: self._block(hamiltonian, space) if comm.rank == 0 else None)
        self.project = jax.jit(wave_function.__call__)
        self._recent: deque[StateVector] = deque(maxlen=3)  # the next step begins at one of them

    def _block(self, hamiltonian: Operator, space: Space) -> Any:
        basis = self.orbits.basis
        return (basis.conj().T @ hamiltonian.matrix(space) @ basis).tocsr()

    def draw(self, theta: np.ndarray, chains: Any, key: Any) -> tuple[Any, "Summed"]:
        known = next((each for each in self._recent if np.array_equal(each.theta, theta)), None)
        return chains, Summed(self, known) if known else self.at(theta)

    def at(self, theta: np.ndarray) -> "Summed":
        self._recent.append(self.timer("energy", self._evaluate(theta)))
        return Summed(self, self._recent[-1])

    def _evaluate(self, theta: np.ndarray) -> StateVector:
        projected = self.shard.map(self.project, self.prepare(theta), self.spins)
        log_psi = self.shard.everyone(projected.log_psi)

        def on_root() -> StateVector:
            scaled = np.exp(log_psi - np.nan_to_num(log_psi.real.max(), neginf=0))
            return self.vector(theta, scaled * np.sqrt(self.orbits.sizes))

        return self.comm.on_root(on_root)

    def vector(self, theta: np.ndarray, psi: np.ndarray) -> StateVector:
        is_zero = not psi.any()
        with np.errstate(invalid="ignore"):
            psi = psi / np.linalg.norm(psi)
        H_psi = self.H @ psi
        energy = float(np.vdot(psi, H_psi).real)
        return StateVector(theta, psi, energy, H_psi - energy * psi, is_zero)

    def gradient(self, here: "Summed") -> np.ndarray:
        return Weighted.gradient(here)


class Summed(Weighted):
    source: FullSum

    def __init__(self, source: FullSum, vector: StateVector) -> None:
        self.vector, self.energy = vector, vector.energy
        self.variance = source.comm.on_root(lambda: float(np.linalg.norm(vector.residual) ** 2))
        figures = {"energy": self.energy, "energy_error": 0.0, "variance": self.variance}
        figures |= {"acceptance": 1.0, "effective_fraction": 1.0, "annihilated": vector.is_zero}
        super().__init__(source, vector.theta, figures)

    @functools.cached_property
    def configurations(self) -> Configurations:  # type: ignore[override]
        source, psi = self.source, self.vector.psi
        shares = source.shard.map(source.project, source.prepare(self.theta), source.spins).shares
        energies = self.energy + self.vector.residual / np.where(psi == 0, np.inf, psi)
        surplus = (0, self.comm.size * source.shard.size - len(psi))
        p, energies = np.pad(abs(psi) ** 2, surplus), np.pad(energies.astype(complex), surplus)
        return Configurations(source.spins, shares, p, energies)

    def at(self, theta: np.ndarray) -> "Summed":
        return self.source.at(theta)

    def gradient(self) -> np.ndarray:
        if self.vector.gradient is None:
            self.vector.gradient = self.source.timer("gradient", self.source.gradient(self))
        return self.vector.gradient

    def angle(self, other: "Summed") -> float:
        overlap = self.comm.on_root(lambda: abs(np.vdot(self.vector.psi, other.vector.psi)))
        return float(np.arccos(np.minimum(overlap, 1)))

    def distance(self, theta: np.ndarray) -> float:
        return float(np.tan(self.angle(self.at(theta))))
