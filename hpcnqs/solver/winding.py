"""Under a Gauss law, project on the winding sector in which the state has the lowest energy.

H keeps each sector, and their energies are close. A network that is to tell them apart by itself
needs a loop round the torus among its correlators, and hardly ever finds one.
"""

import functools

import jax
import numpy as np

from hpcnqs.runner.session import Session
from hpcnqs.solver.problem import WINDINGS, Problem
from hpcnqs.solver.stepper import advance
from hpcnqs.spins.operators import Space
from hpcnqs.store.records import TrainingState
from hpcnqs.vmc import stats
from hpcnqs.vmc.local import local_energies

_SAMPLES, _BINS = 32768, 32
_LEAST_WEIGHT = 0.02  # below it, a sector's energy says little
_SECTORS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


def choose_winding(problem: Problem, session: Session) -> None:
    state = session.record.state
    weights, energies = (_summed if problem.config.sampling.exact else _sampled)(problem, state)

    def choose() -> tuple[int, np.ndarray]:
        mean, error = stats.jackknife(
            np.c_[energies, weights], weights.sum(axis=1), lambda m: m[..., :4] / m[..., 4:]
        )
        held = weights.sum(axis=0) > _LEAST_WEIGHT * weights.sum()
        return int(np.argmin(np.where(held, np.nan_to_num(mean + 2 * error, nan=0), np.inf))), mean

    best, found = problem.comm.on_root(choose)
    winding = _SECTORS[best].tolist()
    state.characters |= {label: str(1 - 2 * n) for label, n in zip(WINDINGS, winding, strict=True)}
    state.optimiser = None  # it belongs to the unprojected state
    space = _space(problem, winding)
    inside = space.contains(state.chains)
    pool = state.chains[inside] if inside.any() else space.random(problem.config.seed, len(inside))
    state.chains = np.resize(pool, state.chains.shape)
    listed = ", ".join(
        f"{w.tolist()} {energy:.4f}" for w, energy in zip(_SECTORS, found, strict=True)
    )
    session.note(f"projecting on winding = {winding}; the sectors' energies: {listed}")


def _space(problem: Problem, winding: list[int]) -> Space:
    config = problem.config
    return config.model.space(config.sector.model_copy(update={"winding": winding}))


def _membership(problem: Problem, spins: np.ndarray) -> np.ndarray:
    """[configuration, sector]."""
    return np.transpose([_space(problem, w).contains(spins) for w in _SECTORS.tolist()])


def _summed(problem: Problem, state: TrainingState) -> tuple[np.ndarray, np.ndarray]:
    psi, member = problem.amplitudes(state).real, _membership(problem, problem.space.states)
    H_psi = problem.hamiltonian.matrix(problem.space) @ psi
    return (psi**2)[None] @ member, (psi * H_psi)[None] @ member


def _sampled(problem: Problem, state: TrainingState) -> tuple[np.ndarray, np.ndarray]:
    """Σ w and Σ w E_L, as [bin, sector]."""
    prepared, shard = problem.prepared(state), problem.sampler(state, len(state.chains)).shard
    local = jax.jit(
        functools.partial(local_energies, problem.wave_function(state), problem.hamiltonian)
    )
    log_w, E, member = [], [], []
    for _ in range(-(-_SAMPLES // shard.total)):
        advance(problem, state, prepared, problem.config.sampling.sweeps)
        found = shard.map(local, prepared, shard.mine(state.chains))
        log_w.append(shard.everyone(found.log_weight))
        E.append(shard.everyone(found.energies).real)
        member.append(_membership(problem, state.chains))
    w = np.exp(np.subtract(log_w, np.max(log_w)))[..., None] * member
    bins = min(_BINS, shard.total)
    return (
        stats.bin_by_chain(w.sum(axis=0), bins),
        stats.bin_by_chain((w * np.array(E)[..., None]).sum(axis=0), bins),
    )
