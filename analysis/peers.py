"""One peer's steps on a Shastry-Sutherland config, with hpcnqs's own Flax network and projection.

Both get the Marshall sign, one chain a sample and one sweep a step.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from hpcnqs.calculation.config import Config
from hpcnqs.parallel import comm
from hpcnqs.solver.problem import Problem
from hpcnqs.spins.operators import netket
from hpcnqs.vmc.projection import Projection
from hpcnqs.vmc.wave_function import WaveFunction, as_module

Step = Callable[[], float]  # takes one step, and returns its energy per site


class Peer:
    def __init__(self, config: Config, rate: float = 0.03, shift: float = 1e-4) -> None:
        """The rate and the shift are the ViT paper's."""
        jax.config.update("jax_enable_x64", True)
        self.config, self.rate, self.shift = config, rate, shift
        self.problem = Problem(config, comm.Comm())
        self.dtype = np.dtype(config.precision)
        cast = jax.tree.map(lambda x: x.astype(self.dtype), self.problem.initial_parameters())
        self.variables = {"params": {"network": cast}}
        self.spins = self.problem.random_chains(config.sampling.samples)

    def module(self, stage: int) -> Any:
        projection = Projection(self.config.full_group(stage), self.dtype)
        return as_module(WaveFunction(self.problem.network("marshall"), projection))

    def netket(self, stage: int, chunk: int, on_the_fly: bool) -> Step:
        import optax

        nk, samples, sites = netket(), self.config.sampling.samples, self.config.model.sites
        H = self.problem.hamiltonian.to_netket()
        graph = nk.graph.Graph(self.problem.hamiltonian.bonds.tolist())
        state = nk.vqs.MCState(
            nk.sampler.MetropolisExchange(H.hilbert, graph=graph, n_chains=samples),
            self.module(stage),
            variables=self.variables,
            n_samples=samples,
            n_discard_per_chain=0,
            chunk_size=chunk,
            sampler_seed=self.config.seed,
        )
        driver = nk.driver.VMC_SR(
            H.to_jax_operator(),
            optax.sgd(self.rate),
            diag_shift=self.shift,
            variational_state=state,
            mode="complex",
            use_ntk=True,
            on_the_fly=on_the_fly,
        )

        def step() -> float:
            driver.reset_step()
            energy, update = driver.compute_loss_and_update()
            driver.update_parameters(update)
            self.variables = jax.block_until_ready(state.variables)
            return float(energy.mean.real) / sites

        return step

    def tachys(self, stage: int, batch_expand: float) -> Step:
        """The steps of all stages share the peer's parameters, chains and current rate."""
        from tachys.lattice.bond_exchange import BondExchange
        from tachys.lattice.lattice_database import square
        from tachys.lattice.operator.local_estimator import compute_expectation
        from tachys.lattice.spins.spin_operators import Sz, XYExchange
        from tachys.lattice.spins.spin_state import SpinState
        from tachys.montecarlo import sample
        from tachys.optimizer import SR
        from tachys.wavefunction import WaveFunction

        L, samples, module = self.config.model.L, self.config.sampling.samples, self.module(stage)
        bonds, J = self.problem.hamiltonian.bonds, self.problem.hamiltonian.couplings
        i, j = bonds.T
        H = Sz(i, coupling=J) * Sz(j, coupling=np.ones_like(J)) + XYExchange(i, j, coupling=J / 2)
        move = BondExchange(max_dist=2, bonds=tuple(map(tuple, bonds.tolist())))
        optimizer = SR(diag_shift=self.shift, mode="complex", dtype=self.dtype)
        start = SpinState(self.spins, lattice=square((L, L)))
        first = WaveFunction(
            self.variables, lambda p, s: module.apply(p, s.spins), dtype=self.dtype
        )
        now: dict[str, Any] = {
            "key": jax.random.fold_in(jax.random.key(self.config.seed), stage),
            "memory": optimizer.init(self.variables),
        }

        def step() -> float:
            now["key"], draw = jax.random.split(now["key"])
            psi, keys = first.replace(params=self.variables), jax.random.split(draw, samples)
            chains, log_psi, _ = sample(1, start.replace(spins=self.spins), move, keys, psi)
            local, mean, _ = compute_expectation(H, psi, chains, log_psi, batch_expand=batch_expand)
            update, now["memory"] = optimizer(local, now["memory"], chains, psi)
            self.variables = jax.block_until_ready(psi.apply_gradients(update, self.rate).params)
            self.spins = chains.spins
            return float(np.real(mean).squeeze()) / L**2

        return step
