"""The fidelity |⟨ψ_a|ψ_b⟩| of two stored states, each normalised.

Both states are sampled. With u, v = ψ_a, ψ_b over √(|ψ_a|² + |ψ_b|²), any product is
⟨x|y⟩ = ⟨a|a⟩ E_a[x̂* ŷ] + ⟨b|b⟩ E_b[x̂* ŷ], and ⟨a|a⟩ E_a[|v|²] = ⟨b|b⟩ E_b[|u|²] gives the ratio
of the norms. Every term is bounded, F never exceeds 1, and its error shrinks with 1 − F.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.optimize
import scipy.special

from hpcnqs.errors import InputError
from hpcnqs.lattices.symmetry import Group
from hpcnqs.solver.problem import Problem
from hpcnqs.spins.exact import lowest_levels
from hpcnqs.spins.sector_group import named_group
from hpcnqs.spins.sz_space import SzSpace
from hpcnqs.store.records import Record
from hpcnqs.vmc import stats
from hpcnqs.vmc.sampler import Sampler
from hpcnqs.vmc.wave_function import WaveFunction

_CHAINS, _BINS = 256, 32  # copies of one of a small measurement's 32 chains share a bin
_SETTLING = 16  # rounds, which part the chains that began as copies
_STREAM = 2  # among the measurement's keys, after those of its moves and origins


class Compiled(NamedTuple):
    wave_function: WaveFunction
    sampler: Sampler
    evaluate: Callable[[Any, Any], tuple[Any, Any]]  # log ψ, and the log weight of a sample


class Samples(NamedTuple):
    """Each is [round, chain, ...]."""

    spins: np.ndarray
    log_psi: np.ndarray
    weights: np.ndarray


class State:
    """A finished run's. Those of one shape that are given one `compiled` share machine code."""

    def __init__(
        self, problem: Problem, record: Record, samples: int, compiled: dict[Any, Compiled]
    ) -> None:
        self.problem, self.config, self.state = problem, problem.config, record.state
        self.rounds, self._shared = math.ceil(samples / _CHAINS), compiled
        self._measurement = record.measurement

    @cached_property
    def group(self) -> Group:
        return self.problem.group(self.state.characters)

    @cached_property
    def _own(self) -> WaveFunction:
        return self.problem.wave_function(self.state)

    @cached_property
    def _compiled(self) -> Compiled:
        config, state = self.config, self.state
        sector = self.problem.sector(state)
        shape: Any = (
            repr((config.ansatz, sector, config.sampling.power, config.precision)),
            repr(jax.tree.map(np.shape, state.parameters)),
            (self.group.lattice, self._own.projection.shape),
            config.ansatz.prior_mask(config.model, state.prior).tobytes(),
            config.model.moves(sector).sets.tobytes(),
        )
        if self.problem.has_users_code or not config.model.conserves_sz:
            shape = self  # its network may hold the couplings
        if shape not in self._shared:
            sampler = self.problem.sampler(state, _CHAINS)
            self._shared[shape] = Compiled(self._own, sampler, _evaluator(self._own))
        return self._shared[shape]

    @cached_property
    def _prepared(self) -> Any:
        network = self._compiled.wave_function.network
        return self._own.with_factors(network.prepare(network.flatten(self.state.parameters)))

    def evaluated(self, spins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log ψ and the log weights of spins [round, chain, N]."""
        found = [self._compiled.evaluate(self._prepared, each) for each in spins]
        log_psi, log_weight = map(np.array, zip(*found, strict=True))
        return log_psi, log_weight

    @cached_property
    def samples(self) -> Samples:
        """The weights hold only for what the state's group leaves alone, which the other state
        need not be. So each sample is moved by a random member of the group."""
        assert self._measurement is not None
        chains, sweeps = self._measurement.chains, self._measurement.sweeps
        chains, rounds = chains[np.arange(_CHAINS) % len(chains)], []
        for number in range(_SETTLING + self.rounds):
            key = self.problem.key("measure", number, _STREAM)
            chains, _ = self._compiled.sampler.advance(self._prepared, chains, key, sweeps)
            rounds.append(chains)
        sources, signs, _ = self.group.arrays()
        random = np.random.default_rng(self.config.seed)
        members = random.integers(len(sources), size=(self.rounds, _CHAINS))
        spins = np.take_along_axis(np.array(rounds[_SETTLING:]), sources[members], axis=-1)
        spins *= signs[members, None]
        log_psi, log_weight = self.evaluated(spins)
        return Samples(spins, log_psi, np.exp(log_weight - log_weight.max()))

    @cached_property
    def amplitudes(self) -> np.ndarray:
        psi = self.problem.amplitudes(self.state)
        return psi / np.linalg.norm(psi)

    @cached_property
    def exact_level(self) -> np.ndarray:
        """Orthonormal columns that span the lowest level of its sector."""
        config, space = self.config, self.problem.space
        if not isinstance(space, SzSpace):
            raise InputError("--exact: the fidelity has it only for models that conserve Sz")
        H, named = (
            self.problem.hamiltonian.matrix(space),
            named_group(config.space_group, config.sector),
        )
        return lowest_levels(H, space, named, 1, config.sector.spin is not None)[0]


def _evaluator(wave_function: WaveFunction) -> Callable[[Any, Any], tuple[Any, Any]]:
    def of_some(prepared: Any, spins: Any) -> tuple[Any, Any]:
        found = prepared.near.projected if prepared.near else wave_function(prepared, spins)
        return found.log_psi, found.log_weight

    return jax.jit(lambda prepared, spins: wave_function.by_samples(of_some, prepared, spins))


def fidelity(a: State, b: State) -> dict[str, Any]:
    """Its `mean` and `error`. States of a full summation are summed again."""
    if a.config.model.sites != b.config.model.sites:
        raise InputError("fidelity: the two states have different numbers of sites")
    if a.config.model.spin_basis != b.config.model.spin_basis:
        raise InputError("fidelity: the two states are written in different bases")
    if _are_orthogonal(a, b):
        return stats.number(0, 0)
    if a.config.sampling.exact or b.config.sampling.exact:
        return stats.number(abs(np.vdot(a.amplitudes, b.amplitudes)), 0)
    with np.errstate(invalid="ignore"):  # a sample on a zero of both states has no weight
        on_a = b.evaluated(a.samples.spins)[0] - a.samples.log_psi
        on_b = b.samples.log_psi - a.evaluated(b.samples.spins)[0]
    return sampled([on_a, on_b], [a.samples.weights, b.samples.weights])


def _are_orthogonal(a: State, b: State) -> bool:
    """By their Sz, or by the character of a map that both are projected on."""
    if a.config.sector.sz != b.config.sector.sz:
        return True
    if a.group.lattice != b.group.lattice:
        return False
    ours, theirs = (state.group.with_translations().terms for state in (a, b))
    return any(theirs.get(g, turn) != turn for g, turn in ours.items())


def sampled(log_ratios: list[np.ndarray], weights: list[np.ndarray]) -> dict[str, Any]:
    """From log(ψ_b/ψ_a) on the samples of a and on those of b, each as [round, chain]."""
    weights = [each / each.sum() for each in weights]
    logs = [np.nan_to_num(np.clip(2 * each.real, -1e4, 1e4)) for each in log_ratios]
    phases = [np.exp(1j * np.nan_to_num(each.imag)) for each in log_ratios]

    def imbalance(shift: float) -> float:
        """E_a[|v|²] − E_b[|u|²], which is 0 once the two states have one norm."""
        v2, u2 = scipy.special.expit(logs[0] - shift), scipy.special.expit(shift - logs[1])
        return float((weights[0] * v2).sum() - (weights[1] * u2).sum())

    shift = scipy.optimize.brentq(imbalance, -2e4, 2e4, xtol=1e-6, maxiter=500)
    sums = []
    for log, phase, w in zip(logs, phases, weights, strict=True):
        u2, v2 = scipy.special.expit(shift - log), scipy.special.expit(log - shift)
        uv = np.sqrt(u2 * v2) * phase
        by_chain = (w * np.array([u2, v2, uv.real, uv.imag])).sum(axis=1).T
        sums.append(stats.bin_by_chain(by_chain, _BINS))
    mean, error = stats.jackknife(np.hstack(sums), np.ones(_BINS), _overlap)
    return stats.number(mean, error)


def _overlap(means: np.ndarray) -> np.ndarray:
    """The last axis has |u|², |v|² and the two parts of u*v, on the samples of a and then of b."""
    on_a, on_b = np.split(np.moveaxis(means, -1, 0), 2)
    aa, bb, real, imaginary = on_b[0] * on_a + on_a[1] * on_b
    return np.nan_to_num(np.hypot(real, imaginary) / np.sqrt(aa * bb))  # 0 if they never meet


def exact(a: State, b: State) -> dict[str, Any]:
    """That of the two sectors' lowest states, by exact diagonalisation."""
    first, second = a.exact_level, b.exact_level
    if first.shape[1] > 1 or second.shape[1] > 1:
        return stats.number(0, 0, reason="a level is degenerate")
    return stats.number(abs(np.vdot(first, second)), 0)
