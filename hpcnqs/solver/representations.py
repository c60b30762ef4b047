"""What the network has learnt: attention maps and hidden vectors (Figs. 10 and 11)."""

import jax
import numpy as np

from hpcnqs.parallel.shard import Shard
from hpcnqs.solver.problem import Problem
from hpcnqs.spins.signs import sign
from hpcnqs.store.records import TrainingState
from hpcnqs.vmc.network import Tree, in_chunks
from hpcnqs.vmc.sampler import Sampler


def hidden_vectors(problem: Problem, parameters: Tree, spins: np.ndarray) -> np.ndarray:
    def hidden(parameters: Tree, spins: jax.Array) -> jax.Array:
        return in_chunks(
            lambda part: problem.module.apply({"params": parameters}, part, method="hidden"),
            spins,
            problem.network("none").chunk,
        )

    return np.asarray(jax.jit(hidden)(parameters, spins))


def representations(problem: Problem, state: TrainingState) -> dict[str, np.ndarray]:
    config = problem.config
    found = config.ansatz.representations(state.parameters)
    if count := config.measure.hidden:
        wave_function, prepared = problem.wave_function(state), problem.prepared(state)
        moves, shard = config.model.moves(config.sector), Shard(problem.comm, count)
        sampler = Sampler(wave_function.network, moves, shard, 2, wave_function.group.conjugation)
        chains = state.chains[np.arange(count) % len(state.chains)]
        spins, _ = sampler.advance(
            prepared, chains, problem.key("hidden"), config.sampling.thermalise
        )
        mine = shard.mine(spins)
        found |= {
            "spins": spins,
            "log_psi": shard.everyone(jax.jit(wave_function.__call__)(prepared, mine).log_psi),
            "marshall_sign": sign(config.model.lattice().checkerboard(), spins),
            "z_before": shard.everyone(hidden_vectors(problem, problem.initial_parameters(), mine)),
            "z_after": shard.everyone(hidden_vectors(problem, state.parameters, mine)),
        }
    return found
