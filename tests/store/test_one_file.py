"""A run's result or checkpoint, given in place of its folder."""

import json
import shutil

import numpy as np
import pytest

import hpcnqs
from hpcnqs.calculation import planning
from hpcnqs.config import read
from hpcnqs.store import files
from hpcnqs.store.folder import Folder
from tests import support

FINISHED = support.DATA / "format-1" / "finished"
STOPPED = support.DATA / "format-1" / "stopped"


def test_a_result_is_read_in_place_and_as_a_renamed_copy(tmp_path):
    whole = hpcnqs.load(FINISHED)
    copy = shutil.copy(FINISHED / "result.h5", tmp_path / "best of J=0.8")
    for path in (FINISHED / "result.h5", copy):
        run = hpcnqs.load(path)
        np.testing.assert_equal(run.summary, whole.summary)
        np.testing.assert_equal(run.parameters, whole.parameters)
        source = planning.plan(read(support.TINY, {"start.run": path}), None).source
        np.testing.assert_equal(source.state.parameters, whole.parameters)
    shown = json.loads(support.cli("show", copy, "--json").stdout)
    assert (shown["state"], shown["results"]) == ("finished", whole.results)
    assert list(tmp_path.iterdir()) == [copy]


def test_a_checkpoint_stands_for_itself_and_not_for_the_run_beside_it(tmp_path):
    beside = shutil.copytree(FINISHED, tmp_path / "beside")
    checkpoint, *_ = Folder(STOPPED).checkpoints().values()
    run, stopped = hpcnqs.load(shutil.copy(checkpoint, beside)), hpcnqs.load(STOPPED)
    assert (run.state, run.step, run.results) == ("stopped", stopped.step, {})
    assert "earlier" not in run.summary
    np.testing.assert_equal(run.parameters, stopped.parameters)


def test_any_other_file_is_refused(tmp_path):
    files.write(table := tmp_path / "results.h5", {"table": {}})
    (cut := tmp_path / "result.h5").write_bytes((FINISHED / "result.h5").read_bytes()[:-1])
    for path in (table, cut, support.TINY):
        with pytest.raises(hpcnqs.InputError, match="is damaged, or is not a run's result"):
            hpcnqs.load(path)


def test_a_result_is_written_to_only_in_a_folder_of_its_own(tmp_path):
    whole = shutil.copytree(FINISHED, tmp_path / "whole")
    (alone := tmp_path / "alone").mkdir()
    for folder in (alone, tmp_path):
        shutil.copy(FINISHED / "result.h5", folder)
    for folder in (whole, alone):
        assert Folder.for_writing(folder / "result.h5").path == folder
    renamed = shutil.copy(FINISHED / "result.h5", whole / "copy.h5")
    checkpoint = shutil.copy(next(STOPPED.glob("checkpoint-*")), whole)
    for path in (tmp_path / "result.h5", renamed, checkpoint):
        with pytest.raises(hpcnqs.InputError, match="copy it into an empty one"):
            Folder.for_writing(path)


def test_measuring_a_result_adds_to_its_folder(tmp_path):
    result = shutil.copy(FINISHED / "result.h5", tmp_path)
    hpcnqs.measure(result, observables=["total-spin"], quiet=True)
    assert "total_spin_squared" in hpcnqs.load(result).results
    with pytest.raises(hpcnqs.InputError, match="another calculation"):
        support.run(result, {"seed": 7})
