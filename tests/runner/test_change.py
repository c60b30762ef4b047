"""Runs that go on under changed settings, and what they report and record meanwhile."""

import json
import shutil

import numpy as np
import pytest

import hpcnqs
from hpcnqs.cli import text
from hpcnqs.cluster.status import of_run
from hpcnqs.runner import session
from hpcnqs.store import live, spent
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import HISTORY
from tests import support

FROZEN = {"optimizer.rate": 1e-12, "measure.observables": []}  # so that ψ itself must carry over


def assert_same_state(run, source):
    spins = support.states()[::99]
    ratios = np.exp(run.log_psi(spins) - source.log_psi(spins))
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-6)


def test_a_deeper_network_with_more_samples_goes_on_from_the_trained_state(finished, undisturbed):
    source = hpcnqs.load(undisturbed)
    run = support.run(finished, FROZEN | {"sampling.samples": 40, "ansatz.layers": 2})
    assert_same_state(run, source)
    assert run.summary["parameters"] > source.summary["parameters"]
    assert list(run.history["samples"]) == [25] * 10 + [40] * 6
    np.testing.assert_equal(run.history["energy"][:10], source.history["energy"])
    (change,) = run.summary["changes"]
    assert (change["step"], change["keys"]["ansatz.layers"]) == (10, [1, 2])
    assert "optimizer.rate from 0.02 to 1e-12" in text.run(run.summary)
    assert run.summary["seconds"] > source.summary["seconds"]


@pytest.mark.slow
def test_a_changed_run_resumes_to_the_same_bits(finished, tmp_path):
    changes = {"optimizer.shift": 1e-2, "optimizer.rate": 0.01}
    _, saved = support.with_checkpoints(support.run, finished, changes)
    assert set(hpcnqs.load(finished).history["shift"][10:]) == {1e-2}
    for number in (0, 3):
        (folder := tmp_path / str(number)).mkdir()
        (folder / saved[number][0]).write_bytes(saved[number][1])
        assert len(support.run(folder, changes).summary["changes"]) == 1
        np.testing.assert_equal(support.numbers(folder), support.numbers(finished))


def test_start_run_keeps_the_projection_from_its_first_step(undisturbed, tmp_path):
    run = support.run(tmp_path, FROZEN | {"start.run": undisturbed})
    assert set(run.history["terms"]) == {4}
    assert_same_state(run, hpcnqs.load(undisturbed))


@pytest.mark.slow
@pytest.mark.parametrize("at", [7, 15], ids="checkpoint {}".format)
def test_a_change_in_the_middle_of_a_race_reaches_every_start(tmp_path, at):
    def run(out, changes=()):
        return hpcnqs.run(support.DATA / "tiny-pairing.toml", out, changes, quiet=True)

    name, content = support.with_checkpoints(run, tmp_path / "whole")[1][at]
    (folder := tmp_path / "changed").mkdir()
    (folder / name).write_bytes(content)
    changed = run(folder, {"sampling.samples": 30, "ansatz.determinants": 2})
    assert len(changed.parameters["pairs"]) == 2
    assert changed.history["samples"][-1] == 30


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["stopped", "finished"])
def test_a_change_wakes_a_run_in_the_further_stages_of_its_target(tmp_path, stored):
    folder = shutil.copytree(support.DATA / "format-4-target" / stored, tmp_path / "run")
    changes = {"sampling.samples": 30, "target.max_steps": 40}
    run = hpcnqs.run(support.DATA / "tiny-target.toml", folder, changes, quiet=True)
    assert (run.step, run.history["samples"][0], run.history["samples"][-1]) == (40, 25, 60)


@pytest.mark.slow
def test_further_levels_go_on_from_their_trained_states(tmp_path):
    config = {
        "model": {"name": "heisenberg", "lattice": "chain", "L": 10},
        "sector": {"levels": 2},
        "ansatz": {"starts": ["neel"]},
        "stages": [{"steps": 15, "symmetry": ["reflection"]}],
        "measure": {"samples": 512, "observables": [], "lanczos": False},
    }
    before, after = (
        hpcnqs.run(config, tmp_path, changes, quiet=True) and Folder(tmp_path).newest()[0]
        for changes in ({}, {"sampling.samples": 300})
    )
    ((old,), (new,)) = (each.further.values() for each in (before, after))
    np.testing.assert_equal(new.state.history["energy"][:15], old.state.history["energy"])
    assert list(new.state.history["samples"][15:]) == [300] * 15


def test_show_gives_each_step_before_any_checkpoint_has_it(tmp_path, monkeypatch, undisturbed):
    seen, pause = [], session.Session.pause

    def looking(self):
        pause(self)
        seen.append(of_run(tmp_path, pytest.fail))

    monkeypatch.setattr(session, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(session.Session, "pause", looking)
    history = support.run(tmp_path, {"checkpoint.every_seconds": 1e6}).history
    shown = seen[8]
    assert (shown["state"], shown["step"], shown["saved_step"]) == ("running", 8, 0)
    assert shown["latest"]["energy_per_site"] == history["energy"][7] / 16
    assert shown["latest"]["variance"] == history["variance"][7]
    assert shown["progress"]["seconds_left"] > 0
    assert shown["core_hours"] > seen[1]["core_hours"] > 0
    for words in ("rotation = 1", "stage 2/2", "time left", "effective samples  ", "/25"):
        assert words in text.run(shown)
    assert f"{history['acceptance'][7]:.2f}" in text.status([shown | {"name": "."}])
    assert "measuring" in text.run(seen[-1])
    assert len(json.dumps(shown["latest"])) < 1000


def test_the_time_before_a_kill_still_counts(tmp_path):
    folder = Folder(shutil.copytree(support.DATA / "format-4" / "stopped", tmp_path / "run"))
    folder.report(state="running", spent={"seconds": 7200, "devices": {"gpus": 4, "cores": 32}})
    assert of_run(folder.path, pytest.fail)["gpu_hours"] == 8
    hours = spent.hours(support.run(folder.path).summary)  # it ends on a CPU
    assert (hours["gpu_hours"], hours["hours"] > 2) == (pytest.approx(8), True)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("acceptance", 0.001, "hardly move"),
        ("effective_fraction", 0.01, "1.0% of the samples"),
        ("skipped", 1, "not finite"),
        ("abandoned", 1, "gone back on 10"),
        ("energy", -6.0, "has risen"),
        ("energy", -7.001, None),
    ],
)
def test_signs_of_trouble(undisturbed, column, value, words):
    record = Folder(undisturbed).newest()[0]
    steady = {"energy": -7.0, "energy_error": 0.01, "acceptance": 0.4, "effective_fraction": 0.6}
    record.state.history = {name: np.full(40, steady.get(name, 0.0)) for name in HISTORY}
    record.state.history[column][-10:], record.state.step = value, 40
    assert [words in sign for sign in live.figures(record)["trouble"]] == [True] * bool(words)
