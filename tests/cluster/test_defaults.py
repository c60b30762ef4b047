"""A sweep that was stored under other defaults than today's."""

import json

import pytest

from hpcnqs import InputError
from hpcnqs.ansatz.pairing import Pairing
from hpcnqs.ansatz.vit import ViT
from hpcnqs.calculation import compare, planning
from hpcnqs.cluster.batch import Batch
from hpcnqs.config import read
from hpcnqs.config.user_code import UserCode
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.sweeps.tasks import check_unchanged, tasks
from tests import support

MODEL = {"model": {"L": 6, "J": 0.8}, "sampling": {"thermalise": 7}}
CODE = UserCode()
COUPLINGS = {"model.J": [0.8, 0.85, 0.9, 0.95]}


def planned(campaign, table, *overrides, base=MODEL):
    found = tasks(read(base | {"sweep": table}, overrides), campaign)
    campaign.add({task.name: task.entry() for task in found})
    return found


def finish(campaign, task, given=None):
    """Without the arithmetic: a stored result under this task's config."""
    record = Folder(support.DATA / "format-1" / "finished").newest()[0]
    record.config, record.given = task.config, given or task.given
    with (folder := campaign.folder(task.name)).claimed():
        folder.save_result(record)


def as_format_1(campaign):
    points = {n: {"config": p["config"], "after": p["after"]} for n, p in campaign.points().items()}
    campaign.manifest.write_text(json.dumps({"format_version": 1, "points": points}))


def changing_defaults(monkeypatch, change):
    defaults = ViT.defaults

    def changed(*arguments):
        change(tree := defaults(*arguments))
        return tree

    monkeypatch.setattr(ViT, "defaults", staticmethod(changed))


def other_values(monkeypatch):
    def change(tree):
        tree["ansatz"] |= {"layers": 3, "dim": 12}
        tree["sampling"] |= {"samples": 100, "power": 1.9}
        tree["measure"] = {"samples": 10**6}

    changing_defaults(monkeypatch, change)
    monkeypatch.setattr(ViT, "stages", lambda *_: [{"steps": 11}])


def other_network(monkeypatch):
    monkeypatch.setattr(ViT, "is_default", lambda *_: False)


def todays_network(monkeypatch):
    monkeypatch.undo()


def new_key(monkeypatch):
    """One that stored configs lack, since its class leaves it unset, and the recipe now sets."""
    changing_defaults(monkeypatch, lambda tree: tree.update(start={"run": "a new default"}))


@pytest.fixture
def vit_by_default(monkeypatch):
    """As under the releases of formats 1 and 2."""
    monkeypatch.setattr(Pairing, "is_default", lambda *_: False)


@pytest.fixture
def campaign(tmp_path):
    return Campaign(tmp_path)


@pytest.mark.parametrize("format_1", [False, True])
@pytest.mark.parametrize("chain", [[], ["model.J"]], ids=["apart", "chained"])
@pytest.mark.parametrize("change", [other_values, other_network, todays_network, new_key])
@pytest.mark.usefixtures("vit_by_default")
def test_points_keep_folder_and_defaults(campaign, monkeypatch, change, chain, format_1):
    """One has finished, one was extended by its own config, one is queued, one only listed."""
    sweep = {"grid": COUPLINGS, "chain": chain}
    before = planned(campaign, sweep)
    finish(campaign, before[0])
    finish(campaign, before[1], given=sorted(compare.flatten(before[1].config)))
    queued = Batch.create(campaign, [before[2]], CODE).tasks[0]
    if format_1:
        as_format_1(campaign)
    listed = campaign.manifest.read_bytes()
    change(monkeypatch)

    further = {"grid": COUPLINGS | {"seed": [0, 1]}, "chain": chain}
    spelled = {"grid": COUPLINGS | {"sampling.samples": [384, 64]}, "chain": chain}
    for edits in ([sweep], [further, further], [spelled, sweep]):
        campaign.manifest.write_bytes(listed)
        for table in edits:
            found = planned(campaign, table)
            kept = found[:: len(found) // 4]
            assert [(t.name, t.config, t.after) for t in kept] == [
                (t.name, t.config, t.after) for t in before
            ]
            assert [task.finished for task in kept] == [True, True, False, False]
            assert all(task.config != before[0].config for task in found[1:])
            check_unchanged(queued, kept[2], CODE)
    if not chain:  # what its job will run
        assert planning.plan(queued.request(CODE), None).config.as_dict() == before[2].config


@pytest.mark.usefixtures("vit_by_default")
def test_new_points_take_todays_defaults(campaign, monkeypatch):
    planned(campaign, {"grid": {"seed": [0]}})
    other_values(monkeypatch)
    found = planned(campaign, {"grid": {"seed": [0, 1]}})
    assert [task.config["sampling"]["samples"] for task in found] == [384, 100]


@pytest.mark.usefixtures("vit_by_default")
def test_a_key_that_the_schema_gained_keeps_the_schemas_value(campaign, monkeypatch):
    (task,) = planned(campaign, {"grid": {"seed": [0]}})
    del task.config["ansatz"]["momentum_factor"]
    campaign.add({task.name: task.entry()})
    finish(campaign, task)
    changing_defaults(monkeypatch, lambda tree: tree["ansatz"].update(momentum_factor="phase"))
    old, new = planned(campaign, {"grid": {"seed": [0], "model.J": [0.8, 0.9]}})
    assert (old.name, old.finished) == ("seed=0", True)
    assert [t.config["ansatz"]["momentum_factor"] for t in (old, new)] == ["log", "phase"]
    check_unchanged(task, old, CODE)
    for stored in (None, campaign.folder(task.name).newest()[0]):
        assert planning.plan(task.request(CODE), stored).config.ansatz.momentum_factor == "log"


@pytest.mark.parametrize("format_1", [False, True])
@pytest.mark.parametrize("begun", [False, True])
@pytest.mark.parametrize("setting", [{"ansatz.dim": 8}, {"stages.0.steps": 5}], ids=str)
def test_a_setting_is_never_taken_for_a_default(campaign, setting, begun, format_1):
    (task,) = planned(campaign, {"cases": [setting]})
    if begun:
        finish(campaign, task, [key for key in task.given if not key.startswith("stages.")])
    if format_1:
        as_format_1(campaign)
    for table in ({"cases": [{}, setting]}, {"grid": {"seed": [0]}}):
        fresh = tasks(read(MODEL | {"sweep": table}), None)
        found = tasks(read(MODEL | {"sweep": table}), campaign)
        assert [each.config for each in found] == [each.config for each in fresh]
        assert found[0].name != task.name


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ([], ["model.L=10"]),
        (["ansatz.dim=8"], []),
        (["stages.-1.steps=5"], []),
        (["stages.-1.steps=5"], ["stages.-1.steps=5000"]),
    ],
    ids=str,
)
def test_an_edit_plans_a_point_that_has_not_begun_afresh(campaign, first, then):
    table = {"grid": {"model.J": [0.8, 0.9]}, "chain": "model.J"}
    planned(campaign, table, *first)
    fresh = tasks(read(MODEL | {"sweep": table}, then), None)
    assert [t.config for t in planned(campaign, table, *then)] == [t.config for t in fresh]


@pytest.mark.usefixtures("vit_by_default")
def test_points_that_shared_a_folder_go_on_sharing_it(campaign, monkeypatch):
    table = {"cases": [{"sampling.samples": 384}, {}]}
    assert [task.name for task in planned(campaign, table)] == ["samples=384"]
    other_values(monkeypatch)
    assert [task.name for task in planned(campaign, table)] == ["samples=384"]


@pytest.mark.usefixtures("vit_by_default")
def test_a_run_given_its_own_config_back_still_knows_its_defaults(campaign, monkeypatch):
    (task,) = tasks(read(MODEL), None)
    finish(campaign, task)
    stored = campaign.folder(".").newest()[0]
    extended = planning.plan(read(task.config, ["stages.-1.steps=999"]), stored)
    stored.config, stored.given = extended.config.as_dict(), extended.given
    other_values(monkeypatch)
    assert planning.plan(read(MODEL), stored).config == extended.config
    with pytest.raises(InputError, match=r"sampling\.samples: 384 in the run, 100 in the config"):
        planning.plan(read(MODEL, ["sampling.samples=100"]), stored)
