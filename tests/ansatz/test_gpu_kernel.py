"""The ViT's Pallas kernel against the Flax network. Without a GPU, JAX interprets it."""

import jax
import numpy as np
import pytest

from hpcnqs.ansatz.vit import backend, gpu_kernel
from hpcnqs.ansatz.vit.network import Transformer
from hpcnqs.parallel import device
from hpcnqs.vmc.network import FlaxBackend, Network

SHAPES = [
    {"L": 6, "layers": 3, "dim": 20, "heads": 2, "momentum": (1, 2)},
    pytest.param({"L": 10, "layers": 2, "dim": 72, "heads": 12}, marks=pytest.mark.slow),
    pytest.param({"L": 8, "layers": 2, "dim": 5, "heads": 1, "window": 3}, marks=pytest.mark.slow),
]


def variables_of(module):
    return jax.eval_shape(module.init, jax.random.key(0), np.ones((1, module.L**2)))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_amplitudes_are_as_exact_as_those_of_float32(shape):
    random, sites = np.random.default_rng(0), shape["L"] ** 2
    fast, plain = (
        Network(kind(module, variables_of(module), module.dtype), np.zeros(sites, bool), 100)
        for kind, module in [
            (backend.GpuBackend, Transformer(**shape)),
            (FlaxBackend, Transformer(**shape, dtype=np.float64)),
        ]
    )
    theta = random.normal(0, 0.2, fast.size)
    spins = random.choice(np.int8([-1, 1]), (150, sites))
    spins[0] = 1  # periodic, so a zero at K ≠ 0
    found, wanted = (np.asarray(n.evaluate(n.prepare(theta), spins)) for n in (fast, plain))
    alive = np.isfinite(wanted)
    np.testing.assert_array_equal(found.real == -np.inf, ~alive)
    errors = abs(np.exp(found[alive] - wanted[alive]) - 1)
    assert np.median(errors) < 5e-6  # one product of float16 would give 1e-3
    assert errors.max() < 2e-4


def test_a_wrong_kernel_is_not_used(monkeypatch):
    monkeypatch.setattr(device, "on_cpu", lambda: False)
    monkeypatch.setattr(gpu_kernel, "_finished", lambda total, *_: total)
    module = Transformer(4, 1, 7, 1)
    found = backend.fastest(module, variables_of(module), np.float32)
    assert type(found) is FlaxBackend
    assert "its amplitudes differ" in found.note


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="needs a GPU")
def test_on_a_gpu_the_kernel_is_used():
    module = Transformer(4, 1, 8, 1)
    found = backend.fastest(module, variables_of(module), np.float32)
    assert isinstance(found, backend.GpuBackend), found.note
