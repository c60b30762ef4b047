"""The sampling estimators, summed over every configuration and every origin."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse.linalg

from hpcnqs.ansatz.network import Network
from hpcnqs.ansatz.projection import Wave
from hpcnqs.physics import exact, observables
from hpcnqs.physics.operators import netket
from hpcnqs.physics.user_operator import UserOperator
from hpcnqs.store.records import Bins
from hpcnqs.vmc.estimators import estimators
from hpcnqs.vmc.step import local_energies
from tests import support

ORIGINS = {"spin": 16, "plaquette": 8, "total-spin": 1}


class Tabulated(nn.Module):
    """log ψ as a parameter for each pattern of bits."""

    @nn.compact
    def __call__(self, spins):
        table = self.param("table", nn.initializers.zeros, (2, 2**16))
        real, imag = table[:, (spins > 0) @ (2 ** jnp.arange(16))]
        return real + 1j * imag


def summed(wave, bound, model, spins, multiplicity, origins, own=None):
    """What sampling converges to: |Ψ|^power times the weight, over all origins."""
    projected, bins = wave(bound, spins), {}
    density = wave.power * wave.network.evaluate(bound, spins).real
    p = multiplicity * np.exp(np.asarray(density + projected.log_weight))
    found = estimators(wave, model, own or {})
    for name, count in origins.items():
        picks = [np.full(len(spins), (k + 0.5) / count) for k in range(count)]
        values = np.mean([found[name](bound, spins, projected.log_psi, u) for u in picks], axis=0)
        if name in ("spin", "plaquette"):
            values = wave.group.symmetrise(values)
        bins[name] = Bins(np.array([p.sum()]), (p @ values)[None], len(p))
    return bins, p


@pytest.mark.parametrize("J", ["0.5", "0.8"])
def test_the_exact_state_gives_the_reference_values(J):
    """J = 0.5 is the dimer state, with 256 amplitudes that are not 0."""
    problem, _ = support.problem_and_state({"model.J": float(J)})
    _, vectors = scipy.sparse.linalg.eigsh(support.hamiltonian(float(J)), k=1, which="SA")
    psi, table = np.where(abs(vectors) < 1e-11, 0, vectors).ravel(), np.zeros((2, 2**16))
    with np.errstate(divide="ignore"):
        table[:, (support.states() > 0) @ 2 ** np.arange(16)] = np.log(abs(psi)), np.angle(psi)
    network = Network(Tabulated(), {"params": {"table": table}}, np.zeros(16, bool), float, 4096)
    wave, bound = Wave(network, problem.group({})), network.bind(table.ravel())
    spins, multiplicity = problem.sector.orbits(wave.group)

    bins, p = summed(wave, bound, problem.config.model, spins, multiplicity, ORIGINS)
    E = np.asarray(local_energies(wave, problem.hamiltonian, bound, jnp.asarray(spins)).energies)
    bins["energy"] = Bins(p.sum()[None], (p @ np.c_[E.real, E.imag, abs(E) ** 2])[None], len(p))
    results, correlations = observables.derive(problem.config.model, bins)
    for table, found in (("results", results), ("correlations", correlations)):
        for name, value in support.REFERENCE[J][table].items():
            expected = value if value is None else pytest.approx(np.array(value), abs=1e-8)
            assert found[name]["mean"] == expected, name


@pytest.mark.parametrize(
    ("momentum", "characters"), [([0, 0], {"rotation": "i"}), ([0, 1], {"rotation": "-1"})]
)
def test_weighted_estimators_hold_for_a_projected_complex_state(momentum, characters):
    """Also for an operator that the projection's group does not leave alone."""
    changes = {"sector.sz": 4, "sector.momentum": momentum, "sampling.power": 1.25}
    problem, state = support.problem_and_state(changes, characters)
    nk, sector, model = netket(), problem.sector, problem.config.model
    hilbert, pauli = nk.hilbert.Spin(0.5, 16), nk.operator.spin
    bond = pauli.sigmax(hilbert, 0) @ pauli.sigmay(hilbert, 1) + pauli.sigmaz(hilbert, 5)
    own, wave = {"bond": UserOperator(bond, "bond", 4, 4)}, problem.wave(state)
    origins = ORIGINS | {"bond": wave.projection.terms}
    found, _ = summed(wave, problem.bound(state), model, sector.states, 1, origins, own)

    psi = np.exp(support.log_psi(problem, state, sector.states))[:, None]
    H = exact.matrix(problem.hamiltonian, sector)
    expected = exact.summed(model, sector, psi, H, ORIGINS, own)
    for name, bins in found.items():
        np.testing.assert_allclose(bins.sums / bins.weights, expected[name].sums, atol=1e-10)
