"""Every spin model that NetKet ships, with the defaults. Run with `-m slow`."""

import importlib

import pytest

import hpcnqs
from hpcnqs.spins.operators import netket

nk = netket()
experimental = importlib.import_module("netket.experimental.models")
SPINS, SQUARE = nk.hilbert.Spin(0.5, 16), nk.graph.Square(4)
EXACT = -11.228483
CONFIG = {
    "model": {"name": "heisenberg", "L": 4},
    "ansatz": {"prior": "marshall"},
    "measure": {"observables": []},
}
LINEAR, CONVOLVED = {"layers": 2, "features": 4}, {"layers": 2, "features": 4, "kernel_size": 3}
MODELS = {
    "RBM": {"alpha": 1},
    "RBMModPhase": {"alpha": 1},
    "RBMMultiVal": {"alpha": 1, "n_classes": 2},
    "RBMSymm": {"alpha": 2, "symmetries": SQUARE.translation_group()},
    "Jastrow": {},
    "MLP": {"hidden_dims": (16,)},
    "GCNN": {
        "symmetries": SQUARE.translation_group(),
        "layers": 2,
        "features": 2,
        "mode": "irreps",
    },
    "ARNNDense": {"hilbert": SPINS, **LINEAR},
    "ARNNConv1D": {"hilbert": SPINS, **CONVOLVED},
    "ARNNConv2D": {"hilbert": SPINS, **CONVOLVED, "kernel_size": (2, 3)},
    "FastARNNDense": {"hilbert": SPINS, **LINEAR},
    "FastARNNConv1D": {"hilbert": SPINS, **CONVOLVED},
    "FastARNNConv2D": {"hilbert": SPINS, **CONVOLVED, "kernel_size": (2, 3)},
    "LSTMNet": {"hilbert": SPINS, **LINEAR, "graph": SQUARE},
    "FastLSTMNet": {"hilbert": SPINS, **LINEAR, "graph": SQUARE},
    "GRUNet1D": {"hilbert": SPINS, **LINEAR},
    "FastGRUNet1D": {"hilbert": SPINS, **LINEAR},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_stock_model_comes_within_two_percent(tmp_path, name):
    module = (getattr(nk.models, name, None) or getattr(experimental, name))(**MODELS[name])
    energy = hpcnqs.run(CONFIG, tmp_path, module=module, quiet=True).results["energy"]
    assert EXACT - 4 * energy["error"] - 1e-5 < energy["mean"] < 0.98 * EXACT
