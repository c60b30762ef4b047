import numpy as np
import pytest

import hpcnqs
from tests import support


def test_a_deeper_run_at_another_coupling_starts_from_the_same_state(undisturbed, tmp_path):
    changes = {"start.run": undisturbed, "model.J": 0.85, "ansatz.layers": 2}
    grown = support.run(tmp_path, changes | {"stages.0.steps": 0, "stages.1.steps": 0})
    source, spins = hpcnqs.load(undisturbed), support.states()[::99]
    np.testing.assert_allclose(np.exp(grown.log_psi(spins) - source.log_psi(spins)), 1)
    origin = hpcnqs.load(tmp_path).summary["origin"]
    assert (origin["run"], origin["step"]) == (str(undisturbed), 10)
    assert origin["config"]["model"]["J"] == 0.8


def test_a_larger_lattice_inherits_the_network(undisturbed, tmp_path):
    config = {
        "model": {"L": 6, "J": 0.8},
        "start": {"run": undisturbed},
        "sampling": {"samples": 16},
        "stages": [{"steps": 0}],
        "measure": {"samples": 64, "observables": []},
    }
    grown = hpcnqs.run(config, tmp_path, quiet=True)
    np.testing.assert_equal(grown.parameters["head"], hpcnqs.load(undisturbed).parameters["head"])
    assert grown.attention_maps().shape == (1, 2, 3, 3)


@pytest.mark.parametrize(
    ("change", "choices"),
    [
        ({"ansatz.dim": 8}, "ansatz.dim = 8. Valid choice: 4"),
        ({"ansatz.prior": "dimer"}, "marshall"),
    ],
)
def test_an_incompatible_start_is_refused(undisturbed, tmp_path, change, choices):
    with pytest.raises(hpcnqs.InputError, match=choices):
        support.run(tmp_path / "run", change | {"start.run": undisturbed})
    assert not list(tmp_path.iterdir())
