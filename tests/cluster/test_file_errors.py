"""Each file call of a sweep's commands fails in turn. They come out right, or say so."""

import copy
import errno
import itertools
import os
import shutil
import subprocess

import pytest

import hpcnqs
from hpcnqs.cluster import requeue, slurm
from hpcnqs.cluster.batch import PHASE, Batch, Slot
from hpcnqs.cluster.cancel import cancel
from hpcnqs.cluster.site import Site
from hpcnqs.cluster.status import status
from hpcnqs.cluster.submit import submit
from hpcnqs.config import read
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import HpcnqsError
from hpcnqs.reports import figures
from hpcnqs.reports.collect import collect
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps.tasks import tasks
from tests import support
from tests.reports import synthetic
from tests.store.faults import Disk

REQUEST = read(support.TINY, ["sweep.grid.seed=[0, 1]"])


class Controller:
    """Stands in for Slurm, which has one running job."""

    def __init__(self, batch):
        self.jobs, self.orders = f"7|RUNNING|None|{batch.path}", []

    def output(self, *command):
        if command[0] == "squeue":
            return self.jobs
        if command[0] == "scancel":
            self.jobs = ""
        self.orders += [] if {"show", "sinfo"} & set(command) else [command[0]]
        return ""

    def call(self, *command, stdin=""):
        printed = "" if command[0] in ("srun", "sbatch") else self.output(*command)
        return subprocess.CompletedProcess(command, 0, printed, "")


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Makes it anew: one run has finished, and the other's job is running."""

    def make():
        shutil.rmtree(path := tmp_path / "sweep", ignore_errors=True)
        shutil.copytree(support.DATA / "format-1" / "finished", path / "seed=0")
        campaign = Campaign(path)
        campaign.add({task.name: task.entry() for task in wanted})
        batch = Batch.create(campaign, wanted[1:], UserCode())
        Slot(batch, 0).write(PHASE, phase="stopped", reason="warned")
        controller = Controller(batch)
        monkeypatch.setattr(slurm, "output", controller.output)
        monkeypatch.setattr(slurm, "call", controller.call)
        monkeypatch.setenv("SLURM_JOB_ID", "7")
        return campaign, controller, batch.path

    wanted, stored = tasks(REQUEST, None), files.read(support.DATA / "format-1/finished/result.h5")
    monkeypatch.setattr(files, "_from_hdf5", lambda *_: copy.deepcopy(stored))
    monkeypatch.setattr("hpcnqs.cluster.cancel._POLL_SECONDS", 0)
    monkeypatch.setattr(os, "environ", dict(os.environ))  # `submit` cleans it
    return make


def failing_each_call(make, act, lasting):
    """Yields what `make` made, and what `act` returned or raised."""
    for failing in itertools.count():
        made = make()
        with Disk(made[0].path, failing, lasting).mounted() as disk:
            try:
                result = act(*made)
            except HpcnqsError as error:
                result = error
        if not disk.failures:
            assert failing > 5
            return
        if isinstance(result, HpcnqsError):
            assert lasting != "once" and result.status == 1, (disk.calls[failing], result)
        yield made, result


either = pytest.mark.parametrize(
    "lasting", ["always", pytest.param("once", marks=pytest.mark.slow)]
)


@either
def test_submit_queues_nothing_twice(sweep, lasting):
    def act(campaign, *_):
        submit(REQUEST, Site(), campaign.path, "sbatch", lambda text: None)

    for (campaign, controller, _), _ in failing_each_call(sweep, act, lasting):
        assert controller.orders == []
        assert list(campaign.points()) == ["seed=0", "seed=1"]


@either
def test_status_calls_nothing_failed_or_pending_without_a_warning(sweep, lasting):
    def act(campaign, *_):
        warnings = []
        return [row["state"] for row in status(campaign, warnings.append)], warnings

    for _, result in failing_each_call(sweep, act, lasting):
        if not isinstance(result, HpcnqsError):
            (first, second, *others), warnings = result
            assert first in ("finished", "unreadable")
            assert second in ("running", "unreadable") or (second == "pending" and warnings)
            assert not others


@either
def test_cancel_misses_no_job(sweep, lasting):
    def act(campaign, *_):
        cancel(campaign, 900, lambda text: None)

    for (_, controller, _), result in failing_each_call(sweep, act, lasting):
        assert result or controller.orders == ["scancel"]


@either
def test_a_job_is_requeued(sweep, lasting):
    def act(campaign, controller, batch):
        return requeue.conclude(Slot(Batch(batch), 0), 75)

    for (_, controller, _), result in failing_each_call(sweep, act, lasting):
        assert (result, controller.orders) == ("queued", ["scontrol"])


@either
def test_collect_replaces_both_tables_or_neither(sweep, lasting):
    def make():
        campaign, *_ = sweep()
        for table in (tables := [campaign.path / "results.h5", campaign.path / "table.csv"]):
            table.write_text("old")
        return campaign, tables

    for (_, tables), result in failing_each_call(make, lambda c, t: collect(c, t[1]), lasting):
        is_old = [table.read_bytes() == b"old" for table in tables if table.exists()]
        if isinstance(result, HpcnqsError):
            assert is_old == [True] * (1 if "missing" in str(result) else 2)
        else:
            assert (is_old, result["rows"]) == ([False, False], 1)


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}

    def filling(*arguments):
        if next(is_full, False):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(*arguments)

    monkeypatch.setattr(figures, "FIGURES", {"energy-scaling": figures.FIGURES["energy-scaling"]})
    full, bare = (
        synthetic.write(tmp_path / name, synthetic.table(sizes=sizes, couplings=[0.8]))
        for name, sizes in (("full.csv", (6, 8)), ("bare.csv", (6,)))
    )
    hpcnqs.report(full, out := tmp_path / "out")
    before, replace = contents(), os.replace
    monkeypatch.setattr(os, "replace", filling)
    for room in itertools.count():
        is_full = iter([False] * room + [True])
        try:
            hpcnqs.report(bare, out)
            break
        except hpcnqs.RunError as error:
            assert "No space left" in str(error)
            assert contents() == before
    assert room > 10
