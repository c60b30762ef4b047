"""The network against the paper's equations, written out with loops."""

import functools
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hpcnqs.ansatz.vit.grow import attention_maps, grow
from hpcnqs.ansatz.vit.network import Transformer
from hpcnqs.spins.sz_space import SzSpace
from hpcnqs.vmc.log_cosh import sum_log_cosh
from tests import support


def made(L, layers=2, dim=6, heads=3, **options):
    """A module, parameters with nothing at zero, and its compiled log Ψ."""
    module, random = (
        Transformer(L, layers, dim, heads, dtype=np.float64, **options),
        np.random.default_rng(L),
    )
    shapes = jax.eval_shape(module.init, jax.random.key(0), np.ones((1, L * L)))["params"]
    parameters = jax.tree.map(lambda x: 0.5 * random.normal(size=x.shape), shapes)
    apply = jax.jit(lambda parameters, spins: module.apply({"params": parameters}, spins))
    return module, parameters, apply


def by_the_paper(parameters, spins, L, patch=2, window=0):
    def dense(p, x):
        return x @ p["kernel"].T + p["bias"]

    def norm(p, x):
        x = x - x.mean(axis=-1, keepdims=True)
        return x / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-6) * p["scale"] + p["bias"]

    side, grid = L // patch, spins.reshape(L, L)
    cells = list(np.ndindex(side, side))
    patches = [grid[patch * x :, patch * y :][:patch, :patch].ravel() for x, y in cells]
    y = dense(parameters["embed"], np.array(patches))
    for n, alpha in enumerate(attention_maps(parameters, window > 0)):
        p, centre = parameters[f"layer_{n}"], alpha.shape[-1] // 2
        values = dense(p["value"], norm(p["attention_norm"], y)).reshape(side, side, len(alpha), -1)
        mixed = np.zeros_like(values)
        for (i, j), (u, v) in itertools.product(cells, np.ndindex(alpha.shape[1:])):
            source = values[(i - u + centre) % side, (j - v + centre) % side]
            mixed[i, j] += alpha[:, u, v, None] * source
        y = y + dense(p["mix"], mixed.reshape(y.shape))
        y = y + dense(
            p["narrow"], np.maximum(dense(p["widen"], norm(p["feed_forward_norm"], y)), 0)
        )
    head, z = parameters["head"], y.sum(axis=0)
    real, imag = (
        norm(head[f"{k}_norm"], dense(head[k], norm(head["norm"], z))) for k in ("real", "imag")
    )
    return np.prod(2 * np.cosh(real + 1j * imag) / 2), z


@pytest.mark.parametrize(
    ("L", "options"), [(4, {}), (6, {}), (8, {"window": 3}), (8, {"patch": 4})], ids=str
)
def test_the_network_is_eq_2_to_4(L, options):
    module, parameters, apply = made(L, **options)
    spins = SzSpace(L * L, 0).random(0, 3)
    psi, z = zip(*(by_the_paper(parameters, row, L, **options) for row in spins), strict=True)
    np.testing.assert_allclose(np.exp(apply(parameters, spins)), psi, rtol=1e-10)
    hidden = jax.jit(functools.partial(module.apply, method="hidden"))
    np.testing.assert_allclose(hidden({"params": parameters}, spins), z, rtol=1e-10)


@pytest.mark.parametrize(
    ("ansatz", "L", "count"),
    [
        ({"dim": 72, "heads": 12, "layers": 8}, 10, 267_720),
        ({"dim": 24, "heads": 6, "layers": 2}, 6, 8916),
        ({"dim": 72, "heads": 12, "layers": 8, "window": 5}, 18, 267_720),
        ({"dim": 72, "heads": 12, "layers": 8, "patch": 4, "window": 0}, 16, 267_720),
    ],
)
def test_parameter_counts(ansatz, L, count):
    _, parameters, _ = made(L, **ansatz)
    config = support.config(
        {"model.L": L, "ansatz": ansatz, "stages.1.symmetry": ["translation", "rotation"]}
    )
    assert sum(x.size for x in jax.tree.leaves(parameters)) == count == config.parameter_count


@pytest.mark.parametrize(
    ("momentum", "factor"), [((0, 0), "log"), ((0, 1), "log"), ((1, 2), "log"), ((1, 1), "phase")]
)
def test_eq_10_holds_to_round_off(momentum, factor):
    _, parameters, apply = made(6, layers=1, momentum=momentum, momentum_factor=factor)
    grids = SzSpace(36, 1).random(0, 8).reshape(-1, 6, 6)
    psi = np.exp(apply(parameters, grids.reshape(-1, 36)))
    for R in [(2, 0), (0, 2), (4, 2)]:
        moved = np.exp(apply(parameters, np.roll(grids, R, axis=(1, 2)).reshape(-1, 36)))
        np.testing.assert_allclose(moved, np.exp(2j * np.pi * np.dot(momentum, R) / 6) * psi, 1e-10)


def test_psi_is_zero_on_exactly_the_periodic_configurations():
    _, parameters, apply = made(4, layers=1, momentum=(0, 1))
    grids = support.states().reshape(-1, 4, 4)
    periodic = np.any(
        [(np.roll(grids, R, (1, 2)) == grids).all((1, 2)) for R in [(0, 2), (2, 2)]], 0
    )
    log_psi = np.asarray(apply(parameters, support.states()))
    assert periodic.sum() == 134
    assert (log_psi[periodic].real == -np.inf).all()
    assert np.isfinite(log_psi[~periodic]).all()


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only there does XLA count operations")
def test_windowed_arithmetic_grows_like_the_lattice():
    def operations_a_site(L):
        _, parameters, apply = made(L, layers=1, window=5)
        return apply.lower(parameters, np.ones((8, L * L))).cost_analysis()["flops"] / L**2

    assert operations_a_site(36) <= operations_a_site(18) <= operations_a_site(12)


@given(arrays(float, (2, 12), elements=st.floats(-30, 30)))
def test_log_cosh(parts):
    expected = np.log(np.cosh(parts[0] + 1j * parts[1])).sum()
    assert np.exp(sum_log_cosh(*parts) - expected) == pytest.approx(1, abs=1e-9)


def test_new_layers_start_as_the_identity():
    (_, shallow, before), (_, fresh, after) = made(6, layers=1), made(6, layers=3)
    spins = SzSpace(36, 0).random(0, 5)
    np.testing.assert_allclose(
        after(grow(shallow, False, fresh, False), spins), before(shallow, spins)
    )


@pytest.mark.parametrize(("L", "window"), [(8, 0), (10, 0), (12, 5), (12, 3)])
def test_a_larger_lattice_keeps_attention_by_offset(L, window):
    small, fresh = made(6)[1], made(L, window=window)[1]
    maps = attention_maps(grow(small, False, fresh, window > 0), window > 0)
    near = slice(maps.shape[-1] // 2 - 1, maps.shape[-1] // 2 + 2)
    np.testing.assert_array_equal(maps[..., near, near], attention_maps(small, False))
    assert np.count_nonzero(maps) == small["layer_0"]["alpha"].size * 2
