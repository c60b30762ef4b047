import itertools
import math

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from hpcnqs import InputError, fourier

SEEDS = st.integers(0, 2**32)


def at(polynomial, states):
    return sum(c * states[:, list(spins)].prod(axis=1) for spins, c in polynomial.items())


def with_down(spins, down):
    states = fourier.configurations(spins)
    return states[(states < 0).sum(axis=1) == down]


@given(SEEDS, st.integers(0, 6))
def test_the_transform_is_hadamards_matrix_and_its_coefficients_rebuild_the_function(seed, spins):
    psi = np.random.default_rng(seed).normal(size=(2**spins, 2)) @ [1, 1j]
    np.testing.assert_allclose(fourier.walsh_hadamard(psi), scipy.linalg.hadamard(2**spins) @ psi)
    polynomial = dict(fourier.largest(psi, 2**spins))
    np.testing.assert_allclose(at(polynomial, fourier.configurations(spins)), psi)
    weights = np.bincount([len(s) for s in polynomial], np.abs(list(polynomial.values())) ** 2)
    np.testing.assert_allclose(fourier.weight_by_order(psi), weights / np.mean(abs(psi) ** 2))


def test_a_product_state_holds_every_correlator_alike():
    psi = np.arange(2**8) == 0b10100101
    np.testing.assert_allclose(
        fourier.weight_by_order(psi) * 256, [math.comb(8, n) for n in range(9)]
    )
    assert [spins for spins, _ in fourier.largest(psi, 3)] == [(), (0,), (1,)]


@given(SEEDS)
def test_conditional_spectra_multiply_back_to_the_distribution(seed):
    random = np.random.default_rng(seed)
    psi = np.r_[1, random.normal(size=31) * (random.random(31) < 0.5)]
    factors = [np.resize(fourier.walsh_hadamard(s), 32) for s in fourier.conditional_spectra(psi)]
    np.testing.assert_allclose(np.prod(factors, axis=0), psi**2 / (psi @ psi), atol=1e-12)


def test_a_markov_chains_conditionals_hold_only_the_last_bond():
    spins = fourier.configurations(5)
    last = fourier.conditional_spectra(np.exp(0.3 * (spins[:, 1:] * spins[:, :-1]).sum(axis=1)))[4]
    assert list(np.flatnonzero(abs(last) > 1e-12)) == [0, 0b11000]


def test_the_tree_of_figure_2():
    states = with_down(3, 1)
    assert fourier.paths(fourier.decision_tree(states)) == {
        0: {0: -1},
        1: {0: 1, 1: -1},
        2: {0: 1, 1: 1},
    }
    assert [fourier.shortest_path(states, n) for n in range(3)] == [{0: -1}, {1: -1}, {2: -1}]
    assert fourier.indicator({2: -1}) == {(): 0.5, (2,): -0.5}


@given(SEEDS, st.permutations(range(5)))
def test_indicator_polynomials_give_any_function_on_any_space(seed, order):
    random = np.random.default_rng(seed)
    states = random.permutation(fourier.configurations(5))[: random.integers(1, 20)]
    psi = random.normal(size=len(states))
    by_tree = fourier.paths(fourier.decision_tree(states, order))
    shortest = {n: fourier.shortest_path(states, n) for n in range(len(states))}
    for routes in (by_tree, shortest):
        np.testing.assert_allclose(at(fourier.restricted_polynomial(psi, routes), states), psi)
    assert all(len(shortest[n]) <= len(by_tree[n]) for n in shortest)
    assert len(fourier.ranks(states)) - 1 <= max(map(len, shortest.values()))


@pytest.mark.parametrize(("spins", "down"), [(3, 1), (6, 2), (8, 4), (10, 5)])
def test_at_fixed_magnetisation_order_n_has_rank_L_choose_n(spins, down):
    assert fourier.ranks(with_down(spins, down)) == [math.comb(spins, n) for n in range(down + 1)]


@given(SEEDS)
def test_the_expansions_of_appendix_b_rebuild_the_function(seed):
    random, nodes = np.random.default_rng(seed), (-1, 0, 1)
    found = fourier.lagrange_expansion(psi := random.normal(size=(3, 3, 3)), nodes)
    rebuilt = [
        np.polynomial.polynomial.polyval3d(*x, found) for x in itertools.product(nodes, repeat=3)
    ]
    np.testing.assert_allclose(rebuilt, psi.ravel(), atol=1e-12)

    found, index = fourier.one_hot_expansion(psi := random.normal(size=16)), np.arange(16)
    np.testing.assert_allclose((index[:, None] & index == index) @ found, psi, atol=1e-12)


def test_the_lagrange_basis_of_spin_1():
    expected = [[0, -0.5, 0.5], [1, 0, -1], [0, 0.5, 0.5]]
    np.testing.assert_allclose(fourier.lagrange_basis([-1, 0, 1]), expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fourier.walsh_hadamard([1, 2, 3]), r"2\^N"),
        (lambda: fourier.weight_by_order([0, 0]), "0 everywhere"),
        (lambda: fourier.configurations(30), "limit.*24"),
        (lambda: fourier.ranks(fourier.configurations(13)), "limit is 4,096"),
        (lambda: fourier.decision_tree([[0, 1]]), "±1"),
        (lambda: fourier.decision_tree([[1, 1], [1, -1]], [0]), "do not tell"),
        (lambda: fourier.lagrange_basis([1, 1]), "different"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(InputError, match=words):
        call()
