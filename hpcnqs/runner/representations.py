"""What the network has learnt: attention maps and hidden vectors (Figs. 10 and 11)."""

import jax
import numpy as np

from hpcnqs import lattice
from hpcnqs.ansatz.grow import attention_maps
from hpcnqs.ansatz.network import Tree, in_chunks
from hpcnqs.runner.problem import Problem
from hpcnqs.store.records import State
from hpcnqs.vmc.sampler import Sampler
from hpcnqs.vmc.shard import Shard


def hidden_vectors(problem: Problem, parameters: Tree, spins: np.ndarray) -> np.ndarray:
    def hidden(parameters: Tree, spins: jax.Array) -> jax.Array:
        return in_chunks(
            lambda part: problem.module.apply({"params": parameters}, part, method="hidden"),
            spins,
            problem.network("none").chunk,
        )

    return np.asarray(jax.jit(hidden)(parameters, spins))


def representations(problem: Problem, state: State) -> dict[str, np.ndarray]:
    config = problem.config
    if config.ansatz.name != "vit":
        return {}
    found = {"attention": attention_maps(state.parameters, config.ansatz.window > 0)}
    if count := config.measure.hidden:
        wave, shard, bound = problem.wave(state), Shard(problem.comm, count), problem.bound(state)
        sampler = Sampler(wave.network, problem.moves(), shard, 2, wave.group.conjugation)
        chains = state.chains[np.arange(count) % len(state.chains)]
        spins, _ = sampler.advance(bound, chains, problem.key("hidden"), config.sampling.thermalise)
        mine = shard.mine(spins)
        up_on_even = (spins[:, lattice.prior_sites(config.model.L, "marshall")] > 0).sum(axis=1)
        found |= {
            "spins": spins,
            "log_psi": shard.everyone(jax.jit(wave.__call__)(bound, mine).log_psi),
            "marshall_sign": 1 - 2 * (up_on_even % 2),
            "z_before": shard.everyone(hidden_vectors(problem, problem.initial_parameters(), mine)),
            "z_after": shard.everyone(hidden_vectors(problem, state.parameters, mine)),
        }
    return found
