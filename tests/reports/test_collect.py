"""Sweeps run without Slurm, and their tables."""

import csv
import json
import shutil
import threading

import h5py
import numpy as np
import pytest

import hpcnqs
from hpcnqs.cluster.status import status
from hpcnqs.config import read
from hpcnqs.reports.collect import collect
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps.tasks import tasks
from tests import support

SEEDS = "sweep.grid.seed=[0, 1]"


def run(out, *changes, status=0):
    arguments = ("run", support.TINY, "--out", out, "--json", *support.settings(*changes))
    return support.cli(*arguments, status=status)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    run(folder := tmp_path_factory.mktemp("sweep"), SEEDS)
    return folder


@pytest.fixture
def copy(original, tmp_path):
    return Campaign(shutil.copytree(original, tmp_path / "copy", copy_function=shutil.copyfile))


def test_the_table_holds_each_runs_config_and_results(copy, tmp_path):
    shutil.copytree(copy.path / "seed=1", copy.path / "=1+1, ü")
    assert collect(copy, tmp_path / "table.csv")["rows"] == 3
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert [row["path"] for row in rows] == ["seed=0", "seed=1", "'=1+1, ü"]
    with h5py.File(copy.path / "results.h5") as file:
        assert file["table/path"].asstr()[2] == "=1+1, ü"
        assert list(file["table/model.J"]) == [0.8] * 3
        for seed in (0, 1):
            m2 = hpcnqs.load(copy.path / f"seed={seed}").results["m2"]
            assert file["table/m2"][seed] == float(rows[seed]["m2"]) == m2["mean"]
            assert file["table/m2_error"][seed] == float(rows[seed]["m2_error"]) == m2["error"]


def test_a_further_axis_keeps_finished_runs_and_a_failure_stops_no_other(copy):
    before = {path: path.read_bytes() for path in copy.path.glob("*/*.h5")}
    done = run(
        copy.path, "sweep.grid.seed=[1, 2]", "sweep.grid.sampling.samples=[1e6, 25]", status=1
    )
    assert {each["name"]: each["state"] for each in json.loads(done.stdout)} == {
        "seed=0": "finished",
        "seed=1": "finished",
        "seed=1_samples=1000000.0": "failed",
        "seed=2_samples=1000000.0": "failed",
        "seed=2_samples=25": "finished",
    }
    assert "2 run(s) failed" in done.stderr
    assert all(path.read_bytes() == content for path, content in before.items())
    assert ["GB of memory" in why for why in collect(copy, None)["missing"].values()] == [True] * 2


def test_a_run_of_which_more_was_asked_is_not_finished(copy):
    longer = tasks(read(support.TINY, [SEEDS, "stages.1.steps=9"]), copy)[0]
    copy.add({longer.name: longer.entry()})
    assert [run["state"] for run in status(copy, pytest.fail)] == ["stopped", "finished"]
    assert list(collect(copy, None)["missing"]) == ["seed=0"]


def test_a_changed_sweep_is_refused_before_any_run(copy):
    done = run(copy.path, "sweep.grid.seed=[5, 0]", "model.J=0.7", status=2)
    assert "point seed=0" in done.stderr
    assert "model.J: 0.8 in the run, 0.7 in the config" in done.stderr
    assert copy.names() == ["seed=0", "seed=1"]


def test_damage_is_listed_and_a_damaged_digest_is_not_believed(copy):
    energy = hpcnqs.load(copy.path / "seed=0").results["energy"]["mean"]
    digest = copy.path / "seed=0" / "summary.json"
    digest.write_text(digest.read_text().replace(repr(energy), "-1.0"))
    for path in (copy.path / "seed=1").glob("*.h5"):
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert "damaged" in collect(copy, None)["missing"]["seed=1"]
    assert list(files.read(copy.path / "results.h5")["table"]["energy"]) == [energy]


def test_status_and_collect_parse_no_hdf5_file_even_of_a_copy(copy, monkeypatch):
    shown = json.loads(support.cli("show", copy.path / "seed=1", "--json").stdout)
    monkeypatch.setattr(files, "read", lambda path: pytest.fail(f"opened {path}"))
    assert status(copy, pytest.fail)[1] == shown | {
        "name": "seed=1",
        "path": str(copy.path / "seed=1"),
    }
    assert collect(copy, None)["rows"] == 2


def test_collect_is_safe_while_a_run_writes(copy):
    seen, done = [], threading.Event()

    def collecting():
        while not done.wait(0.01):
            seen.append(collect(copy, None)["missing"].get("seed=0"))

    (thread := threading.Thread(target=collecting)).start()
    try:
        extended = support.run(copy.path / "seed=0", {"stages.1.steps": 9})
    finally:
        done.set()
        thread.join()
    assert "running" in seen
    assert set(seen) <= {None, "running"}
    collect(copy, None)
    table = files.read(copy.path / "results.h5")["table"]
    np.testing.assert_equal(table["energy"][0], extended.results["energy"]["mean"])
    # The sweep goes on with one of its runs extended.
    assert [task.finished for task in tasks(read(support.TINY, [SEEDS]), copy)] == [True, True]
