"""Run folders that released versions wrote. Add one for each format, and never remake one."""

import shutil

import numpy as np
import pytest

import hpcnqs
from hpcnqs.calculation import compare, planning
from hpcnqs.cluster.status import status
from hpcnqs.config import read
from hpcnqs.config.user_code import UserCode
from hpcnqs.reports.collect import collect
from hpcnqs.runner.session import Session
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.sweeps.where import Where
from tests import support


@pytest.fixture(params=range(1, files.FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(support.DATA / f"format-{request.param}", tmp_path / "stored")


def test_the_parameters_still_mean_the_same_state(stored):
    run = hpcnqs.load(stored / "finished")
    assert (run.state, run.step, len(run.history["energy"])) == ("finished", 10, 10)
    assert set(run.history["samples"]) == {25}
    assert run.correlations["spin_correlation"]["mean"][0, 0] == pytest.approx(0.75)
    np.testing.assert_allclose(
        np.exp(run.log_psi(run.representations["spins"]) - run.representations["log_psi"]), 1
    )


def test_a_checkpoint_resumes_to_the_stored_result(stored):
    assert hpcnqs.load(stored / "stopped").state == "stopped"
    resumed, finished = support.run(stored / "stopped"), hpcnqs.load(stored / "finished")
    np.testing.assert_allclose(resumed.history["energy"], finished.history["energy"], atol=1e-7)


def test_a_result_takes_more_samples(stored):
    before = hpcnqs.load(stored / "finished").bins["energy"].samples
    assert hpcnqs.measure(stored / "finished", quiet=True).bins["energy"].samples > before


def test_a_sweep_keeps_its_runs_and_what_its_jobs_said(stored, monkeypatch):
    monkeypatch.setenv("PATH", "")  # as on a laptop, with no Slurm to ask
    rows = status(Campaign(stored), pytest.fail)
    assert [(row["name"], row["state"], row["reason"]) for row in rows] == [
        ("stopped", "stopped", "cancelled"),
        ("finished", "finished", None),
    ]
    assert collect(Campaign(stored), None)["rows"] == 1


def test_a_run_in_the_further_stages_of_its_target_resumes_to_the_stored_limits(tmp_path):
    stored = shutil.copytree(support.DATA / "format-4-target", tmp_path / "stored")
    resumed = hpcnqs.run(support.DATA / "tiny-target.toml", stored / "stopped", quiet=True)
    finished = hpcnqs.load(stored / "finished")
    for name in ("energy_limit", "m2_limit"):
        assert resumed.results[name] == pytest.approx(finished.results[name], abs=1e-6)


def test_a_changed_run_of_two_levels_opens_whole_and_is_left_alone(tmp_path):
    stored = shutil.copytree(support.DATA / "format-5-levels" / "finished", tmp_path / "run")
    record = Folder(stored).newest()[0]
    assert record.changes[0]["keys"]["sampling.samples"] == [25, 30]
    (level,) = record.further.values()
    assert level.above == [record.state.characters]
    assert level.outcome.results["energy"] == record.outcome.results["energy_1"]
    request = read(support.DATA / "tiny-levels.toml")
    assert planning.is_complete(planning.plan(request, record).config, record, request.code)


def test_further_levels_outlast_a_new_chunk_and_two_changes_in_a_row(tmp_path, monkeypatch):
    folder = shutil.copytree(support.DATA / "format-5-levels" / "finished", tmp_path / "run")
    before = Folder(folder).newest()[0].further["1"].state.history["energy"]
    config, changes = support.DATA / "tiny-levels.toml", {"sampling.chunk": 64}

    def stop(session):
        raise hpcnqs.Stopped("by the test")

    with monkeypatch.context() as patch:
        patch.setattr(Session, "pause", stop)
        for key, value in {"optimizer.momentum": 0.5, "optimizer.clip": 5}.items():
            changes[key] = value
            with pytest.raises(hpcnqs.Stopped):
                hpcnqs.run(config, folder, changes, quiet=True)
    hpcnqs.run(config, folder, changes, quiet=True)
    lowest, further = Folder(folder).newest()[0].levels
    assert further.state.step == lowest.state.step > len(before)
    np.testing.assert_equal(further.state.history["energy"][: len(before)], before)


def test_a_stored_config_has_the_keys_of_a_new_one(stored):
    """Or else `--where` would miss it, and a report would not pool it with new seeds."""
    campaign = Campaign(stored)
    config = Folder(stored / "finished").newest()[0].config
    assert compare.with_later_keys(config)["model"] == compare.current(config, UserCode())["model"]
    assert Where(["delta=1", "levels=1"]).names(campaign) == campaign.names()


def test_a_users_observable_makes_way_for_the_built_in_one_of_its_name(tmp_path):
    """Of a J1-J2 pairing state, stored with its summary.json."""
    folder = shutil.copytree(support.DATA / "format-4-own", tmp_path / "own")
    (row,) = hpcnqs.table(folder / "finished")
    config = Folder(folder / "finished").newest()[0].config
    assert compare.with_later_keys(config) == compare.current(
        config, read(folder / "run.toml").code
    )
    assert (row["ansatz.scan"], row["model.lattice"]) == (False, "square")

    extra = {
        "measure.observables": [{"name": "obs:OrderParameter", "label": "own_order_parameter"}]
    }
    assert hpcnqs.run(folder / "run.toml", folder / "finished", extra, quiet=True).step == 4
    named = {"config": folder / "run.toml", "quiet": True}
    results = hpcnqs.measure(folder / "finished", None, ["structure-factor"], **named).results
    assert results["own_order_parameter"]["mean"] == row["order_parameter"]
    assert results["order_parameter"]["mean"] != row["order_parameter"]
