"""A stopped and a finished run of every network and optimiser of format 1, and a sweep."""

import shutil

import numpy as np
import pytest

import hpcnqs
from hpcnqs.cli.sweeps import run_all
from hpcnqs.cluster.target import Target
from hpcnqs.config import read
from hpcnqs.optimisers import spring
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Watcher
from hpcnqs.solver import run as solver
from tests import support
from tests.store.make_fixtures import KINDS, objects

STORED = support.DATA / "format-1-kinds"
ALIKE = ("single-layer-sampled", "correlator-summed")  # to others in their network and optimiser


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=pytest.mark.slow) if kind in ALIKE else kind for kind in KINDS],
)
def test_a_run_opens_resumes_extends_and_reports(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(spring, "_NONLINEAR", np.inf)  # the stored steps were never shortened
    folder, own = shutil.copytree(STORED / kind, tmp_path / kind), objects(kind)
    stopped, finished = (hpcnqs.load(folder / name) for name in ("stopped", "finished"))
    assert (stopped.state, stopped.step, finished.state) == ("stopped", 3, "finished")
    assert {row["energy"] for row in hpcnqs.table(folder)} == {finished.results["energy"]["mean"]}
    assert hpcnqs.run(KINDS[kind], finished.path, quiet=True, **own).results == finished.results

    resumed = hpcnqs.run(KINDS[kind], stopped.path, quiet=True, **own)
    # A passed Hamiltonian now gives the sampler its moves, so its chains take another path.
    steps = 3 if own else 6
    energies = (run.history["energy"][:steps] for run in (resumed, finished))
    np.testing.assert_allclose(*energies, atol=1e-7)
    found, stored = resumed.results["energy"], finished.results["energy"]
    if resumed.history["abandoned"].any():  # the stored run ended on a fall
        assert found["mean"] < stored["mean"]
    else:
        assert found["mean"] == pytest.approx(stored["mean"], abs=0.1 if own else 1e-7)

    longer = hpcnqs.run(KINDS[kind], finished.path, {"stages.-1.steps": 8}, quiet=True, **own)
    assert longer.step > finished.step
    np.testing.assert_array_equal(longer.history["energy"][:6], finished.history["energy"])


def test_a_sweep_keeps_its_points_takes_another_and_reports(tmp_path, monkeypatch):
    monkeypatch.setattr(solver, "forget_compiled", lambda: None)
    sweep = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    before = hpcnqs.table(sweep)
    request = read(STORED / "sweep.toml", {"sweep.grid": {"model.h": [1.0, 2.0, 3.0]}})
    assert run_all(Target(request, sweep), Watcher(), Stop()) == ({}, {})
    assert hpcnqs.table(sweep)[:2] == before
    assert hpcnqs.load(sweep / "h=3.0").summary["origin"]["step"] == 4

    longer = read(STORED / "sweep.toml", ["stages.0.steps=5"])
    assert run_all(Target(longer, sweep), Watcher(), Stop()) == ({}, {})
    assert [row["steps"] for row in hpcnqs.table(sweep)] == [5, 5, 4]
    assert "training-curves" in hpcnqs.report(sweep, tmp_path / "report")["figures"]
