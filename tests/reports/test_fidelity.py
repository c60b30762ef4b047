"""The fidelity, against sums over all states and exact diagonalisation."""

import csv
import shutil

import numpy as np
import pytest
import scipy.sparse.linalg
import xarray
from hypothesis import given
from hypothesis import strategies as st

import hpcnqs
from hpcnqs import fourier
from hpcnqs.reports import figures
from hpcnqs.solver import fidelity
from hpcnqs.store.folder import Folder
from tests import support


def estimate(random, a, b, rounds=8):
    """From independent samples of |ψ|, which need weights."""
    drawn = [random.choice(len(a), (rounds, 256), p=abs(psi) / abs(psi).sum()) for psi in (a, b)]
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratios = [np.log(b[each]) - np.log(a[each]) for each in drawn]
    return fidelity.sampled(log_ratios, [abs(a[drawn[0]]), abs(b[drawn[1]])])


def overlap(a, b):
    return abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)


@given(
    st.integers(0, 999), st.sampled_from([1e-3, 0.1, 1.0]), st.floats(0, 0.7), st.floats(-40, 40)
)
def test_any_two_vectors_overlap_as_estimated(seed, distance, share_of_zeros, log_norm):
    random = np.random.default_rng(seed)
    a, change = random.normal(size=(2, 300, 2)) @ [1, 1j]
    b = (a + distance * change) * np.exp(log_norm + 1j)
    a[random.random(300) < share_of_zeros] = 0
    found, true = estimate(random, a, b), overlap(a, b)
    assert abs(found["mean"] - true) < 4.5 * found["error"]
    assert found["error"] < 0.2 * (1 - true)


def test_states_that_never_meet_are_orthogonal():
    found = estimate(np.random.default_rng(0), np.array([1, 0j]), np.array([0, 1j]))
    assert found["mean"] == 0


def test_the_errors_cover():
    random = np.random.default_rng(0)
    a, change = random.normal(size=(2, 300)) + 0j
    pulls = [
        (found["mean"] - overlap(a, a + 0.1 * change)) / found["error"]
        for found in (estimate(random, a, a + 0.1 * change, 2) for _ in range(100))
    ]
    assert abs(np.mean(pulls)) < 0.35
    assert 0.8 < np.std(pulls) < 1.25


def store(folder, J, noise, characters=None):
    """A stored pairing state, moved a little and said to be of another coupling."""
    record = Folder(support.DATA / "format-3-pairing" / "finished").last_result()
    record.config["model"]["J"] = J
    pairs = record.state.parameters["pairs"]
    pairs += noise * abs(pairs).mean() * np.random.default_rng(0).normal(size=pairs.shape)
    record.state.history["energy"][-1] += noise
    if characters is not None:
        record.state.characters = characters(record.state.characters)
    with (place := Folder(folder)).claimed():
        place.save_result(record)
    return hpcnqs.load(folder)


def summed(*runs):
    return overlap(*(np.exp(run.log_psi(support.states())) for run in runs))


def test_a_sweeps_fidelities_are_stored_drawn_and_noticed_when_stale(tmp_path, monkeypatch):
    def report():
        made = hpcnqs.report(sweep, tmp_path / "report")
        data = tmp_path / "report" / "figures" / "fidelity.csv"
        lines = csv.DictReader(data.read_text().splitlines()) if made["figures"] else ()
        page = (tmp_path / "report" / "index.html").read_text()
        return [float(c["y"]) for c in lines if (c["panel"], c["series"]) == ("1", "L = 4")], page

    sweep, compiled, evaluator = tmp_path / "sweep", [], fidelity._evaluator
    monkeypatch.setattr(fidelity, "_evaluator", lambda psi: compiled.append(psi) or evaluator(psi))
    monkeypatch.setattr(figures, "FIGURES", {"fidelity": figures.FIGURES["fidelity"]})
    a, b = store(sweep / "z", 0.7, 0), store(sweep / "y", 0.8, 0.1)
    store(sweep / "x", 0.9, 0.1)
    first, second = hpcnqs.fidelity(sweep, 1024, exact=True)
    assert (first["runs"], second["at"], len(compiled)) == (["z", "y"], [0.8, 0.9], 1)
    F, error = first["fidelity"].values()
    assert abs(F - summed(a, b)) < 3 * error < (1 - F) / 2
    assert first["susceptibility"]["mean"] == pytest.approx(-2 * np.log(F) / 16 / 0.1**2)
    assert second["fidelity"]["mean"] == pytest.approx(1)
    ground = [
        scipy.sparse.linalg.eigsh(support.hamiltonian(J), 1, which="SA")[1] for J in (0.7, 0.8)
    ]
    assert first["exact"]["mean"] == pytest.approx(overlap(*ground))

    monkeypatch.setattr(fidelity, "fidelity", lambda *_: pytest.fail("computed again"))
    assert hpcnqs.fidelity(sweep, 1024) == [first, second]
    store(sweep / "x", 0.9, 0.2)
    drawn, page = report()
    assert drawn == [F]
    assert "1 of them because a state has changed" in page
    hpcnqs.export(sweep, tmp_path / "all.h5")
    with xarray.open_dataset(tmp_path / "all.h5") as data:
        assert (list(data.fidelity), data.fidelity_at.values.tolist()) == ([F], [[0.7, 0.8]])


def flipped(characters):
    return characters | {"rotation": str(-int(characters["rotation"]))}


def test_other_characters_are_orthogonal_and_one_run_is_refused(tmp_path):
    a, b = store(tmp_path / "a", 0.7, 0), store(tmp_path / "b", 0.8, 0, flipped)
    assert a.fidelity(b) == {"mean": 0, "error": 0}
    with pytest.raises(hpcnqs.InputError, match="no two finished runs"):
        hpcnqs.fidelity(tmp_path, points=["a"])


@pytest.mark.slow
def test_states_with_different_groups_overlap_as_their_sums_do(tmp_path):
    def fewer(characters):
        return {label: name for label, name in characters.items() if "translation" in label}

    a, b = store(tmp_path / "a", 0.7, 0), store(tmp_path / "b", 0.8, 0.3, fewer)
    found = a.fidelity(b, 32768)
    assert abs(found["mean"] - summed(a, b)) < 3 * found["error"] < 0.02


@pytest.mark.slow
def test_other_characters_share_the_programs_and_keep_their_own_states(tmp_path):
    points = [(0.6, 0, None), (0.7, 0.3, None), (0.8, 0, flipped), (0.9, 0.3, flipped)]
    runs = [store(tmp_path / str(point[0]), *point) for point in points]
    for pair, a, b in zip(hpcnqs.fidelity(tmp_path), runs, runs[1:], strict=False):
        F, error = pair["fidelity"].values()
        assert pytest.approx(summed(a, b), abs=3 * error + 1e-5) == F


@pytest.mark.slow
def test_summed_states_are_summed_again(tmp_path):
    sweep = shutil.copytree(support.DATA / "format-1-kinds" / "sweep", tmp_path / "sweep")
    (pair,) = hpcnqs.fidelity(sweep)
    spins = fourier.configurations(9)
    psi = [np.exp(hpcnqs.load(sweep / name).log_psi(spins)) for name in pair["runs"]]
    assert pair["fidelity"] == {"mean": pytest.approx(overlap(*psi)), "error": 0}
