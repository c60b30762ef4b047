"""NetKet's two examples for the Heisenberg model, each trained for a given processor time.

Networks, rates and shifts are the examples'. Both get the phases of the classical order, of which
Marshall's sign is a case.
"""

import time
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from hpcnqs.lattices import Lattice
from hpcnqs.models import Model
from hpcnqs.spins.operators import netket
from hpcnqs.spins.sector import Sector

SAMPLES = 1024
SETTINGS = {"rbm": (0.01, 0.1, 16), "gcnn": (0.02, 0.01, SAMPLES)}  # rate, shift, chains


class WithPhases(nn.Module):
    network: nn.Module
    angles: tuple[float, ...]  # of each site's up spin

    def __call__(self, spins: jax.Array) -> jax.Array:
        return self.network(spins) + 0.5j * (spins + 1) @ np.array(self.angles)


def network_of(example: str, lattice: Lattice, graph: Any) -> nn.Module:
    nk = netket()
    if example == "gcnn":
        group = graph.automorphisms()
        return nk.models.GCNN(group, parity=1, layers=4, features=4, param_dtype=complex)
    (x, y), b = lattice.cells(), np.arange(lattice.sites) % len(lattice.basis)
    shifts = np.array([lattice.site(x + dx, y + dy, b) for dx, dy in np.ndindex(lattice.extent)])
    return nk.models.RBMSymm(nk.utils.HashableArray(shifts), alpha=4, use_visible_bias=False)


def best_stretch(energies: np.ndarray, steps: int = 20) -> dict[str, float]:
    """What counts for a run that has diverged."""
    best = min(np.lib.stride_tricks.sliding_window_view(energies, steps), key=np.mean)
    return {"mean": best.mean(), "error": best.std() / np.sqrt(steps)}


def train(
    example: str, model: Model, order: tuple[float, float], seconds: float
) -> tuple[dict[str, float], int, float]:
    """Returns the energy, the steps and their time. `order` is a wave vector, in units of π."""
    nk, begun = netket(), time.process_time()
    rate, shift, chains = SETTINGS[example]
    lattice, H = model.lattice(), 4 * model.hamiltonian(Sector()).to_netket()  # in Pauli matrices
    graph = nk.graph.Graph(lattice.bonds().tolist())
    angles = tuple(np.pi * lattice.positions() @ order)
    state = nk.vqs.MCState(
        nk.sampler.MetropolisExchange(H.hilbert, graph=graph, d_max=2, n_chains=chains),
        WithPhases(network_of(example, lattice, graph), angles),
        n_samples=SAMPLES,
        n_discard_per_chain=0,
        chunk_size=SAMPLES,
        seed=0,
    )
    driver = nk.driver.VMC_SR(H, nk.optimizer.Sgd(rate), diag_shift=shift, variational_state=state)
    log = nk.logging.RuntimeLog()
    while time.process_time() - begun < seconds:
        driver.run(1, out=log, show_progress=False)
        energies = np.real(log.data["Energy"].Mean) / 4
        if not np.isfinite(energies[-1]):
            return best_stretch(energies[:-1]), driver.step_count, time.process_time() - begun
    spent = time.process_time() - begun
    state.n_samples = 4 * SAMPLES
    energy = state.expect(H)
    found = {"mean": energy.mean.real / 4, "error": energy.error_of_mean / 4}
    return found, driver.step_count, spent
