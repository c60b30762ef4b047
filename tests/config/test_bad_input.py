"""Each mistake is named with its key, before anything is written."""

import subprocess
import sys

import pytest

import hpcnqs
from tests import support

FOURS = ["model.L=8", "ansatz.patch=4"]
MISTAKES = [
    (["optimizer.shfit=1e-4"], ["optimizer.shfit", "did you mean 'shift'"]),
    (["model.name=shastry"], ["model.name", "did you mean 'shastry-sutherland'"]),
    (["optimiser.shift=1e-4"], ["optimiser", "did you mean 'optimizer'"]),
    (["model.seed=1"], ["model.seed", "top of the file"]),
    (["ansatz.samples=1"], ["ansatz.samples", "under [sampling]"]),
    (["model.L=5"], ["model.L", "even"]),
    (["model.L=66"], ["model.L", "64"]),
    (["model.L=six"], ["model.L", "integer"]),
    (["model.J=nan"], ["model.J", "finite"]),
    (["model.J2=0.5"], ["model.J2", "not a key of the shastry-sutherland model"]),
    (["model.name=j1-j2"], ["model.J2", "missing"]),
    (["ansatz.heads=3"], ["ansatz.heads", "Valid choices: 1, 2, 4"]),
    (["sector.sz=9"], ["sector.sz", "from -7 to 7"]),
    (["sector.sz=0.5"], ["sector.sz", "integer"]),
    (["stages.1.shift=0"], ["stages.1.shift", "greater than 0"]),
    (["optimizer.shift=-1e-4"], ["optimizer.shift", "greater than 0"]),
    (["optimizer.rate=-0.1"], ["optimizer.rate", "greater than 0"]),
    (["optimizer.rate={schedule='cosin'}"], ["optimizer.rate.schedule", "'cosine'"]),
    (["stages.0.symmetry=['rotatoin']"], ["stages.0.symmetry", "did you mean 'rotation'"]),
    (["stages.5.steps=1"], ["stages.5.steps", "from 0 to 1"]),
    (["measure.observables=['spins']"], ["measure.observables", "did you mean 'spin'"]),
    (["sector.momentum=[0,2]"], ["sector.momentum", "0, 1"]),
    (["sector.characters.rotation=2"], ["sector.characters.rotation", "1, i, -1, -i"]),
    (["model.L=6", "sector.momentum=[0,1]"], ["sector.characters.rotation", "reflection"]),
    (["sector.characters.reflection=1"], ["sector.characters.reflection", "no stage"]),
    (["sector.sz=1", "stages.0.symmetry=['spin-flip']"], ["stages.0.symmetry", "sz = 0"]),
    (["model.L=8", "ansatz.window=2"], ["ansatz.window", "0, 1, 3"]),
    (["model.L=6", "ansatz.patch=4"], ["ansatz.patch", "Valid choices: 2, 6"]),
    (FOURS, ["stages.1.symmetry", "add 'translation'"]),
    (["model.L=6", "sampling.exact=true"], ["sampling.exact", "1,048,576"]),
    (["start.run=nowhere"], ["start.run", "holds no run"]),
    (["sampling.samples=1e6"], ["GB of memory", "lower sampling.samples"]),
    (["ansatz.dim=20000", "sampling.samples=1000"], ["GB of memory", "ansatz.dim"]),
    (["model.J"], ["KEY=VALUE"]),
]


@pytest.mark.parametrize(("overrides", "words"), MISTAKES, ids=[m[0][-1] for m in MISTAKES])
def test_the_message_names_key_and_cause(tmp_path, overrides, words):
    with pytest.raises(hpcnqs.InputError) as caught:
        support.run(tmp_path / "run", overrides)
    for word in words:
        assert word in str(caught.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[model]\nL = 4\nJ = 0,8\n", "line 3: J = 0,8"),
        (b"[model]\nL = 5\nJ = 0.8\n", "model.L: must be even"),
        (b"[model]\nL = 4\nJ = 1\n[sampling]\nsamples = 1e6\n", "GB of memory"),
        ("[model]\nL = 4\nJ = 0.8\n".encode("utf-16"), "save it as UTF-8"),
        (b"", "needs a [model] table"),
    ],
)
def test_the_command_exits_2_without_a_traceback(tmp_path, content, words):
    (config := tmp_path / "config.toml").write_bytes(content)
    done = support.cli("run", config, "--out", tmp_path / "run", status=2)
    assert words in done.stderr
    assert "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == [config]


def test_a_mistake_is_found_before_anything_slow_is_imported(tmp_path):
    arguments = ["run", support.TINY, "--out", tmp_path, "--set", "model.L=5"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hpcnqs", *arguments],
        capture_output=True,
        text=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"jax", "netket", "mpi4py"}


ISING, TORIC = {"name": "ising", "L": 4}, {"name": "toric-code", "L": 4}


@pytest.mark.parametrize(
    ("model", "overrides", "words"),
    [
        (ISING, ["ansatz.order=17"], "ansatz.order: 17 is past the limit.*16"),
        (ISING, ["model.L=6", "sampling.exact=true"], "limit for summing them is 1,048,576"),
        (ISING, ["model.L=2"], "model.L: must be at least 3"),
        (ISING, ["model.J=0"], "model.J: must be above 0.*without a field"),
        (ISING, ["model.basis=y"], "model.basis: unknown name"),
        (ISING, ["ansatz.layers=2"], "ansatz.layers: not a key of the correlator"),
        (ISING, ["ansatz.dim=4", "ansatz.parameters=2e4"], "makes it 21"),
        (ISING, ["ansatz.patch=3"], "Valid choices: 1, 2, 4"),
        (ISING, ["ansatz.prior=marshall"], "model.rotate"),
        (ISING, ["sector.sz=1"], "sector.sz: .*does not fix it"),
        (ISING, ["sector.winding=[0,0]"], "only a model under a Gauss law"),
        (ISING, ["stages=[{steps=1, symmetry=['spin-flip']}]"], "not projected on spin-flip"),
        (ISING, ["measure.observables=['spin']"], "only its energy"),
        (ISING, ["ansatz.name=vit", "model.boundary=open"], "the ViT needs"),
        (TORIC, ["ansatz.name=vit"], "the ViT needs"),
        (TORIC, ["model.boundary=open"], "model.boundary: not a key of the toric-code model"),
        ({"L": 4, "J": 0.8}, ["model.h=1"], "model.h: not a key of the shastry-sutherland model"),
        ({"L": 4, "J": 0.8}, ["ansatz.order=2"], "not a key of the vit"),
    ],
)
def test_mistakes_with_the_correlator_papers_models(tmp_path, model, overrides, words):
    with pytest.raises(hpcnqs.InputError, match=words):
        hpcnqs.run({"model": model}, tmp_path / "run", overrides)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (ISING, {"order": 17}, "past the limit.*16"),
        (ISING, {"order": -1}, "past the limit"),
        (ISING, {"order": 0, "parity": "odd"}, "no correlator"),
        (ISING, {"parity": "evn"}, "did you mean 'even'"),
        (ISING, {"tree": "comb"}, "only a model under a Gauss law"),
        (TORIC | {"L": 5}, {"order": 2}, "limit for summing them is 1,048,576"),
        ({"L": 4, "J": 0.8}, {"parity": "even"}, "only for models that do not conserve Sz"),
    ],
)
def test_a_floor_past_a_limit_is_refused(model, options, words):
    with pytest.raises(hpcnqs.InputError, match=words):
        hpcnqs.exact({"model": model}, **options)
