"""The commands that take a run, given a sweep."""

import json

import pytest

import hpcnqs
from hpcnqs.calculation.measuring import More
from hpcnqs.cli import watch
from hpcnqs.cluster.status import Follower, status
from hpcnqs.cluster.target import Measuring
from hpcnqs.config import read
from hpcnqs.config.user_code import UserCode
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.digest import as_json
from hpcnqs.store.folder import Folder
from hpcnqs.sweeps.tasks import tasks
from hpcnqs.sweeps.where import Where
from tests import support


@pytest.fixture
def sweep(tmp_path):
    """Two runs have finished, one has stopped, and one has not begun."""
    campaign = Campaign(tmp_path)
    wanted = tasks(read(support.TINY, ["sweep.grid.seed=[10, 2, 3, 4]", "sweep.cases=[{}]"]), None)
    campaign.add({task.name: task.entry() for task in wanted})
    for task, state in zip(wanted, ("finished", "finished", "stopped"), strict=False):
        record = Folder(support.DATA / "format-4" / state).newest()[0]
        record.config, record.given = task.config, task.given
        with (folder := campaign.folder(task.name)).claimed():
            (folder.save_result if record.outcome else folder.save)(record)
    return campaign


def test_show_and_status_give_the_picked_points_whole(sweep):
    every = json.loads(as_json(status(sweep, pytest.fail)))
    assert every[0]["correlations"]["spin_correlation"]["mean"][0][0] == pytest.approx(0.75)
    picked = support.cli("status", sweep.path, "--json", "--where", "seed=10,4").stdout
    assert json.loads(picked) == [every[0], every[3]]
    shown = support.cli("show", sweep.path, "--where", "seed=3").stdout
    assert shown.startswith("== seed=3 ==\nstate ") and "latest E/N" in shown
    listed = support.cli("status", sweep.path).stdout.splitlines()
    assert [line.split()[0] for line in listed[1:5]] == [f"seed={n}" for n in (2, 3, 4, 10)]


def test_measuring_a_sweep_again_completes_it_and_does_not_double_it_twice(sweep):
    def asked(more, *conditions):
        work = Measuring(sweep.path, Where(conditions), more, UserCode())
        work.register(found := work.tasks())
        return {t.name: (t.config["measure"]["samples"], t.finished) for t in found}

    assert asked(More(), "seed=2") == {"seed=2": (1024, False)}
    assert asked(More()) == {"seed=10": (512, True), "seed=2": (1024, False)}
    assert asked(More(observables=["plaquette"])) == {
        "seed=10": (512, False),
        "seed=2": (1024, False),
    }


def test_a_watcher_reads_only_what_moves_and_ends_with_the_sweep(sweep, monkeypatch, capsys):
    follower, summary, read_anew = Follower(sweep, pytest.fail), Campaign.summary, []
    follower.look()
    monkeypatch.setattr(Campaign, "summary", lambda *a: read_anew.append(a[1]) or summary(*a))
    rows = follower.look()
    assert read_anew == ["seed=3", "seed=4"]
    looks = iter([[rows[2] | {"state": "running"}], [rows[0]], None])
    watch.watch(lambda: next(looks), 0, in_json=False)
    assert capsys.readouterr().out.count("█") >= 2
    assert next(looks) is None


def test_exact_gives_each_point_of_a_sweep_without_an_L(tmp_path):
    (config := tmp_path / "field.toml").write_text(
        'model = { name = "bonds", sites = 3, bonds = [[0, 1, 1.0], [1, 2, 1.0], [0, 2, 1.0]] }\n'
        "measure.observables = []\n"
        'sweep.grid = { "sector.sz" = [0.5, -0.5], "model.delta" = [0.5, 1.0] }'
    )
    shown = support.cli("exact", config, "--where", "delta=1").stdout.splitlines()
    assert [line.split() for line in shown[1:]] == [
        [f"delta=1.0_sz={sz}", "-0.2500000000", "-0.7500000000"] for sz in (0.5, -0.5)
    ]


def test_a_table_an_export_and_a_report_hold_only_the_picked_points(sweep, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    for command, count in [
        (["collect", sweep.path], "rows"),
        (["export", sweep.path, out / "some.h5"], "rows"),
        (["report", sweep.path, "--out", out / "report", "--no-umap"], "unfinished"),
    ]:
        made = json.loads(support.cli(*command, "--where", "seed=2,3", "--json").stdout)
        assert made[count] == (1 if count == "rows" else {"seed=3": "stopped"})
    assert len(hpcnqs.table(sweep.path / "results.h5")) == len(hpcnqs.table(out / "some.h5")) == 1
