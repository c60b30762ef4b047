"""A user's classes, named by import path: found, checked, watched for edits, and never smuggled."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import hpcnqs
from hpcnqs.cluster.batch import Batch
from hpcnqs.config import read
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.sweeps.tasks import tasks
from tests import support
from tests.extending.pages import edit, ladder, write_examples

BRIEF = {"model.rung": 0.5, "stages": [{"steps": 4}], "measure.samples": 512}
BRIEF |= {"sampling.samples": 32, "precision": "float64", "checkpoint.every_seconds": 1e3}
LONGER = BRIEF | {"stages": [{"steps": 6}], "optimizer.rate.steps": 4}


@pytest.fixture
def config(tmp_path):
    return write_examples(tmp_path / "project")


@pytest.fixture(scope="module")
def _stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    return hpcnqs.run(write_examples(folder / "project"), folder / "run", BRIEF, quiet=True).path


@pytest.fixture
def stored(_stored, tmp_path):
    return shutil.copytree(_stored, tmp_path / "run")


def test_a_field_keeps_the_key_under_which_runs_have_stored_it():
    class Further(hpcnqs.Model):
        J2: float = 0.5
        J3: float = 0.25
        J_b: float = 0.125

        def lattice(self):
            return hpcnqs.Square(extent=4)

        def terms(self):
            return [hpcnqs.exchange(self.lattice().bonds(3), self.J3)]

    assert Further().as_table().keys() >= {"J2", "j3", "j_b"}


def test_exact_gives_the_ladders_ground_state(config):
    found = hpcnqs.exact(config, {"model.rung": 0.5})["results"]
    assert (found["energy"]["mean"], found["rung_energy"]["mean"]) == pytest.approx(ladder(0.5))
    assert found["total_spin_squared"]["mean"] == pytest.approx(0, abs=1e-12)


@pytest.mark.slow
def test_a_model_alone_reaches_its_ground_state(config, tmp_path):
    config.write_text('model = { name = "ladder:Ladder", L = 4, Rung = 2 }')
    run = hpcnqs.run(config, tmp_path / "run", {"measure.samples": 4096}, quiet=True)
    assert (run.config["ansatz"]["name"], run.warnings) == ("complex-rbm", [])
    assert run.results["energy"]["mean"] == pytest.approx(ladder(2)[0], rel=1e-5)
    assert run.characters.keys() >= {"shift-x", "rotation", "reflection", "spin-flip"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {"model.rugn": 1},
            r"model\.rugn: not a key of the ladder:Ladder model; did you mean 'rung",
        ),
        ({"model.L": "six"}, r"model\.L: must be a valid integer"),
        ({"ansatz.width": 0.5}, r"ansatz\.width: must be a valid integer"),
        ({"model.name": "ladders:Ladder"}, "found no module ladders in .*project"),
        ({"model.name": "ladder:Lader"}, "the module ladder has no Lader"),
        ({"model.name": "perceptron:Perceptron"}, r"must be a subclass of hpcnqs\.Model"),
        ({"model.name": "ladder:Model"}, "must define lattice and terms"),
        ({"ansatz.name": "vit"}, "the ViT needs"),
        ({"sector.momentum": [0, 1]}, "0, 1 along x and 0 along y"),
        ({"measure.observables": ["spin"]}, "needs a periodic square lattice"),
        ({"measure.observables": [{"name": "rungs:RungEnergy", "n": 1}]}, r"0\.n: not a key"),
        ({"measure.observables": [{"name": "rungs:RungEnergy", "label": "m2"}]}, "a new name"),
    ],
    ids=str,
)
def test_a_mistake_in_the_config_is_named(config, tmp_path, change, words):
    with pytest.raises(hpcnqs.InputError, match=words):
        hpcnqs.run(config, tmp_path / "run", BRIEF | change)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("L: int", "L int", r"importing ladder failed.*SyntaxError.*line 8"),
        ("from hpcnqs", "import nothing_here\nfrom hpcnqs", r"ladder\.py, line 2.*nothing_here"),
        ('bonds(along="x")', "[(0, 8)]", "site 8, not from 0 to 7"),
        ('bonds(along="x")', "[(3, 3)]", "on a site twice"),
        ('bonds(along="x")', "[0, 1, 2]", "2 site number"),
        ("1.0), exchange", "[1, 2]), exchange", "one for each of 8"),
        ("(self.L, 2)", "(self.L,)", r"a chain has extent=\(L, 1\)"),
        ("    L: int", "    coupling: float = 1\n    L: int", "uses the name coupling"),
        ("self.rung)]", "1), __import__('hpcnqs').pauli('z', [0], 1)]", r"sector\.sz: missing"),
        ("    L: int", "    l: int = 1\n    L: int", "two fields would share the key L"),
    ],
)
@pytest.mark.filterwarnings("ignore:Field name")
def test_a_mistake_in_the_class_is_named(config, tmp_path, old, new, words):
    edit(config.with_name("ladder.py"), old, new)
    with pytest.raises(hpcnqs.InputError, match=words):
        hpcnqs.run(config, tmp_path / "run", BRIEF)


def test_a_module_is_found_on_the_python_path_and_in_a_folder(config, tmp_path, monkeypatch):
    (library := tmp_path / "library" / "magnets").mkdir(parents=True)
    shutil.move(config.with_name("ladder.py"), library)
    monkeypatch.syspath_prepend(library.parent)
    found = hpcnqs.exact(config, {"model.rung": 2, "model.name": "magnets.ladder:Ladder"})
    assert found["results"]["energy"]["mean"] == pytest.approx(ladder(2)[0])


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("ladder.py", '"x"), 1.0', '"x"), 1.00001', "the Hamiltonian is not the same"),
        ("perceptron.py", "nn.gelu", "nn.tanh", "not the module that this run was made with"),
        ("perceptron.py", "Dense(self.width)", "Dense(3)", "not the module"),
    ],
)
def test_an_edit_that_changes_the_physics_is_refused(config, stored, file, old, new, words):
    edit(config.with_name(file), old, new)
    before = support.numbers(stored)
    for changes in (BRIEF, LONGER):
        with pytest.raises(hpcnqs.InputError, match=words):
            hpcnqs.run(config, stored, changes)
    np.testing.assert_equal(support.numbers(stored), before)


def test_another_edit_is_noted_and_the_run_goes_on(config, stored):
    edit(config.with_name("ladder.py"), "Two Heisenberg", "A pair of")
    run = hpcnqs.run(config, stored, LONGER, quiet=True)
    assert run.step == 6
    assert sum("source of ladder:Ladder has changed" in note for note in run.summary["notes"]) == 1


def test_an_edited_observable_is_measured_again(config, stored):
    before = hpcnqs.load(stored).results
    edit(config.with_name("rungs.py"), "1 / len", "-10 / len")
    after = hpcnqs.run(config, stored, BRIEF, quiet=True).results
    old, new = before["rung_energy"], after["rung_energy"]
    assert abs(new["mean"] + 10 * old["mean"]) < 4 * np.hypot(new["error"], 10 * old["error"])


def test_a_sweep_notices_an_edit_also_at_its_finished_points(config, stored, tmp_path):
    shutil.move(stored, tmp_path / "rung=0.5")
    assert [task.finished for task in tasks(read(config, BRIEF), Campaign(tmp_path))] == [True]
    edit(config.with_name("perceptron.py"), "nn.gelu", "nn.tanh")
    assert [task.finished for task in tasks(read(config, BRIEF), Campaign(tmp_path))] == [False]
    edit(config.with_name("ladder.py"), '"x"), 1.0', '"x"), 1.5')
    with pytest.raises(hpcnqs.InputError, match="the Hamiltonian is not the same"):
        tasks(read(config, BRIEF), Campaign(tmp_path))


def test_an_sz_that_the_terms_do_not_keep_is_refused(config):
    edit(config.with_name("ladder.py"), "self.rung)]", "1), pauli('xx', [(0, 1)], 1)]")
    edit(config.with_name("ladder.py"), "Term, exchange", "Term, exchange, pauli")
    with pytest.raises(hpcnqs.InputError, match="write XXZ as"):
        hpcnqs.exact(config, {"model.rung": 1, "sector.sz": 0})


def test_two_spins_form_a_singlet(config):
    found = hpcnqs.exact(config, {"model.rung": 1, "model.L": 1})["results"]
    assert (found["energy"]["mean"], found["total_spin_squared"]["mean"]) == pytest.approx(
        (-0.75, 0)
    )


def test_an_observable_that_is_no_longer_named_keeps_its_own_results(config, stored):
    with config.with_name("rungs.py").open("a") as file:
        file.write("\n    def results(self, model, bins):\n")
        file.write("        return {'bins': {'mean': len(bins.weights), 'error': 0.0}}, {}\n")
    before = hpcnqs.run(config, stored, BRIEF, quiet=True).results
    fewer = BRIEF | {"measure.observables": [], "measure.samples": 2048}
    after = hpcnqs.run(config, stored, fewer, quiet=True).results
    assert after["energy"] != before["energy"]
    assert (after.keys(), after["bins"]) == (before.keys(), before["bins"])


def test_measure_and_load_take_the_classes_from_a_config(config, stored):
    for without in (lambda: hpcnqs.measure(stored), lambda: hpcnqs.load(stored).fourier()):
        with pytest.raises(hpcnqs.InputError, match="--config"):
            without()
    more = [{"name": "rungs:RungEnergy", "label": "again"}]
    run = hpcnqs.measure(stored, 1024, more, config=config, quiet=True)
    loaded = hpcnqs.load(stored, config=config)
    psi = np.asarray(loaded.to_netket(n_samples=16).to_array())
    energy = support.expectation(loaded.hamiltonian().to_sparse(), psi)
    assert abs(run.results["energy"]["mean"] - energy) < 4 * run.results["energy"]["error"]
    assert run.bins["again"].samples == run.bins["rung_energy"].samples >= 1024

    fewer = hpcnqs.run(config, stored, BRIEF | {"measure.observables": []}, quiet=True)
    assert fewer.results == run.results


def test_what_a_stored_file_names_is_never_imported(config, stored, tmp_path):
    """The modules lie wherever Python would look, and would leave a mark."""
    for name in ("ladder", "perceptron", "rungs"):
        for folder in (tmp_path, stored):
            (folder / f"{name}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    (plain := tmp_path / "plain.toml").write_text("model = { L = 4, J = 0.8 }")
    record = (folder := Folder(stored)).newest()[0]
    record.given = []  # so that every name passes for a default
    with folder.claimed():
        folder.save_result(record)
    commands = [
        *(([name, stored], 0) for name in ("show", "status", "collect")),
        (["report", stored, "--out", tmp_path / "report"], 0),
        *(([name, stored], 2) for name in ("measure", "fourier")),
        (["show", stored, "--exact"], 2),
        (["run", plain, "--out", stored], 2),
        (["run", plain, "--out", tmp_path / "new", "--set", f"start.run={stored}"], 2),
    ]
    for arguments, status in commands:
        support.cli(*arguments, status=status, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert not (tmp_path / "imported").exists()
    assert "rung_energy" in hpcnqs.table(stored)[0]


def test_plan_loads_no_jax(config):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hpcnqs", "plan", config, "--json"],
        capture_output=True,
        text=True,
    )
    assert [run["parameters"] for run in json.loads(done.stdout)["runs"]] == [32 * 11] * 2
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"jax", "netket", "mpi4py"}


def test_a_job_gets_the_helpers_and_the_data_that_the_source_names(config, tmp_path):
    project = config.parent
    (project / "strength.txt").write_text("1.0")
    (project / "unrelated.py").write_text("")
    (project / "helper.py").write_text(
        "import pathlib\nLEG = float(pathlib.Path(__file__).with_name('strength.txt').read_text())"
    )
    edit(
        project / "ladder.py", "        bonds =", "        from helper import LEG\n        bonds ="
    )
    edit(project / "ladder.py", '"x"), 1.0', '"x"), LEG')
    request = read(config)
    batch = Batch.create(Campaign(tmp_path / "sweep"), tasks(request, None), request.code)
    copied = {path.name for path in (batch.path / "source").iterdir()}
    assert copied == {"ladder.py", "perceptron.py", "rungs.py", "helper.py", "strength.txt"}

    shutil.rmtree(project)
    task = batch.tasks[0]
    assert tasks(task.request(batch.code(task)), None)[0].config == task.config


def test_an_own_optimisers_state_is_kept_across_a_resume(config, tmp_path):
    changes = BRIEF | {"optimizer.name": "plain:Plain", "measure.observables": []}
    whole = hpcnqs.run(config, tmp_path / "whole", changes, quiet=True)
    hpcnqs.run(config, tmp_path / "parts", changes | {"stages": [{"steps": 2}]}, quiet=True)
    hpcnqs.run(config, tmp_path / "parts", changes, quiet=True)
    np.testing.assert_equal(*(support.numbers(tmp_path / name) for name in ("whole", "parts")))
    assert whole._record.state.optimiser["distance"] > 0
    assert whole.config["optimizer"] == {"name": "plain:Plain", "rate": 0.02, "shift": 0.01}


@pytest.mark.slow
def test_a_netket_model_finds_its_symmetries_and_undoes_its_sign_rule(config):
    config.with_name("theirs.py").write_text(
        "import hpcnqs, ladder\n"
        "class Ladder(hpcnqs.NetKetModel, ladder.Ladder):\n"
        "    def netket_operator(self):\n"
        "        import netket as nk\n"
        "        graph = nk.graph.Grid([self.L, 2], pbc=[True, False])\n"
        "        return nk.operator.Heisenberg(nk.hilbert.Spin(0.5, 2 * self.L), graph, 0.25)\n"
    )
    found = hpcnqs.exact(config, {"model.name": "theirs:Ladder", "model.rung": 1})
    results = [found["results"][name]["mean"] for name in ("energy", "rung_energy")]
    assert results == pytest.approx(ladder(1))
    assert len(found["config"]["stages"][-1]["symmetry"]) == 4

    # With three up spins, the rule changes the characters of the maps that swap sublattices.
    odd = BRIEF | {"model.name": "theirs:Ladder", "sector.sz": 1, "measure.samples": 4096}
    stages = [{"steps": 1}, {"steps": 0, "symmetry": ["translation", "rotation", "reflection"]}]
    sampled, summed = (
        hpcnqs.run(config, config.with_name(str(exact)), odd | changes, quiet=True)
        for exact in (False, True)
        for changes in [{"stages": stages, "sampling.exact": exact, "optimizer.rate": 1e-9}]
    )
    found = sampled.results["rung_energy"]
    assert "shift-x" in sampled.characters
    assert abs(found["mean"] - summed.results["rung_energy"]["mean"]) < 4 * found["error"] < 0.05
