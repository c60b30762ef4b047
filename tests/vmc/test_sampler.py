import jax
import numpy as np
import pytest
import scipy.stats

from tests import support


@pytest.mark.parametrize(
    ("characters", "power"), [({}, 2), ({"rotation": "-1", "conjugation": "exp(2pi*i*1/3)"}, 1.25)]
)
def test_weighted_samples_follow_the_exact_distribution(characters, power):
    """At Sz = 6 the sector is small enough to test every orbit's frequency."""
    problem, state = support.problem_and_state(
        {"sector.sz": 6, "sampling.power": power}, characters
    )
    wave_function, prepared, count = problem.wave_function(state), problem.prepared(state), 30_000
    optimised = {"xla_backend_optimization_level": 2}  # so many chains repay it
    walk = jax.jit(problem.sampler(state, count).walk, compiler_options=optimised)
    found = walk(prepared, problem.random_chains(count), jax.random.key(0), 10)
    spins, accepted = jax.device_get(found)
    assert (spins.sum(axis=1) == 12).all()
    assert 0.05 < accepted.mean() < 1

    states = support.states(6)
    Psi = np.exp(wave_function.network.evaluate(prepared, states))
    density = abs((np.exp(1j * np.pi / 3) * Psi).real if characters else Psi) ** power
    counts = np.bincount(support.rows_of(spins), minlength=len(states))
    assert scipy.stats.chisquare(counts, count * density / density.sum()).pvalue > 1e-3

    orbit = support.rows_of(np.asarray(wave_function.projection.images(states))).min(axis=1)
    exact = np.bincount(orbit, abs(np.exp(support.log_psi(problem, state, states))) ** 2)
    w = np.exp(np.asarray(wave_function(prepared, spins).log_weight))
    seen, squares = (np.bincount(orbit[support.rows_of(spins)], x, len(exact)) for x in (w, w * w))
    assert (abs(seen - exact / exact.sum() * w.sum()) <= 4 * np.sqrt(squares) + 1e-9).all()


def test_a_chain_moves_the_same_whatever_the_other_chains():
    problem, state = support.problem_and_state()
    many, few = (
        problem.sampler(state, n).advance(
            problem.prepared(state), state.chains[:n], jax.random.key(0), 2
        )[0]
        for n in (25, 7)
    )
    np.testing.assert_array_equal(many[:7], few)
    assert (many != state.chains).any(axis=1).all()
