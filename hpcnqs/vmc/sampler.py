"""Metropolis sampling of the unprojected |Ψ|^power, one chain a sample."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.ansatz.network import Bound, Network
from hpcnqs.physics.operators import exchanged
from hpcnqs.vmc.shard import Shard


def random_chains(seed: int, chains: int, sites: int, sz: int) -> np.ndarray:
    pattern = np.where(np.arange(sites) < sites // 2 + sz, 1, -1).astype(np.int8)
    return np.random.default_rng(seed).permuted(np.tile(pattern, (chains, 1)), axis=1)


class Sampler:
    """Proposes only swaps of antiparallel spins, so that no evaluation is spent on σ' = σ."""

    def __init__(self, network: Network, moves: np.ndarray, shard: Shard, power: float) -> None:
        self.network, self.moves, self.shard, self.power = network, moves, shard, power
        self._walk = jax.jit(self._metropolis)

    def advance(
        self, bound: Bound, chains: np.ndarray, key: Array, sweeps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """All ranks' chains after `sweeps` × N moves, and the share of moves that each accepted."""
        shard = self.shard
        spins, accepted = shard.map(
            self._walk, (bound, key, sweeps), shard.mine(chains), shard.indices
        )
        return shard.everyone(spins), shard.everyone(accepted)

    def _metropolis(
        self, common: tuple[Bound, Array, Array], spins: Array, indices: Array
    ) -> tuple[Array, Array]:
        (bound, key, sweeps), sites = common, spins.shape[1]
        i, j = jnp.asarray(self.moves.T)
        # One key a chain, by its global index, so that the number of ranks changes no move.
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, indices)

        def log_density(spins: Array) -> Array:
            # Dividing by the number of possible moves is the Hastings factor.
            choices = (spins[:, i] != spins[:, j]).sum(axis=1)
            return self.power * self.network.log_amplitudes(bound, spins).real - jnp.log(choices)

        def move(number: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            spins, density, accepted = carry
            pick, chance = jax.vmap(
                lambda key: jax.random.uniform(jax.random.fold_in(key, number), (2,), jnp.float64)
            )(keys).T
            counted = jnp.cumsum(spins[:, i] != spins[:, j], axis=1, dtype=jnp.int32)
            bond = (counted <= (pick * counted[:, -1]).astype(jnp.int32)[:, None]).sum(axis=1)
            # Move 0 only evaluates the current state, so the network is compiled once.
            proposal = jnp.where(number == 0, spins, exchanged(spins, i[bond], j[bond]))
            proposed = log_density(proposal)
            # A chain on a zero of Ψ walks freely until it finds the support.
            accept = (jnp.log(chance) < proposed - density) | (density == -jnp.inf)
            return (
                jnp.where(accept[:, None], proposal, spins),
                jnp.where(accept, proposed, density),
                accepted + (accept & (number > 0)),
            )

        start = (spins, jnp.full(len(spins), -jnp.inf, jnp.float64), jnp.zeros(len(spins)))
        spins, _, accepted = jax.lax.fori_loop(0, sweeps * sites + 1, move, start)
        return spins, accepted / jnp.maximum(sweeps * sites, 1)
