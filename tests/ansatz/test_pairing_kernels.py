"""The pairing state's kernels against the plain tableaus in float64."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcnqs.ansatz.machine_code import complex_numbers
from hpcnqs.ansatz.pairing import cpu_kernel, cpu_terms
from hpcnqs.ansatz.pairing.network import Pairs
from hpcnqs.ansatz.pairing.terms import Terms
from tests import support

on_a_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the kernel is for CPUs")


@pytest.fixture
def afresh():
    def forget():
        for cached in cpu_kernel.tableaus, cpu_kernel.scatter, cpu_terms.check:
            cached.cache_clear()

    forget()
    yield
    forget()


def everything(terms, f, order, cotangents):
    f, (N, n) = terms.prepare(f), (terms.pairs.sites, terms.pairs.ups)
    found = terms.tableaus(f, order)
    blocks = terms.blocks(found, tuple(np.indices((len(order), N - n, n))))
    slopes = terms.cotangents_of_f(found, order, cotangents)
    return jax.numpy.exp(found.log_det), jax.numpy.exp(terms.log_dets(f, order)), blocks, slopes


def assert_equal_to_the_definition(N, sz, terms, determinants, seed=0):
    random, pairs = np.random.default_rng(seed), Pairs(np.zeros((N, N), int), determinants, sz)
    sources = np.array([random.permutation(N) for _ in range(terms)])
    is_flipped = (random.random(terms) < 0.5) & (sz == 0)
    f = random.normal(size=(determinants, N, 2 * pairs.ups, 2)) @ [1, 1j]
    f *= random.random(f.shape) < (0.6 if N > 30 else 1)  # zeros, which no pivot may be
    order = np.array([random.permutation(N) for _ in range(3)], np.int32)
    cotangents = random.normal(size=(3, 2, terms, determinants, 2)) @ [1, 1j]
    found, wanted = (
        jax.jit(everything, static_argnums=0)(
            kind(pairs, sources, is_flipped), f.astype(dtype), order, cotangents.astype(dtype)
        )
        for kind, dtype in ((cpu_terms.KernelTerms, np.complex64), (Terms, np.complex128))
    )
    for x, exact in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(x, exact, rtol=1e-3, atol=1e-4 * abs(exact).max())


@on_a_cpu
@pytest.mark.parametrize("shape", [(36, 0, 9, 2), (12, -2, 5, 1)])
def test_tableaus_and_their_derivatives_are_those_of_the_definition(shape):
    assert_equal_to_the_definition(*shape)


@on_a_cpu
@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(2, 20), st.integers(-1, 1), st.integers(1, 20), st.integers(1, 3))
def test_the_same_holds_at_any_size(half, sz, terms, determinants):
    assert_equal_to_the_definition(2 * half, sz, terms, determinants)


@on_a_cpu
def test_the_same_holds_with_the_tiles_for_narrow_registers(monkeypatch, afresh):
    monkeypatch.setattr(complex_numbers, "features", dict)
    assert_equal_to_the_definition(14, 0, 3, 1)


@on_a_cpu
def test_a_singular_matrix_has_no_tableau_and_spoils_no_other_lane():
    terms = cpu_terms.KernelTerms(Pairs(np.zeros((14, 14)), 3, 0), np.arange(14)[None], [False])
    f = (np.random.default_rng(0).normal(size=(3, 14, 14, 2)) @ [1, 1j]).astype(np.complex64)
    f[0, :, -1], f[1, 0, -1] = 0, np.nan
    (found,) = jax.jit(lambda f: terms.log_dets(terms.prepare(f), np.arange(14)[None]))(f)
    assert np.isnan(found[:2]).all()
    assert np.exp(found[2]) == pytest.approx(np.linalg.det(f[2, :7, 7:]), rel=1e-4)


@on_a_cpu
def test_a_wrong_kernel_is_not_used(monkeypatch, afresh):
    monkeypatch.setattr(complex_numbers.Complex, "reciprocal", lambda x: x)
    changes = {"precision": "float32", "ansatz": {"name": "pairing", "determinants": 4}}
    problem, state = support.problem_and_state(changes, prior="neel")
    assert "kernel failed: its determinants differ" in problem.notes()[0]
    assert type(problem.wave_function(state).expansion.terms) is Terms
