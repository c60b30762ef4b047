"""The sampling estimators, summed over every configuration and every origin."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse.linalg

from hpcnqs.observables import results as observables
from hpcnqs.observables.passed_operator import PassedOperator
from hpcnqs.solver.estimators import estimator
from hpcnqs.spins.operators import netket
from hpcnqs.store.records import Bins
from hpcnqs.vmc.local import local_energies
from hpcnqs.vmc.network import FlaxBackend, Network
from hpcnqs.vmc.projection import Projection
from hpcnqs.vmc.wave_function import WaveFunction
from tests import support

ORIGINS = {"spin": 16, "plaquette": 8, "total-spin": 1}
ALL = {"measure.observables": list(ORIGINS)}


class Tabulated(nn.Module):
    """log ψ as a parameter for each pattern of bits."""

    @nn.compact
    def __call__(self, spins):
        table = self.param("table", nn.initializers.zeros, (2, 2**16))
        real, imag = table[:, (spins > 0) @ (2 ** jnp.arange(16))]
        return real + 1j * imag


def summed(wave_function, prepared, problem, spins, multiplicity, origins):
    """What sampling converges to: |Ψ|^power times the weight, over all origins."""
    projected, bins = wave_function(prepared, spins), {}
    density = wave_function.power * wave_function.network.evaluate(prepared, spins).real
    p = multiplicity * np.exp(np.asarray(density + projected.log_weight))
    for observable in problem.observables:
        name, count = observable.key, origins[observable.key]
        estimate = jax.jit(estimator(problem, observable, wave_function))
        picks = [np.full(len(spins), (k + 0.5) / count) for k in range(count)]
        values = np.mean([estimate(prepared, spins, projected.log_psi, u) for u in picks], axis=0)
        values = observable.symmetrised(values.real, wave_function.group)
        bins[name] = Bins(np.array([p.sum()]), (p @ values)[None], len(p))
    return bins, p


@pytest.mark.parametrize("J", ["0.5", "0.8"])
def test_the_exact_state_gives_the_reference_values(J):
    """J = 0.5 is the dimer state, with 256 amplitudes that are not 0."""
    problem, _ = support.problem_and_state(ALL | {"model.J": float(J)})
    _, vectors = scipy.sparse.linalg.eigsh(support.hamiltonian(float(J)), k=1, which="SA")
    psi, table = np.where(abs(vectors) < 1e-11, 0, vectors).ravel(), np.zeros((2, 2**16))
    with np.errstate(divide="ignore"):
        table[:, (support.states() > 0) @ 2 ** np.arange(16)] = np.log(abs(psi)), np.angle(psi)
    backend = FlaxBackend(Tabulated(), {"params": {"table": table}}, float)
    network = Network(backend, np.zeros(16, bool), 4096)
    wave_function, prepared = (
        WaveFunction(network, Projection(problem.group({}), float)),
        network.prepare(table.ravel()),
    )
    spins, multiplicity, _ = problem.space.orbits(wave_function.group)

    bins, p = summed(wave_function, prepared, problem, spins, multiplicity, ORIGINS)
    E = np.asarray(
        local_energies(wave_function, problem.hamiltonian, prepared, jnp.asarray(spins)).energies
    )
    bins["energy"] = Bins(p.sum()[None], (p @ np.c_[E.real, E.imag, abs(E) ** 2])[None], len(p))
    results, correlations = observables.derive(problem.config.model, problem.observables, bins)
    for table, found in (("results", results), ("correlations", correlations)):
        for name, value in support.REFERENCE[J][table].items():
            expected = value if value is None else pytest.approx(np.array(value), abs=1e-8)
            assert found[name]["mean"] == expected, name


@pytest.mark.parametrize(
    ("momentum", "characters"),
    [([0, 0], {"rotation": "i"}), pytest.param([0, 1], {"rotation": "-1"}, marks=pytest.mark.slow)],
)
def test_weighted_estimators_hold_for_a_projected_complex_state(momentum, characters):
    """Also for an operator that the projection's group does not leave alone."""
    changes = {"sector.sz": 4, "sector.momentum": momentum, "sampling.power": 1.25}
    problem, state = support.problem_and_state(ALL | changes, characters)
    nk, sector, model = netket(), problem.space, problem.config.model
    hilbert, pauli = nk.hilbert.Spin(0.5, 16), nk.operator.spin
    bond = pauli.sigmax(hilbert, 0) @ pauli.sigmay(hilbert, 1) + pauli.sigmaz(hilbert, 5)
    problem.observables.append(PassedOperator.of("bond", bond, model, problem.config.sector))
    wave_function = problem.wave_function(state)
    origins = ORIGINS | {"bond": wave_function.projection.terms}
    found, _ = summed(wave_function, problem.prepared(state), problem, sector.states, 1, origins)

    psi = np.exp(support.log_psi(problem, state, sector.states))[:, None]
    expected = observables.summed(model, problem.config.sector, sector, psi, problem.observables)
    for name, bins in found.items():
        np.testing.assert_allclose(bins.sums / bins.weights, expected[name].sums, atol=1e-10)
