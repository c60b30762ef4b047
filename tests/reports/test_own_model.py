"""A user's model, of which a report knows only the columns."""

import copy
from dataclasses import replace

import pytest

import hpcnqs
from hpcnqs.reports import figures
from hpcnqs.reports.collect import collect
from hpcnqs.reports.rows import row
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from tests import support
from tests.reports import synthetic
from tests.reports.synthetic import find

NAME = "my_models:Ladder"


def energy_per_site(L, rung):
    return -0.4 - 0.2 * rung - 1 / L**2


def store_run(folder, template, L, rung, keys):
    """A stored run, dressed up as one of a 2×L ladder."""
    record = copy.deepcopy(template)
    record.config["model"] = {"name": NAME, "fingerprint": f"{L}e{rung * 10:.0f}", **keys}
    record.config["ansatz"] = {"name": "my_networks:Perceptron", "layers": [32, 16]}
    record.config["sector"] = {"sz": 0, "momentum": [0, 0]}
    record.state.chains = record.state.chains[:, :1].repeat(2 * L, axis=1)
    means = {"energy": 2 * L * energy_per_site(L, rung), "variance": 0.1, "rung_energy": -0.3}
    results = {name: {"mean": mean, "error": 1e-4} for name, mean in means.items()}
    record.outcome = replace(
        record.outcome, results=results, correlations={}, warnings=[], representations={}
    )
    run = Folder.for_writing(folder)
    with run.claimed():
        run.save_result(record)


@pytest.mark.parametrize(
    ("keys", "has_L"),
    [
        (lambda L, rung: {"L": L, "rung": rung, "leg": "A", "twisted": False}, True),
        (lambda L, rung: {"L": L, "J": [1.0, rung]}, True),
        (lambda L, rung: {"rungs": L, "rung": rung}, False),
        (lambda L, rung: {"L": [L, 2], "rung": rung}, False),
    ],
    ids=["L and rung", "J is a list", "no L", "L is a list"],
)
def test_a_folder_and_its_tables_give_the_planted_energies(tmp_path, monkeypatch, keys, has_L):
    template, _ = Folder(support.DATA / "format-1" / "finished").newest()
    sweep, table = tmp_path / "sweep", tmp_path / "table.csv"
    points = [(L, rung) for L in (4, 8) for rung in (0.5, 2.0)]  # 2×8 sites make a square number
    for L, rung in points:
        store_run(sweep / f"{L}-{rung}", template, L, rung, keys(L, rung))
    collect(Campaign(sweep), table)
    entries = hpcnqs.fits(sweep)
    limits = sorted(entry["mean"] for entry in entries if entry["kind"] == "size")
    assert limits == pytest.approx([-0.8, -0.5] if has_L else [])

    # Each figure is built, but not saved, which is the slow part.
    monkeypatch.setattr(figures.Plot, "rendered", lambda plot: {})
    for number, source in enumerate((sweep, sweep / "results.h5", table)):
        for cells, (L, rung) in zip(hpcnqs.table(source), points, strict=True):
            assert (cells["model.name"], cells["rung_energy"]) == (NAME, -0.3)
            found = row(cells, "")
            assert (L if has_L else None) == found.L
            assert found.values["energy_per_site"].mean == pytest.approx(energy_per_site(L, rung))
        assert hpcnqs.fits(source) == entries
        made = hpcnqs.report(source, tmp_path / f"report-{number}")
        assert (made["runs"], made["left_out"]) == (4, [])


@pytest.mark.parametrize("name", [NAME, "ladder"])
def test_sites_do_not_follow_from_L(name):
    lines = [{"model.name": name, "model.L": L, "energy": -1.1 * L} for L in (4, 6)]
    assert (
        "needs the column sites" in find(synthetic.fits(lines), "size", "energy_per_site")["reason"]
    )


def test_equal_indices_of_momentum_are_not_pooled_across_sizes():
    lines = [
        {"model.name": NAME, "model.L": L, "sites": 2 * L, "sector.momentum": "[1, 0]", "gap": 0.5}
        for L in (4, 6, 8)
    ]
    assert all(entry["mean"] is None for entry in synthetic.fits(lines))
    assert synthetic.analysed([lines[0] | {"model.L": None}]).gaps


def test_runs_of_an_edited_model_are_not_averaged_as_seeds():
    base = {"model.name": NAME, "model.L": 4, "energy_per_site": -0.5}
    lines = [base | {"seed": n, "model.fingerprint": mark} for n, mark in enumerate("ab")]
    analysis = synthetic.analysed(lines)
    assert not analysis.states
    assert "different Hamiltonians" in analysis.left_out[0][1]


def test_the_case_of_a_text_key_tells_models_apart(tmp_path):
    lines = [{"model.name": NAME, "model.L": 4, "model.leg": leg, "m2": 0.1} for leg in "Aa-"]
    table = hpcnqs.table(synthetic.write(tmp_path / "table.csv", lines))
    assert [cells["model.leg"] for cells in table] == ["A", "a", "-"]
