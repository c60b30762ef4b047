"""Each file call fails in turn. No saved work is lost, and no reader is told anything untrue."""

import copy
import errno
import json
import os
import pickle
import shutil

import numpy as np
import pytest

import hpcnqs
from hpcnqs.config import read
from hpcnqs.parallel import machine
from hpcnqs.solver import solve, stepper
from hpcnqs.solver.problem import Problem
from hpcnqs.store import files
from hpcnqs.store.digest import as_json
from hpcnqs.store.folder import Folder
from hpcnqs.store.summary import quick_summary
from tests import support
from tests.store.faults import Disk

SHORT = {
    "model": {"name": "toric-code", "L": 2, "J": 1, "h": 0.3},
    "ansatz": {"name": "single-layer"},
    "optimizer": {"rate": {"steps": 3}},
    "checkpoint": {"every_seconds": 0},
}


def run(folder, steps=3):
    return hpcnqs.run(SHORT, folder, {"stages": [{"steps": steps}]}, quiet=True)


def remember(patch, owner, name, key, copied=lambda value: value):
    function, known = getattr(owner, name), {}

    def remembering(*arguments):
        if (given := pickle.dumps(key(*arguments))) not in known:
            known[given] = function(*arguments)
        return copied(known[given])

    patch.setattr(owner, name, remembering)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Runs in each state. Hundreds more follow, so what touches no file is worked out once."""
    root = tmp_path_factory.mktemp("stored")
    with pytest.MonkeyPatch.context() as patch:
        remember(patch, solve, "Problem", lambda config, *_: config.steps)
        remember(patch, stepper, "ReadoutSum", lambda *_: None)
        remember(patch, machine, "versions", lambda *_: None)
        remember(patch, Problem, "amplitudes", lambda _, state: as_json(state.parameters))
        remember(patch, files, "_to_hdf5", lambda tree: tree | {"seconds": 0})
        remember(patch, files, "_from_hdf5", lambda _, content: content, copy.deepcopy)
        run(root / "undisturbed")
        run(root / "shorter", steps=2)
        shutil.copytree(root / "shorter", root / "extended")
        for name in ("stopped", "extended"):
            run_into_a_full_disk(root / name, at_step=3)
        (root / "stopped" / ".checkpoint-000009.h5.0.partial").touch()
        (root / "result-alone").mkdir()
        shutil.copy(root / "shorter" / "result.h5", root / "result-alone")
        yield root


def run_into_a_full_disk(folder, at_step):
    write = files.write

    def filling(path, tree):
        if tree["state"]["step"] == at_step:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, tree)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(hpcnqs.RunError) as raised:
        patch.setattr(files, "write", filling)
        run(folder)
    assert not raised.value.transient


def saved_step(folder):
    record, damage = Folder(folder).newest()
    assert not damage
    return record.state.step if record else -1


def attempt(work, disk):
    """What `work` returns, or None if it gave up in a way that requeues a job."""
    try:
        with disk.mounted():
            return work()
    except hpcnqs.RunError as error:
        assert error.transient and disk.lasting != "once", disk.calls[disk.failing]
    finally:
        assert disk.failures or disk.failing is None


def fail_each_call_of_a_run(stored, start, root, monkeypatch, lasting, every_call=False):
    expected, steps, write = support.numbers(stored / "undisturbed"), [], files.write

    def noting(path, tree):
        checksum = write(path, tree)
        steps.append(tree["state"]["step"])
        return checksum

    def disturbed(failing):
        folder = root / str(failing)
        if start != "fresh":
            shutil.copytree(stored / start, folder)
        steps[:] = [saved_step(folder)]
        disk = Disk(folder, failing, lasting)
        attempt(lambda: run(folder), disk)
        call = None if failing is None else disk.calls[failing]
        assert saved_step(folder) >= max(steps), call
        assert run(folder).state == "finished", call
        assert steps == sorted(steps), f"saved steps were done again after {call}"
        np.testing.assert_equal(support.numbers(folder), expected, str(call))
        return disk.calls

    monkeypatch.setattr(files, "write", noting)
    calls = disturbed(None)
    assert {call.operation for call in calls} >= {
        *("listdir", "stat", "mkdir", "open", "flock", "read", "write"),
        *("fsync", "close", "replace", "unlink"),
    }
    last_of_each_kind = {call: number for number, call in enumerate(calls)}.values()
    for failing in range(len(calls)) if every_call else last_of_each_kind:
        disturbed(failing)


@pytest.mark.parametrize("lasting", ["once", "always"])
@pytest.mark.parametrize("start", ["fresh", "stopped"])
def test_a_run_survives_each_kind_of_call_failing(stored, tmp_path, monkeypatch, start, lasting):
    fail_each_call_of_a_run(stored, start, tmp_path, monkeypatch, lasting)


@pytest.mark.slow
@pytest.mark.parametrize("lasting", ["once", "always", "outage"])
@pytest.mark.parametrize("start", ["fresh", "stopped", "result-alone"])
def test_a_run_survives_every_call_failing(stored, tmp_path, monkeypatch, start, lasting):
    fail_each_call_of_a_run(stored, start, tmp_path, monkeypatch, lasting, every_call=True)


READERS = {
    "load": lambda path: hpcnqs.load(path).summary,
    "status": lambda path: quick_summary(Folder(path)),
}


def fail_each_call_of_a_reader(reader, path, lasting):
    def answer():
        return json.loads(as_json(reader(path))) | {"seconds": 0}  # as in `stored`

    expected = attempt(answer, counting := Disk(path))
    assert expected and counting.calls
    for failing, call in enumerate(counting.calls):
        found = attempt(answer, Disk(path, failing, lasting))
        assert found in (expected, None), call


@pytest.mark.parametrize("lasting", ["once", "always"])
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", ["undisturbed", "stopped", "extended", "result-alone"])
def test_a_reader_gets_the_truth_or_an_error(stored, name, reader, lasting):
    fail_each_call_of_a_reader(READERS[reader], stored / name, lasting)


@pytest.mark.parametrize("lasting", ["once", "always"])
def test_an_unreadable_config_is_not_bad_input(lasting):
    fail_each_call_of_a_reader(lambda path: read(path).given, support.TINY, lasting)


def test_a_folder_that_may_not_be_listed_is_neither_empty_nor_tried_again(stored, monkeypatch):
    asked = []

    def refusing(path):
        asked.append(path)
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(os, "listdir", refusing)
    with pytest.raises(hpcnqs.InputError, match="Permission denied") as raised:
        run(stored / "stopped")
    assert len(asked) == 1
    assert not raised.value.transient
