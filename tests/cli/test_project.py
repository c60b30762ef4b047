"""A whole project through the command line alone."""

import json

import numpy as np
import pytest
import xarray

from tests import support

CONFIG = """
model = { name = "shastry-sutherland", L = 4 }
ansatz = { starts = ["neel"], determinants = 1 }
sampling.samples = 128
stages = [{ steps = 30 }, { steps = 40, symmetry = ["rotation", "reflection"] }]
measure = { samples = 2048, observables = [] }

[sweep.grid]
"model.J" = [0.8]
"sector.sz" = [0, 1]
"""


@pytest.mark.slow
def test_plan_run_watch_add_a_coupling_raise_the_samples_add_an_observable_and_export(tmp_path):
    def hpcnqs(*words):
        return json.loads(support.cli(*words, "--json", cwd=tmp_path).stdout)

    def exported():
        hpcnqs("export", "runs", "gap.h5")
        return xarray.load_dataset(tmp_path / "gap.h5")

    (config := tmp_path / "gap.toml").write_text(CONFIG)
    run = ("run", config, "--out", "runs")
    assert hpcnqs("plan", config, "--card", "a100")["gpu_hours_range"][0] > 0

    with support.started(*run, cwd=tmp_path) as running:
        assert "run 1 of 2" in running.stderr.readline()
        frames = support.cli("status", "runs", "--watch", "--every", 0.5, cwd=tmp_path).stdout
        running.communicate()
    assert running.returncode == 0
    live = [line for line in frames.splitlines() if " running " in line]
    assert any("/128" in line and "stage 2/2" in line and "▁" in line for line in live)
    assert "2 finished" in frames.strip().splitlines()[-1]
    first = {path: path.read_bytes() for path in tmp_path.glob("runs/*/*.h5")}

    config.write_text(CONFIG.replace("[0.8]", "[0.9, 0.8]"))
    left = hpcnqs("plan", config, "--out", "runs")
    assert [each["hours"] > 0 for each in left["runs"]] == [True, True, False, False]
    spent = sum(each["core_hours"] for each in hpcnqs(*run)) - left["spent"]["core_hours"]
    assert 0.3 < spent / left["core_hours"] < 3
    assert all(path.read_bytes() == content for path, content in first.items())
    before = exported()

    hpcnqs(*run, "--set", "sampling.samples=256")
    hpcnqs("measure", "runs", "--observables", "total-spin")
    assert hpcnqs("plan", config, "--out", "runs")["finished"] == 4
    data = exported()

    # No step is repeated, and no energy jumps.
    assert (data.history_samples.values == [128] * 70 + [256] * 40).all()
    energy, variance = data.history_energy.values, data.history_variance.values
    np.testing.assert_equal(energy[:, :70], before.history_energy.values)
    noise = np.sqrt(variance[:, 60:70].mean(axis=1) / 128)
    assert (abs(energy[:, 70:75].T - energy[:, 60:70].mean(axis=1)) < 5 * noise).all()

    triplets = data.where(data.sz == 1, drop=True).swap_dims(run="J")
    assert list(triplets.J) == [0.8, 0.9]
    np.testing.assert_allclose(triplets.total_spin_squared, 2, atol=0.01)
    exact = {each["name"]: each["results"]["energy"]["mean"] for each in hpcnqs("exact", config)}
    for J in (0.8, 0.9):
        found, gap = triplets.sel(J=J), exact[f"J={J}_sz=1"] - exact[f"J={J}_sz=0"]
        assert abs(found.gap_limit - gap) < 4 * found.gap_limit_error < 0.01
    (shown,) = hpcnqs("show", "runs", "--where", "J=0.9", "--where", "sz=1")
    assert shown["changes"][0]["keys"]["sampling.samples"] == [128, 256]
