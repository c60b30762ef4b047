"""What a changed config means for a stored run or sweep. Nothing is trained here."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcnqs import InputError
from hpcnqs.calculation import planning
from hpcnqs.cluster.status import status
from hpcnqs.cluster.target import Target
from hpcnqs.config import read
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.sweeps.tasks import tasks
from hpcnqs.sweeps.where import Where
from tests import support

DEFAULT = {"model": {"L": 6, "J": 0.8}}
TEMPLATE = Folder(support.DATA / "format-4" / "finished").newest()[0]


def done(config, given, changes=(), position=None):
    """A record as if it had trained under this config."""
    record = copy.deepcopy(TEMPLATE)
    record.config, record.given, record.changes = config, given, list(changes)
    steps, record.trials = [stage["steps"] for stage in config["stages"]], []
    record.state.spared = (position or sum(steps)) - record.state.step
    record.state.stage = record.state.shape = int(
        np.searchsorted(np.cumsum(steps), record.position)
    )
    return replace(record, measurement=None, outcome=None) if position else record


def trained(source, *settings, after=None, position=None):
    planned = planning.plan(read(source, settings), after)
    changes = [
        *(after.changes if after else ()),
        *[{"keys": planned.changes}] * bool(planned.changes),
    ]
    return done(planned.config.as_dict(), planned.given, changes, position)


def changes(source, stored, *settings):
    return planning.plan(read(source, settings), stored).changes


def test_a_finished_run_repeats_its_last_stages_length_and_an_unfinished_one_only_goes_on():
    more = {"sampling.samples": [25, 50]}
    finished, stopped = trained(support.TINY), trained(support.TINY, position=7)
    assert changes(support.TINY, stopped, "sampling.samples=50") == more
    assert changes(support.TINY, finished, "sampling.samples=50") == more | {
        "stages.1.steps": [6, 12]
    }
    own = changes(support.TINY, finished, "sampling.samples=50", "stages.-1.steps=7")
    assert own == more | {"stages.1.steps": [6, 7]}
    assert changes(support.TINY, stopped, "ansatz.layers=2")["stages.1.steps"] == [6, 9]


SETTINGS = ["sampling.samples={0}00", "ansatz.determinants={1}", "optimizer.rate.start=0.0{0}"]
SETTINGS += ["optimizer.shift={0}e-4", "optimizer.rate=0.0{0}", "optimizer.momentum=0.0{0}"]


@given(st.lists(st.sampled_from(SETTINGS), min_size=1, max_size=4))
def test_no_config_that_a_run_has_had_changes_it_again(edits):
    stored = first = trained(DEFAULT)
    for number, edit in enumerate(edits, 5):
        setting = edit.format(number, 3 * 2 ** (number - 4))
        stored = trained(DEFAULT, setting, after=stored)
        for request in (read(DEFAULT, [setting]), read(DEFAULT), read(stored.config)):
            planned = planning.plan(request, stored)
            assert (planned.changes, planned.config.as_dict()) == ({}, stored.config)
    assert len(stored.changes) == len(edits)
    assert stored.position == first.position + len(edits) * (first.position // 5)


def test_a_job_makes_of_its_frozen_config_what_was_planned():
    stored = trained(DEFAULT)
    settings = ["optimizer.shift=1e-3", "optimizer.rate.start=0.01", "ansatz.determinants=6"]
    planned = planning.plan(read(DEFAULT, settings), stored)
    frozen = replace(read(planned.config.as_dict()), chosen=tuple(planned.given))
    assert planning.plan(frozen, stored) == planned


@pytest.mark.parametrize(("key", "shift"), [("optimizer.shift", 1e-3), ("stages.-1.shift", 1e-4)])
def test_a_new_shift_holds_although_the_default_stages_had_their_own(key, shift):
    config = planning.plan(read(DEFAULT, {key: shift}), trained(DEFAULT)).config
    assert config.optimizer_in(len(config.stages) - 1).shift == shift


def test_spelling_out_the_default_shift_retrains_nothing():
    stored = trained(DEFAULT)
    spelled = read(DEFAULT, {"optimizer.shift": stored.config["optimizer"]["shift"]})
    assert planning.plan(spelled, stored).config.as_dict() == stored.config


def test_the_rate_goes_on_from_where_it_was_and_a_new_schedule_begins_at_the_change():
    stored = trained(DEFAULT)
    before, at = stored.config["optimizer"]["rate"], stored.position
    kept = planning.plan(read(DEFAULT, ["sampling.samples=999"]), stored).config
    assert kept.optimizer.rate.at(at) == pytest.approx(before["end"])
    new = planning.plan(read(DEFAULT, ["optimizer.rate.start=0.04"]), stored).config
    assert new.optimizer.rate.at(at) == pytest.approx(0.04)
    assert new.optimizer.rate.at(new.steps) == pytest.approx(0.04 * before["end"] / before["start"])


def test_a_targets_stages_follow_the_change_and_its_limit_on_steps_holds():
    aimed = DEFAULT | {"target": {"error": 1e-5}}
    config = planning.plan(read(aimed, ["sampling.samples=768"]), trained(aimed)).config
    assert {stage.samples for stage in config.target.stages} == {2 * 768, 4 * 768}
    with pytest.raises(InputError, match="has used them up"):
        changes(aimed, trained(aimed), "sampling.samples=768", "target.max_steps=10")


@pytest.mark.parametrize(
    ("source", "setting", "words"),
    [
        (DEFAULT, "sampling.samples=100", "256 in the run, 100 in the config"),
        (DEFAULT, "ansatz.determinants=1", "3 in the run, 1 in the config"),
        (DEFAULT, "ansatz.starts=['neel']", "ansatz.starts"),
        (DEFAULT, "precision=float64", "set start.run"),
        (
            DEFAULT | {"ansatz": {"name": "pairing-vit", "layers": 0}},
            "ansatz.layers=2",
            "layers: 0",
        ),
        (
            DEFAULT | {"stages": [{"steps": 9, "shift": 0.1}]},
            "optimizer.shift=0.2",
            "stages.-1.shift",
        ),
    ],
)
def test_what_a_state_cannot_take_over_is_refused(source, setting, words):
    with pytest.raises(InputError, match=words):
        changes(source, trained(source), setting)


def test_a_changed_run_measures_again_what_was_added_to_it():
    stored = trained(support.TINY, "measure.observables=['spin', 'plaquette']")
    config = planning.plan(read(support.TINY, ["sampling.samples=50"]), stored).config
    assert config.as_dict()["measure"]["observables"] == ["spin", "plaquette"]


def test_a_line_that_is_only_missing_is_no_change():
    with pytest.raises(InputError, match=r"optimizer\.momentum: 0\.5 in the run"):
        changes(DEFAULT, trained(DEFAULT, "optimizer.momentum=0.5"))


def finish(out, table, *settings, base=DEFAULT, where=()):
    target = Target(read(base | {"sweep": table}, settings), out, Where(where))
    with target.claimed() as (wanted, _):
        target.register(wanted)
    for task in wanted:
        with (folder := target.campaign.folder(task.name)).claimed():
            before = folder.newest()[0]
            changed = [{"keys": planning.plan(task.request(target.code), before).changes}]
            folder.save_result(done(task.config, task.given, changed[: task.changes]))
    return wanted


def test_a_point_that_a_new_axis_renamed_keeps_its_folder_through_a_change(tmp_path):
    finish(tmp_path, {"grid": {"model.J": [0.8]}})
    table = {"grid": {"model.J": [0.8], "sector.sz": [0, 1]}}
    finish(tmp_path, table)
    changed = finish(tmp_path, table, "sampling.samples=512")
    assert [(task.name, task.changes) for task in changed] == [("J=0.8", 1), ("J=0.8_sz=1", 1)]
    again = tasks(read(DEFAULT | {"sweep": table}), Campaign(tmp_path))
    assert [(task.name, task.finished) for task in again] == [(t.name, True) for t in changed]


def test_a_swept_key_makes_a_new_point_and_never_changes_an_old_one(tmp_path):
    finish(tmp_path, {"grid": {"sampling.samples": [300]}})
    for table in ({"grid": {"sampling.samples": [400]}}, {"grid": {"seed": [0]}}):
        (task,) = tasks(read(DEFAULT | {"sweep": table}), Campaign(tmp_path))
        assert (task.name != "samples=300", task.changes) == (True, 0)


def test_a_change_to_some_points_shows_in_status_before_it_has_begun(tmp_path):
    table = {"grid": {"model.J": [0.8, 0.9]}}
    finish(tmp_path, table)
    request = read(DEFAULT | {"sweep": table}, ["optimizer.rate=0.01"])
    target = Target(request, tmp_path, Where(["J=0.9"]))
    target.register(target.tasks())
    assert [run["state"] for run in status(target.campaign, pytest.fail)] == ["finished", "stopped"]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    out = tmp_path_factory.mktemp("old")
    finish(out, {"grid": {"model.J": [0.7, 0.8], "seed": [0, 1], "ansatz.determinants": [1, 2]}})
    return out


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"seed": 1}, "J=0.8_seed=1_determinants=2"),
        ({"model.J": 0.72}, "J=0.7_seed=0_determinants=2"),
        ({"model.L": 8, "ansatz.determinants": 1}, "J=0.8_seed=0_determinants=1"),
    ],
)
def test_a_run_grows_from_its_counterpart_in_a_sweep(old, settings, name):
    request = read(DEFAULT, {"start.run": old, "ansatz.determinants": 2} | settings)
    assert planning.plan(request, None).source_path == old / name


@pytest.mark.parametrize(
    ("settings", "words"), [({"seed": 2}, "no point with seed = 2"), ({}, "2 points that fit")]
)
def test_a_counterpart_is_never_guessed(old, settings, words):
    with pytest.raises(InputError, match=words):
        planning.plan(read(DEFAULT, {"start.run": old} | settings), None)


def test_only_a_run_of_the_same_system_takes_the_last_rate(old):
    def rate(**settings):
        request = read(DEFAULT, {"start.run": old, "ansatz.determinants": 2} | settings)
        return planning.plan(request, None).config.optimizer.rate

    fresh = planning.plan(read(DEFAULT), None).config.optimizer.rate
    assert rate().start == rate().end == fresh.end
    assert rate(**{"model.J": 0.81}).start > 5 * fresh.end
    assert rate(**{"optimizer.rate": 0.5}).start == 0.5
