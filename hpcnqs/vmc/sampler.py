"""Metropolis sampling of the unprojected |Ψ|^power, one chain a sample."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.lattices.symmetry import Turn
from hpcnqs.parallel.shard import Shard
from hpcnqs.spins.moves import Moves
from hpcnqs.vmc.network import Network, PreparedParameters
from hpcnqs.vmc.projection import log_modulus


class Sampler:
    def __init__(
        self, network: Network, moves: Moves, shard: Shard, power: float, conjugation: Turn | None
    ) -> None:
        self.network, self.moves, self.shard, self.power = network, moves, shard, power
        self.conjugation = conjugation
        self._walk, self._shared = jax.jit(self._metropolis), jax.jit(self._share)

    def advance(
        self, prepared: PreparedParameters, chains: np.ndarray, key: Array, sweeps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """`walk`, with its results on the host."""
        return jax.device_get(self.walk(prepared, chains, key, sweeps))

    def walk(
        self, prepared: PreparedParameters, chains: Any, key: Array, sweeps: int
    ) -> tuple[Array, Array]:
        """All ranks' chains after `sweeps` × N moves, and the share of moves that each accepted."""
        shard, common = self.shard, (prepared, key, sweeps)
        return self._shared(shard.map(self._walk, common, shard.mine(chains), shard.indices))

    def _share(self, mine: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        spins, accepted, alive = (self.shard.comm.gather(x)[: self.shard.total] for x in mine)
        # A support of a few states is too small to be found by chance, so live chains are copied.
        (live,) = jnp.nonzero(alive, size=len(alive))
        copies = spins[live[(jnp.cumsum(~alive) - 1) % jnp.maximum(alive.sum(), 1)]]
        return jnp.where((alive | ~alive.any())[:, None], spins, copies), accepted

    def _metropolis(
        self, common: tuple[PreparedParameters, Array, Array], spins: Array, indices: Array
    ) -> tuple[Array, Array, Array]:
        (prepared, key, sweeps), sites = common, spins.shape[1]
        # One key a chain, by its global index, so that the number of ranks changes no move.
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, indices)

        def log_density(spins: Array) -> Array:
            modulus = log_modulus(self.network.log_amplitudes(prepared, spins), self.conjugation)
            # Dividing by the number of possible moves is the Hastings factor.
            return self.power * modulus - jnp.log(self.moves.count(spins))

        def move(number: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            spins, density, accepted = carry
            pick, chance = jax.vmap(
                lambda key: jax.random.uniform(jax.random.fold_in(key, number), (2,), jnp.float64)
            )(keys).T
            # Move 0 only evaluates the current state, so the network is compiled once.
            proposal = jnp.where(number == 0, spins, self.moves.propose(spins, pick))
            proposed = log_density(proposal)
            # A chain on a zero of Ψ walks freely until it finds the support.
            accept = (jnp.log(chance) < proposed - density) | (density == -jnp.inf)
            return (
                jnp.where(accept[:, None], proposal, spins),
                jnp.where(accept, proposed, density),
                accepted + (accept & (proposal != spins).any(axis=1)),
            )

        start = (spins, jnp.full(len(spins), -jnp.inf, jnp.float64), jnp.zeros(len(spins)))
        spins, density, accepted = jax.lax.fori_loop(0, sweeps * sites + 1, move, start)
        return spins, accepted / jnp.maximum(sweeps * sites, 1), density != -jnp.inf
