"""Metropolis sampling of the unprojected |Ψ|^power, one chain a sample."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.lattices.symmetry import Turn
from hpcnqs.parallel.shard import Shard
from hpcnqs.spins.moves import Moves, Swaps
from hpcnqs.vmc.network import Network, PreparedParameters, in_chunks
from hpcnqs.vmc.projection import log_modulus
from hpcnqs.vmc.shortcuts import Walk


class _Chains(NamedTuple):
    spins: Array
    density: Array  # its logarithm
    accepted: Array


class _FromScratch(Walk):
    """Remembers nothing, and so serves any network and any move."""

    def __init__(self, network: Network) -> None:
        self.network = network

    def begin(self, prepared: Any, spins: Array) -> None:
        return None

    def propose(
        self, prepared: Any, memory: None, spins: Array, proposal: Array
    ) -> tuple[Array, None]:
        return self.network.log_amplitudes(prepared, proposal), None

    def accept(self, memory: None, swap: None, is_accepted: Array) -> None:
        return None


class Sampler:
    def __init__(
        self, network: Network, moves: Moves, shard: Shard, power: float, conjugation: Turn | None
    ) -> None:
        self.network, self.moves, self.shard, self.power = network, moves, shard, power
        self.conjugation = conjugation
        swaps_pairs = isinstance(moves, Swaps) and moves.sets.shape[1] == 2
        self.way = (network.backend.walk() if swaps_pairs else None) or _FromScratch(network)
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
        shard, common = self.shard, (prepared._replace(factors=None), key, sweeps)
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
        prepared, key, sweeps = common

        def advance(some: tuple[Array, Array]) -> tuple[Array, Array, Array]:
            spins, indices = some
            # One key a chain, by its global index, so that the number of ranks changes no move.
            keys = jax.vmap(jax.random.fold_in, (None, 0))(key, indices)
            return self._sweep(prepared, spins, keys, sweeps)

        chains = spins, indices
        return in_chunks(advance, chains, self.way.chains) if self.way.chains else advance(chains)

    def _sweep(
        self, prepared: PreparedParameters, spins: Array, keys: Array, sweeps: Array
    ) -> tuple[Array, Array, Array]:
        sites = spins.shape[1]

        def move(sweep: Array, within: Array, carry: tuple[_Chains, Any]) -> tuple[_Chains, Any]:
            (spins, density, accepted), memory = carry
            number = sweep * sites + within
            pick, chance = jax.vmap(
                lambda key: jax.random.uniform(jax.random.fold_in(key, number), (2,), jnp.float64)
            )(keys).T
            # Move 0 only evaluates the current state, so the network is compiled once.
            proposal = jnp.where(within == 0, spins, self.moves.propose(spins, pick))
            log_Psi, swap = self.way.propose(prepared, memory, spins, proposal)
            # Dividing by the number of possible moves is the Hastings factor.
            proposed = self.power * log_modulus(log_Psi, self.conjugation)
            proposed -= jnp.log(self.moves.count(proposal))
            # A chain on a zero of Ψ walks freely until it finds the support.
            accept = (jnp.log(chance) < proposed - density) | (density == -jnp.inf)
            chains = _Chains(
                jnp.where(accept[:, None], proposal, spins),
                jnp.where(accept, proposed, density),
                accepted + (accept & (proposal != spins).any(axis=1)),
            )
            return chains, self.way.accept(memory, swap, accept)

        def sweep(number: Array, chains: _Chains) -> _Chains:
            start = chains._replace(density=unknown), self.way.begin(prepared, chains.spins)
            moves = jnp.where(sweeps > 0, sites, 0)
            return jax.lax.fori_loop(0, moves + 1, functools.partial(move, number), start)[0]

        unknown = jnp.full(len(spins), -jnp.inf, jnp.float64)
        start = _Chains(spins, unknown, jnp.zeros(len(spins)))
        spins, density, accepted = jax.lax.fori_loop(0, jnp.maximum(sweeps, 1), sweep, start)
        return spins, accepted / jnp.maximum(sweeps * sites, 1), density != -jnp.inf
