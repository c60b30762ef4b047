"""The table's gaps, and the export as xarray reads it."""

import json
import math
import shutil

import numpy as np
import pytest
import scipy.sparse.linalg
import xarray

import hpcnqs
from hpcnqs.reports.collect import collect
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from tests import support
from tests.reports import stored

COUPLINGS = (0.9, 0.7, 0.8)  # as a user may have added them


def exact_levels(J):
    known = support.REFERENCE[str(J)]
    return 16 * known["results"]["energy_per_site"], known["triplets"]["0,0"]


def exact_gap(J):
    ground, triplet = exact_levels(J)
    return triplet - ground


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for n, J in enumerate(COUPLINGS):
        for sz, energy in enumerate(exact_levels(J)):
            spin = {"mean": np.full((4, 4), J), "error": np.full((4, 4), 1e-3)}
            maps = {"spin_correlation": spin, "spin_correlation_limit": {"mean": None}}
            model, results = {"L": 4, "J": J}, stored.energies(energy)
            stored.run(folder / f"{n}-{sz}", model, results, {"sz": sz}, maps)
    moments = {"mean": np.arange(36.0), "error": np.ones(36), "positions": np.ones((36, 2))}
    maps = {"spin_correlation": {"mean": np.eye(6), "error": np.eye(6)}, "moments": moments}
    stored.run(folder / "6×6", {"L": 6, "J": 0.8}, stored.energies(-16.26), {}, maps, sites=36)
    shutil.copytree(support.DATA / "format-1" / "stopped", folder / "half")
    return folder


def test_every_table_has_the_gaps_and_gives_the_same_fits(sweep, tmp_path):
    collect(Campaign(sweep), tmp_path / "table.csv")
    hpcnqs.export(sweep, tmp_path / "all.h5")
    for source in (sweep, sweep / "results.h5", tmp_path / "table.csv", tmp_path / "all.h5"):
        triplets = [row for row in hpcnqs.table(source) if row["sector.sz"]]
        assert [row["model.J"] for row in triplets] == sorted(COUPLINGS)
        for row in triplets:
            assert row["ground_run"] == row["path"][:-1] + "0"
            assert [row["gap"], row["gap_limit"]] == pytest.approx([exact_gap(row["model.J"])] * 2)
            assert row["gap_error"] == pytest.approx(math.hypot(3e-4, 3e-4))
            assert row["gap_limit_error"] == pytest.approx(math.hypot(4e-4, 4e-4))
        assert hpcnqs.fits(source) == hpcnqs.fits(sweep)


def gaps_of(folder, **runs):
    for name, (sector, levels, *warnings) in runs.items():
        results = stored.energies(*levels)
        stored.run(folder / name, {"L": 4, "J": 0.8}, results, sector, warnings=warnings)
    return {
        (row["path"], column): value
        for row in hpcnqs.table(folder)
        for column, value in row.items()
        if column.startswith("gap") and column.endswith("_limit")
    }


def test_a_trusted_row_has_no_gap_from_an_untrusted_ground_state(tmp_path):
    triplet = {"sz": 1}, [-6.5]
    found = gaps_of(tmp_path, ground=({}, [-7], "stuck"), good=triplet, bad=(*triplet, "stuck"))
    assert found == {("bad", "gap_limit"): 0.5}


def test_further_levels_and_other_characters_have_gaps_from_the_lowest_state(tmp_path):
    found = gaps_of(
        tmp_path,
        at_zero=({"levels": 2}, [-6.75, -6]),
        anywhere=({"momentum": "any", "spin": 0, "levels": 3}, [-7, -6.75, -6.5]),
        triplet=({"sz": 1, "spin": 1, "levels": 2}, [-6.5, -5]),
        odd=({"characters": {"rotation": "-1"}}, [-6.25]),
    )
    assert found == {
        ("at_zero", "gap_1_limit"): 1,
        ("anywhere", "gap_1_limit"): 0.25,
        ("anywhere", "gap_2_limit"): 0.5,
        ("triplet", "gap_limit"): 0.5,
        ("triplet", "gap_1_limit"): 2,
        ("odd", "gap_limit"): 0.75,
    }


def test_xarray_reads_the_gap_against_j_and_all_the_rest(sweep, tmp_path):
    found = hpcnqs.export(sweep, tmp_path / "all.h5")
    assert (found["rows"], found["missing"]) == (7, {"half": "stopped"})
    with xarray.open_dataset(tmp_path / "all.h5") as data:
        gap = data.gap_limit.dropna("run").swap_dims(run="J")
        assert list(gap.J) == sorted(COUPLINGS)
        assert gap.sel(J=0.8) == pytest.approx(exact_gap(0.8))
        assert data.trusted.dtype == bool
        assert set(data.dims) == {"run", "step", "rx", "ry", "site", "xy"}
        small, large = data.sel(run="0-1"), data.sel(run="6×6")
        assert small.spin_correlation.dropna("rx", how="all").dropna("ry").shape == (4, 4)
        np.testing.assert_equal(large.spin_correlation_error.values, np.eye(6))
        assert (large.moments.sel(site=7), large.positions.dims) == (7, ("site", "xy"))
        run = hpcnqs.load(sweep / "0-1")
        for name, values in run.history.items():
            np.testing.assert_equal(small[f"history_{name}"].values, values)
        assert json.loads(small.config.item()) == run.config
        assert json.loads(small.versions.item()) == run.summary["versions"]
        assert json.loads(data.attrs["missing"]) == {"half": "stopped"}


def test_histories_of_every_format_and_level_are_whole(tmp_path):
    for old in support.DATA.glob("format-*/finished"):
        shutil.copytree(old, tmp_path / "sweep" / old.parent.name)
    record = stored.run(tmp_path / "sweep" / "levels", {"L": 4, "J": 0.8}, stored.energies(-7, -6))
    record.further["1"] = Folder(support.DATA / "format-4-target" / "finished").last_result()
    with (folder := Folder(tmp_path / "sweep" / "levels")).claimed():
        folder.save_result(record)
    hpcnqs.export(tmp_path / "sweep", tmp_path / "all.h5")
    with xarray.open_dataset(tmp_path / "all.h5") as data:
        assert data.sizes["run"] >= 7
        for name in data.run.values:
            energies = hpcnqs.load(tmp_path / "sweep" / name).history["energy"]
            np.testing.assert_equal(data.history_energy.sel(run=name).dropna("step").data, energies)
        further = data.history_energy_1.sel(run="levels").dropna("step").values
        np.testing.assert_equal(further, record.further["1"].state.history["energy"])


def test_a_picked_run_keeps_its_gap(sweep, tmp_path):
    hpcnqs.export(sweep, tmp_path / "one.h5", ["2-1"])
    (row,) = hpcnqs.table(tmp_path / "one.h5")
    assert row["gap"] == pytest.approx(exact_gap(0.8))
    for points, words in ((["2-2"], "no point '2-2'"), (["half"], "no run to export")):
        with pytest.raises(hpcnqs.InputError, match=words):
            hpcnqs.export(sweep, tmp_path / "one.h5", points)


def test_an_export_replaces_only_an_export(sweep):
    before = (result := sweep / "0-0" / "result.h5").read_bytes()
    with pytest.raises(hpcnqs.InputError, match="is not an export"):
        hpcnqs.export(sweep, result)
    assert result.read_bytes() == before


@pytest.mark.slow
def test_the_gap_of_two_default_runs_is_that_of_exact_diagonalisation(tmp_path):
    for sz in (0, 1):
        config = {"model": {"L": 4, "J": 0.8}, "sector": {"sz": sz}, "measure": {"observables": []}}
        hpcnqs.run(config, tmp_path / str(sz), quiet=True)
    ground, triplet = (
        scipy.sparse.linalg.eigsh(support.hamiltonian(0.8, sz), 1, which="SA")[0][0]
        for sz in (0, 1)
    )
    _, row = hpcnqs.table(tmp_path)
    for column in ("gap", "gap_limit"):
        assert abs(row[column] - (triplet - ground)) < 3 * row[f"{column}_error"] < 1e-4
