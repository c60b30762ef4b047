"""The pairing state: its definition against first principles, and each shortcut against that."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcnqs.ansatz.pairing import cell as cells
from hpcnqs.ansatz.pairing import starts
from hpcnqs.ansatz.pairing.tableau import small_determinant
from hpcnqs.lattices import Square
from hpcnqs.lattices.square import torus
from hpcnqs.lattices.symmetry import character_name
from hpcnqs.observables.total_spin import TotalSpin
from hpcnqs.parallel.comm import Comm
from hpcnqs.solver.optimise import fresh_state
from hpcnqs.solver.problem import Problem
from hpcnqs.spins.operators import exchanged
from hpcnqs.vmc import local, sampled
from hpcnqs.vmc.jacobian import jacobian
from hpcnqs.vmc.wave_function import WaveFunction
from tests import support

BASE = {
    "precision": "float64",
    "model": {"L": 4, "J": 0.8},
    "ansatz": {"name": "pairing", "determinants": 2},
    "sampling": {"samples": 6},
    "stages": [{"steps": 1, "symmetry": ["rotation", "reflection"]}],
}
WITH_VIT = {"ansatz.name": "pairing-vit", "ansatz.layers": 1, "ansatz.dim": 4}
CASES = {
    "a cell, and spin flip": {
        "ansatz.cell": 2,
        "ansatz.symmetric": False,
        "stages.0.symmetry": ["rotation", "spin-flip"],
    },
    "a complex momentum, down spins and the ViT": WITH_VIT
    | {"model.L": 6, "sector.sz": -1, "sector.momentum": [0, 1]},
}


def random_state(overrides=()):
    """On the last characters that fit, which are the least trivial."""
    problem = Problem(support.config(overrides, BASE), Comm())
    random = np.random.default_rng(1)
    parameters = jax.tree.map(
        lambda x: x + 0.2 * random.normal(size=x.shape), problem.initial_parameters()
    )
    state = fresh_state(problem, "neel", parameters)
    for label, generator in problem.config.generators().items():
        if allowed := problem.group(state.characters).allowed(generator):
            state.characters[label] = character_name(allowed[-1])
    return problem, state


@pytest.fixture(scope="module", params=CASES)
def case(request):
    problem, state = random_state(CASES[request.param])
    fast = problem.wave_function(state)
    plain = WaveFunction(fast.network, fast.projection, fast.power)
    plain.expansion = None
    return problem, state, fast, plain


def test_the_definition_is_the_sum_over_coverings_by_singlets():
    problem, state = random_state({"ansatz.determinants": 1, "stages.0.symmetry": []})
    f = state.parameters["pairs"][0][problem.module.pairs.numbers]

    def amplitude(spins):
        """⟨σ| (Σ f_ij c†_i↑ c†_j↓)^n |0⟩, by expanding along the first site."""

        @functools.cache
        def pfaffian(sites):
            if not sites:
                return 1
            i, *others = sites
            return sum(
                (-1) ** n
                * (f[i, j] if spins[i] > 0 else -f[j, i])
                * pfaffian(tuple(others[:n] + others[n + 1 :]))
                for n, j in enumerate(others)
                if spins[j] != spins[i]
            )

        return pfaffian(tuple(range(16))).real

    found = np.exp(problem.network("neel").evaluate(problem.prepared(state), state.chains))
    np.testing.assert_allclose(found, [amplitude(spins) for spins in state.chains], rtol=1e-9)


@pytest.mark.parametrize("sz", [0, -2])
def test_a_symmetric_f_has_exactly_the_least_total_spin(sz):
    problem, state = random_state({"sector.sz": sz, "stages.0.symmetry": []})
    psi = np.exp(problem.network("neel").evaluate(problem.prepared(state), problem.space.states))
    config, column = problem.config, psi[:, None] / np.linalg.norm(psi)
    found = TotalSpin().summed(config.model, config.sector, problem.space, column)
    assert found == pytest.approx(abs(sz) * (abs(sz) + 1), abs=1e-9)


def test_the_state_has_its_characters(case):
    problem, state, fast, _ = case
    terms = fast.group.with_translations().terms
    sources, signs, characters = fast.group.with_translations().arrays()
    images = state.chains[0][sources] * signs[:, None]
    psi = np.exp(support.log_psi(problem, state, images))
    assert len(terms) > fast.projection.terms or problem.config.sector.sz
    np.testing.assert_allclose(psi / psi[0], characters, atol=1e-9)


def test_local_energies_and_rows_are_those_of_the_plain_determinant(case):
    problem, state, fast, plain = case
    prepared, H = problem.prepared(state), problem.hamiltonian
    found, O = jax.jit(functools.partial(sampled._local, fast, H))(prepared, state.chains)
    wanted = jax.jit(functools.partial(local.local_energies, plain, H))(prepared, state.chains)
    np.testing.assert_allclose(np.exp(found.log_psi - wanted.log_psi), 1, atol=1e-9)
    alone = jax.jit(fast.log_psi)(prepared, state.chains)
    np.testing.assert_allclose(np.exp(alone - wanted.log_psi), 1, atol=1e-9)
    for name in ("log_weight", "shares", "energies"):
        np.testing.assert_allclose(getattr(found, name), getattr(wanted, name), atol=1e-8)
    rows = jax.jit(functools.partial(jacobian, plain))
    np.testing.assert_allclose(
        O, rows(prepared, state.chains, wanted.shares, np.ones(6))[0], atol=1e-8
    )


@pytest.mark.parametrize("swaps", [4, None])
def test_ratios_several_swaps_away_are_those_of_the_plain_determinant(case, swaps):
    problem, state, fast, _ = case
    random, spins = np.random.default_rng(2), state.chains[:2]
    targets = np.repeat(spins[:, None], 5, axis=1)
    for sample, count in np.ndindex(2, 5):
        for value in (1, -1):
            sites = random.choice(np.flatnonzero(spins[sample] == value), count, replace=False)
            targets[sample, count, sites] = -value
    log_psi = support.log_psi(problem, state, spins)

    def ratios(prepared):
        def chosen(samples, connections):
            return jnp.asarray(targets)[samples, connections]

        samples, elements = jnp.asarray(spins), np.ones((2, 5))
        return local.off_diagonal(fast, prepared, samples, log_psi, elements, chosen, swaps)

    wanted = np.exp(support.log_psi(problem, state, targets) - log_psi[:, None])
    np.testing.assert_allclose(jax.jit(ratios)(problem.prepared(state)), wanted, rtol=1e-7)


def test_chains_move_as_they_do_with_the_plain_determinant(case, monkeypatch):
    problem, state, *_ = case
    arguments = problem.prepared(state), state.chains, jax.random.key(0), 3
    found, accepted = problem.sampler(state, 6).advance(*arguments)
    monkeypatch.setattr(problem.backend, "walk", lambda: None)
    monkeypatch.setattr(problem, "_samplers", {})
    np.testing.assert_array_equal(found, problem.sampler(state, 6).advance(*arguments)[0])
    assert accepted.min() > 0.1


def test_in_float32_a_sweep_of_updates_stays_exact_on_a_large_lattice():
    """A determinant of this size is far beyond the range of float32."""
    changes = {"model.L": 12, "precision": "float32", "ansatz.cell": 2, "ansatz.determinants": 1}
    problem, state = random_state(changes | {"stages.0.symmetry": []})
    state.parameters = jax.tree.map(lambda x: 10 * x, state.parameters)
    prepared, walk = problem.prepared(state), problem.backend.walk()

    def swap(carry, uniform):
        spins, memory = carry
        i, j = (jnp.argmax(uniform * (spins == value), axis=1) for value in (1, -1))
        log_Psi, made = walk.propose(prepared, memory, spins, proposal := exchanged(spins, i, j))
        return (proposal, walk.accept(memory, made, jnp.ones(6, bool))), log_Psi

    uniform = np.random.default_rng(0).random((144, 6, 144))
    sweep = jax.jit(lambda spins: jax.lax.scan(swap, (spins, walk.begin(prepared, spins)), uniform))
    (spins, _), log_Psi = sweep(state.chains)
    wanted = problem.network("neel").evaluate(prepared, spins)
    assert wanted.real.min() > np.log(np.finfo(np.float32).max)
    assert np.median(abs(np.exp(log_Psi[-1] - wanted) - 1)) < 1e-3


@given(st.sampled_from([2, 4, 6]), st.integers(0, 2**16))
def test_small_determinants_are_numpys_even_with_zero_pivots(size, seed):
    random = np.random.default_rng(seed)
    matrix = (
        random.normal(size=(size, size, 8, 2)) @ [1, 1j] * (random.random((size, size, 8)) < 0.6)
    )
    wanted = np.linalg.det(np.moveaxis(matrix, -1, 0))
    np.testing.assert_allclose(_small_determinant(matrix), wanted, atol=1e-10)


_small_determinant = jax.jit(small_determinant)


@given(st.tuples(*[st.integers(1, 3)] * 4), st.booleans())
def test_the_count_of_parameters_is_that_of_their_numbers(sizes, symmetric):
    cell, lattice = sizes[:2], Square(extent=(sizes[0] * sizes[2], sizes[1] * sizes[3]))
    numbers = cells.index(lattice, cell, symmetric)
    assert cells.count(lattice, cell, symmetric) == len(np.unique(numbers))
    x, y = lattice.cells()
    moved = lattice.site(x + cell[0], y - cell[1])
    np.testing.assert_array_equal(numbers[np.ix_(moved, moved)], numbers)


def test_on_a_larger_lattice_a_pair_keeps_its_value_by_offset():
    old, new = Square(extent=(4, 4)), Square(extent=(6, 6))
    numbers = cells.index(old, (2, 2), True)
    f = np.random.default_rng(0).normal(size=(1, numbers.max() + 1))[:, numbers]
    grown = cells.on_lattice(f, old, new, (2, 2))[0]
    np.testing.assert_array_equal(grown, grown.T)
    for x, y, dx, dy in itertools.product(range(6), range(6), range(-3, 3), range(-3, 3)):
        share = np.prod([{2: 0.5, 3: 0}.get(abs(step), 1) for step in (dx, dy)])
        wanted = share * f[0, old.site(x, y), old.site(x + dx, y + dy)]
        assert grown[new.site(x, y), new.site(x + dx, y + dy)] == wanted


def test_the_stated_parameter_count_is_the_networks(case):
    problem, *_ = case
    assert problem.config.parameter_count == problem.network("neel").size


@pytest.mark.parametrize("sz", [0, 1])
def test_growing_to_any_number_of_determinants_keeps_the_state(sz):
    model = {"model": {"L": 4, "J": 0.8}, "sector": {"sz": sz}}
    old, new = (support.config([f"ansatz.determinants={n}"], model) for n in (2, 3))
    trained = starts.fresh(old, "neel")
    grown, numbers = starts.grown(new, old, trained, spread=0), cells.index(torus(4), (4, 4), True)

    def psi(parameters, order):
        f = parameters["pairs"][:, numbers]
        f = np.concatenate([f, parameters["orbitals"]], axis=2) if sz else f
        columns = np.r_[order[8 + sz :], 16 + np.arange(2 * sz)]
        return np.linalg.det(f[:, order[: 8 + sz]][..., columns]).sum()

    for order in np.random.default_rng(0).permuted(np.tile(np.arange(16), (5, 1)), axis=1):
        assert psi(grown, order) == pytest.approx(2 * psi(trained, order))
