"""What the commands say and do when runs are interrupted, shared, moved or misplaced."""

import json
import shutil

import pytest
from typer.testing import CliRunner

import hpcnqs
from hpcnqs.calculation import planning
from hpcnqs.cli import campaigns, commands, looking  # noqa: F401  (they add to `app`)
from hpcnqs.cli.app import app
from hpcnqs.cluster import requeue, slurm
from hpcnqs.cluster.batch import DISPLACED, PHASE, Batch, Slot, live
from hpcnqs.cluster.status import status
from hpcnqs.cluster.target import Target
from hpcnqs.config import read
from hpcnqs.config.user_code import UserCode
from hpcnqs.reports import figures
from hpcnqs.runner.session import Session
from hpcnqs.runner.stop import Stop
from hpcnqs.solver import run as solver
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.sweeps.tasks import tasks
from tests import support

CHAIN = ("sweep.grid.model.J=[0.8, 0.85, 0.9]", "sweep.chain=model.J")
BRIEF = ("stages=[{steps=0}]", "sector={}", "measure={samples=64, observables=[]}")


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    monkeypatch.setattr(solver, "forget_compiled", lambda: None)
    monkeypatch.setattr(Stop, "install", lambda self: None)


def command(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


def run(out, *changes):
    return command("run", support.TINY, "--out", out, *support.settings(*BRIEF, *changes))


def states(folder):
    return [row["state"] for row in status(Campaign(folder), pytest.fail)]


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def first_of_three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    campaign, wanted = Campaign(folder), tasks(read(support.TINY, BRIEF + CHAIN), None)
    campaign.add({task.name: task.entry() for task in wanted})
    support.run(folder / "J=0.8", BRIEF)
    return folder


@pytest.fixture
def chain(first_of_three, tmp_path):
    return shutil.copytree(first_of_three, tmp_path / "chain")


@pytest.mark.parametrize("as_sweep", [False, True])
def test_an_interrupted_measurement_keeps_the_result_and_is_completed(chain, monkeypatch, as_sweep):
    def stop(session):
        raise hpcnqs.Stopped("as by a signal")

    before, first = hpcnqs.table(chain), chain / "J=0.8"
    with monkeypatch.context() as patch, pytest.raises(hpcnqs.Stopped):
        patch.setattr(Session, "pause", stop)
        command("measure", first, "--samples", 256, "--observables", "spin", "--hidden", 8)
    assert states(chain)[0] == "stopped"
    assert command("collect", chain)["measuring"] == ["J=0.8"]
    assert hpcnqs.table(chain) == before
    assert hpcnqs.table(chain / "results.h5")[0]["energy"] == before[0]["energy"]

    if as_sweep:
        assert run(chain / "J=0.85", *CHAIN)["state"] == "finished"  # it can still be grown from
        run(chain, *CHAIN)
    else:
        run(first)
    done = hpcnqs.load(first)
    asked = {"samples": 256, "observables": ["spin"], "hidden": 8}
    assert done.config["measure"] == asked | {"lanczos": True, "lanczos_samples": 128}
    assert done.state == "finished"
    assert done.bins["energy"].samples >= 256 <= done.bins["spin"].samples


def test_a_second_run_leaves_alone_what_the_first_is_working_on(chain):
    with Folder(chain / "J=0.85").claimed():
        with pytest.raises(hpcnqs.Stopped, match=r"J=0\.9: it waits for J=0\.85"):
            run(chain, *CHAIN)
        assert states(chain) == ["finished", "running", "pending"]
    assert [row["state"] for row in run(chain, *CHAIN)] == ["finished"] * 3


def test_a_run_goes_on_in_a_sweep_that_is_renamed(chain, monkeypatch):
    renamed, pause = chain.with_name("renamed"), Session.pause

    def renaming(session):
        if not renamed.exists():
            chain.rename(renamed)
        pause(session)

    monkeypatch.setattr(Session, "pause", renaming)
    rows = run(chain, *CHAIN)
    assert [row["state"] for row in rows] == ["finished"] * 3
    assert rows[2]["origin"]["run"] == str(renamed / "J=0.85")
    assert not chain.exists()


@pytest.mark.parametrize("format_1", [False, True])
def test_jobs_follow_a_renamed_sweep_and_not_a_copy(chain, monkeypatch, format_1):
    batch = Batch.create(
        Campaign(chain), tasks(read(support.TINY, BRIEF + CHAIN), None)[1:], UserCode()
    )
    Slot(batch, 0).write(PHASE, phase="running")
    Slot(batch, 0).file("log").touch()
    if format_1:
        frozen = {"format_version": 1, "tasks": [vars(task) for task in batch.tasks]}
        (batch.path / "tasks.json").write_text(json.dumps(frozen))
    listing = f"7_0|RUNNING|None|{batch.path}\n7_1|PENDING|Priority|{batch.path}"
    monkeypatch.setattr(slurm, "output", lambda *command: listing)

    copy = shutil.copytree(chain, chain.with_name("copy"))
    assert not live(Campaign(copy))
    renamed = chain.rename(chain.with_name("renamed"))
    assert states(renamed) == ["finished", "running", "queued"]
    assert all(job.stranded for job in live(Campaign(renamed)).values())
    if not format_1:
        assert states(copy) == ["finished", "pending", "pending"]
        monkeypatch.setenv("SLURM_JOB_ID", "7_0")
        slot = Slot(Batch(renamed / "jobs" / batch.name), 0)
        assert (requeue.conclude(slot, 75), slot.note("end")["reason"]) == ("stopped", DISPLACED)
    chain.symlink_to(renamed)
    assert [job.stranded for job in live(Campaign(renamed)).values()] == [False, False]


def test_a_sweeps_config_continues_the_run_that_out_names(chain):
    listed = Campaign(chain).points()
    assert run(chain / "J=0.8", *CHAIN, "measure.samples=128")["measured"] >= 128
    assert states(chain) == ["finished", "pending", "pending"]
    assert not list(chain.glob("*/sweep.json"))
    assert Campaign(chain).points()["J=0.85"] == listed["J=0.85"]
    with pytest.raises(hpcnqs.InputError, match="the config has no such point"):
        run(chain / "J=0.8", "sweep.grid.model.J=[0.7]")


@pytest.mark.parametrize("changes", [CHAIN, ()], ids=["sweep", "single"])
def test_one_run_is_submitted_as_a_task_of_its_sweep(chain, changes):
    target = Target(read(support.TINY, [*BRIEF, *changes, "measure.samples=128"]), chain / "J=0.8")
    with target.claimed() as ((task,), _):
        assert (target.campaign.path, task.name, task.finished) == (chain, "J=0.8", False)


@pytest.mark.parametrize(
    ("out", "changes", "words"),
    [
        ("alone/inner", (), "run cannot lie inside the run"),
        ("chain/J=0.8/inner", (), "run cannot lie inside the run"),
        ("chain/more/inner", (), "run cannot lie inside the sweep"),
        ("chain/jobs", (), "run cannot lie inside the sweep"),
        ("chain", (), "run cannot lie in the folder of the sweep"),
        (".", (), "run cannot lie around the run"),
        ("alone", CHAIN, "sweep cannot lie in the folder of the run"),
        ("alone/deep/inner", CHAIN, "sweep cannot lie inside the run"),
        ("chain/inner", CHAIN, "sweep cannot lie inside the sweep"),
        (".", CHAIN, "sweep cannot lie around the sweep"),
    ],
)
def test_nothing_nests(chain, tmp_path, out, changes, words):
    shutil.copytree(chain / "J=0.8", tmp_path / "alone")
    before, out = tree(tmp_path), tmp_path / out
    submit = ["submit", support.TINY, "--out", out, *support.settings(*changes)]
    ways = [lambda: run(out, *changes)]
    ways += [lambda: CliRunner().invoke(app, [*map(str, submit)], catch_exceptions=False)]
    ways += [] if changes else [lambda: support.run(out)]
    for way in ways:
        with pytest.raises(hpcnqs.InputError, match=words):
            way()
    assert tree(tmp_path) == before


def test_files_that_only_have_our_names_forbid_nothing(chain, tmp_path):
    shutil.copy(chain / "J=0.8" / "result.h5", tmp_path)
    (tmp_path / "sweep.json").write_text("{}")
    (tmp_path / "var" / "lock").mkdir(parents=True)
    assert run(tmp_path / "var" / "run")["state"] == "finished"


@pytest.mark.parametrize("name", ["result.h5", "kept.bak"])
def test_a_result_file_stands_for_its_run(chain, tmp_path, monkeypatch, name):
    monkeypatch.setattr(figures, "FIGURES", {"attention": figures.FIGURES["attention"]})
    folder = chain / "J=0.8"
    file = shutil.copy(folder / "result.h5", tmp_path / name)
    assert command("show", file)["results"] == command("show", folder)["results"]
    assert hpcnqs.table(file) == [hpcnqs.table(folder)[0] | {"path": name}]
    assert hpcnqs.fits(file) == hpcnqs.fits(folder)
    assert command("report", file, "--out", tmp_path / "report")["figures"] == ["attention"]
    assert planning.plan(read(support.TINY, {"start.run": file}), None).source_path == file
    assert run(folder / "result.h5", *CHAIN)["state"] == "finished"
    assert command("measure", folder / "result.h5", "--samples", 2)["state"] == "finished"
