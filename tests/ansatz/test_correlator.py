"""The correlator transformer and the single layer, as polynomials."""

import functools

import jax
import numpy as np
import pytest

from hpcnqs import fourier
from hpcnqs.ansatz.correlator.network import CorrelatorTransformer, sinusoid
from hpcnqs.ansatz.single_layer.network import Units
from hpcnqs.calculation.resolve import resolve
from hpcnqs.config import read
from hpcnqs.vmc.network import in_chunks


def started(module, spins):
    return jax.jit(module.init)(jax.random.key(0), spins[:2] * 1.0)


def by_the_paper(p, patches):
    """Eq. 48-52 for one configuration."""
    X = X1 = patches @ p["embedding"] * p["encoding"]
    means = [X.mean()]
    for WQ, WK, WV in zip(p["query"], p["key"], p["value"], strict=True):
        X = (X1 @ WQ) @ (X @ WK).T @ (p["encoding"] @ WV) / X.shape[1] ** 0.5
        means.append(X.mean())
    return p["readout"] @ [1, *means]


@pytest.mark.parametrize(("spins_a_site", "patch", "dim"), [(1, 2, 5), (2, 1, 3)])
def test_the_network_is_the_papers(spins_a_site, patch, dim):
    module = CorrelatorTransformer(4, spins_a_site, order=4, dim=dim, patch=patch)
    spins = np.random.default_rng(0).choice([-1, 1], (3, 16 * spins_a_site))
    variables = jax.tree.map(np.asarray, started(module, spins))
    np.testing.assert_allclose(variables["params"]["encoding"], sinusoid(16 // patch**2, dim))
    corners = [(x, y) for x in range(0, 4, patch) for y in range(0, 4, patch)]
    for row, log_psi in zip(spins, jax.jit(module.apply)(variables, spins), strict=True):
        grid = row.reshape(4, 4, -1)
        patches = np.array([grid[x : x + patch, y : y + patch].ravel() for x, y in corners])
        assert np.exp(log_psi) == pytest.approx(
            by_the_paper(variables["params"], patches), rel=1e-12
        )


@pytest.mark.parametrize("dim", [3, 4], ids=["narrow", "wide"])
def test_each_layer_has_its_degree_and_parity_up_to_16(dim):
    module, spins = (
        CorrelatorTransformer(4, 1, order=16, dim=dim, patch=2),
        fourier.configurations(16),
    )
    layers = functools.partial(module.apply, started(module, spins), method="layers")
    f = np.asarray(jax.jit(lambda x: in_chunks(lambda part: layers(part).T, x, 256))(spins)).T
    plain, doubled = map(jax.jit(layers), (spins[:50], 2 * spins[:50]))
    for k, values in enumerate(f, 1):
        weight, n = fourier.weight_by_order(values), np.arange(17)
        assert weight[(n > k) | (n % 2 != k % 2)].sum() < 1e-24
        assert weight[k] > 1e-22
        np.testing.assert_allclose(doubled[k - 1], 2**k * plain[k - 1], rtol=1e-12)


def orders_of(module):
    spins = fourier.configurations(8)
    variables = jax.tree.map(lambda x: 3 * x, started(module, spins))
    psi = jax.jit(functools.partial(module.apply, method="amplitude"))(variables, spins)
    return np.flatnonzero(fourier.weight_by_order(psi) > 1e-26).tolist()


@pytest.mark.parametrize(
    ("parity", "orders"),
    [("even", [0, 2, 4]), ("odd", [1, 3, 5]), ("constant-plus-odd", [0, 1, 3, 5])],
)
def test_a_read_out_keeps_its_parity(parity, orders):
    assert orders_of(CorrelatorTransformer(2, 2, order=5, dim=4, patch=1, parity=parity)) == orders


@pytest.mark.parametrize(
    ("activation", "orders"),
    [
        ("cosh", [0, 2, 4, 6, 8]),
        ("sinh", [1, 3, 5, 7]),
        ("tanh", [1, 3, 5, 7]),
        ("sigmoid", [0, 1, 3, 5, 7]),
        ("relu", [0, 1, 2, 4, 6, 8]),
    ],
)
def test_only_a_bias_gives_a_unit_every_order(activation, orders):
    assert orders_of(Units(8, 1, activation, bias=False)) == orders
    assert orders_of(Units(8, 1, activation, bias=True, start=0.4)) == list(range(9))


@pytest.mark.parametrize(
    ("order", "dim", "count"),
    [(1, 2500, 20002), (2, 80, 19843), (8, 31, 20438), (11, 26, 20500), (16, 21, 20030)],
)
def test_a_budget_sets_the_width_by_equation_53(order, dim, count):
    ansatz = {"order": order, "parameters": 2e4}
    config = resolve(read({"model": {"name": "ising", "L": 4}, "ansatz": ansatz}))
    shapes = jax.eval_shape(
        CorrelatorTransformer(4, 1, order, dim, 2).init, jax.random.key(0), np.ones((1, 16))
    )
    assert (config.ansatz.dim, config.parameter_count) == (dim, count)
    assert sum(x.size for x in jax.tree.leaves(shapes)) == count
