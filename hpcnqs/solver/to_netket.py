"""A stored state as a NetKet `MCState`."""

from typing import Any

import numpy as np

from hpcnqs.solver.problem import Problem
from hpcnqs.spins.labels import as_labels
from hpcnqs.spins.moves import Flips
from hpcnqs.spins.operators import netket
from hpcnqs.spins.pauli import Pauli
from hpcnqs.store.records import TrainingState
from hpcnqs.vmc.projection import Projection
from hpcnqs.vmc.wave_function import WaveFunction, as_module


def mc_state(problem: Problem, state: TrainingState, options: dict[str, Any]) -> Any:
    model, ours = problem.config.model, problem.wave_function(state)
    sampler = options.pop("sampler", None) or _sampler(problem)
    # NetKet's space knows none of our constraints, so ψ must vanish outside them.
    products = ours.projection.products + model.constraints()
    constrained = WaveFunction(ours.network, Projection(ours.group, ours.network.dtype, products))
    sz = problem.config.sector.sz if model.conserves_sz else None
    variables = problem.backend.constants | {"params": state.parameters}
    theirs = netket().vqs.MCState(
        sampler,
        as_module(constrained, sz, sampler.hilbert),
        variables={collection: {"network": tree} for collection, tree in variables.items()},
        **options,
    )
    if (drawn := getattr(theirs.sampler_state, "σ", None)) is not None:
        # NetKet would start the chains of an unconstrained space in any Sz.
        chains = as_labels(sampler.hilbert, np.resize(state.chains, drawn.shape))
        theirs.sampler_state = theirs.sampler_state.replace(σ=0 * drawn + chains)
    return theirs


def _sampler(problem: Problem) -> Any:
    nk, model, sector = netket(), problem.config.model, problem.config.sector
    moves = model.moves(sector)
    if isinstance(moves, Flips):
        flips = Pauli(np.ones(len(moves.sets)), moves.sets & False, moves.sets).to_netket()
        return nk.sampler.MetropolisHamiltonian(flips.hilbert, flips)
    hilbert = model.netket_space() or nk.hilbert.Spin(0.5, model.sites, total_sz=sector.sz)
    pairs = moves.sets[(moves.sets < model.sites).sum(axis=1) == 2, :2]
    return nk.sampler.MetropolisExchange(hilbert, graph=nk.graph.Graph(pairs.tolist()))
