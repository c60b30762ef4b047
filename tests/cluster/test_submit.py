"""Submitting to a real Slurm."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

from tests import support
from tests.extending import pages

pytestmark = pytest.mark.slurm
either_launcher = pytest.mark.parametrize("via", ["sbatch", "submitit"])
NO_STEPS = (
    "stages=[{steps=0}]",
    "sector={}",
    "measure={samples=32, observables=[], lanczos=false}",
)


def squeue(fields):
    command = ["squeue", "-h", "--array", "--states=PENDING,RUNNING", "--sort=i", "-o", fields]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


@either_launcher
def test_simultaneous_submits_queue_each_run_once_in_arrays_that_fit(sweep, via):
    options = {"hold": True, "comment": "a 'b' \"c\" $d \\e #f"}
    jobs = sweep(via, "sweep.grid.seed=[0, 1, 2, 3, 4]", max_concurrent=2, sbatch=options)
    with contextlib.ExitStack() as stack:
        both = [stack.enter_context(support.started(*jobs.arguments)) for _ in range(2)]
        for process in both:
            assert process.wait(timeout=120) == 0, process.stderr.read()
    assert (
        "5 already queued or running, 1 to"
        in jobs.submit("--set", "sweep.grid.seed=[0,1,2,3,4,5]").stdout
    )

    assert squeue("%k") == [options["comment"]] * 6
    arrays, waits_for = zip(*(line.split() for line in squeue("%F %E")), strict=True)
    assert [arrays.count(array) for array in dict.fromkeys(arrays)] == [3, 2, 1]
    assert waits_for[0] == "(null)"
    assert f"afterany:{arrays[0]}" in waits_for[3]
    assert f"afterany:{arrays[3]}" in waits_for[5]
    assert jobs.states() == ["queued"] * 6
    assert (
        json.loads(support.cli("show", jobs.out / "seed=3", "--json").stdout)["state"] == "queued"
    )

    assert "is queued with model.J = 0.8" in jobs.submit("--set", "model.J=0.9", status=2).stderr
    support.cli("cancel", jobs.out)
    assert (squeue("%i"), jobs.states()) == ([], ["pending"] * 6)


@pytest.mark.parametrize("via", ["submitit", pytest.param("sbatch", marks=pytest.mark.slow)])
def test_chains_wait_failures_stop_and_submitting_again_takes_what_is_left(sweep, via):
    cases = "sweep.cases=[{sampling.samples=25}, {sampling.samples=1000000}]"
    jobs = sweep(via, *NO_STEPS, cases, "sweep.grid.model.J=[0.8, 0.85]", "sweep.chain=model.J")
    jobs.submit()
    jobs.config.write_text("what is queued no longer depends on this")
    runs = list(jobs.wait("finished", "finished", "failed", "failed").values())
    assert runs[1]["origin"]["run"] == runs[0]["path"]
    assert "GB of memory" in runs[2]["reason"]
    assert f"grows from {runs[2]['name']}, which has not finished" in runs[3]["reason"]
    assert jobs.log(runs[2]["name"]).count("starting on") == 1
    assert "GB of memory" in support.cli("status", jobs.out).stdout

    shutil.copy(support.TINY, jobs.config)
    assert "2 finished, 0 already queued or running, 2 to submit" in jobs.submit().stdout


@pytest.mark.parametrize("via", ["sbatch", pytest.param("submitit", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_users_classes_run_as_submitted_and_match_exact_diagonalisation(sweep, via):
    """The files of docs/extending.md."""
    rungs = [2.0] if via == "sbatch" else [0.5, 2.0]
    jobs = sweep(via, f"sweep.grid={{'model.rung'={rungs}}}", sbatch={"hold": True})
    pages.write_examples(jobs.config.parent).rename(jobs.config)
    jobs.submit()
    for module in jobs.config.parent.glob("*.py"):
        module.write_text("raise SystemExit('edited after it was submitted')")
    subprocess.run(["scontrol", "release", *squeue("%i")], check=True)
    for rung, run in zip(rungs, jobs.wait(*["finished"] * len(rungs)).values(), strict=True):
        energy, on_a_rung = pages.ladder(rung)
        assert run["results"]["energy"]["mean"] == pytest.approx(energy, rel=1e-5)
        found = run["results"]["rung_energy"]
        assert abs(found["mean"] - on_a_rung) < 4 * found["error"] < 0.01


def test_a_resubmitted_run_takes_its_waiting_chain_along_within_the_queue_limit(sweep):
    chain = ("sweep.grid.model.J=[0.8, 0.85, 0.9]", "sweep.chain=model.J")
    jobs = sweep("sbatch", *chain, max_queued=2, sbatch={"begin": "now+1hour"})
    assert "1 held back" in jobs.submit(env={"SBATCH_ARRAY_INX": "0-2"}).stdout
    first, second = squeue("%i")
    subprocess.run(["scancel", first], check=True)
    jobs.submit()
    (parent, _), (child, waits_for) = (line.split() for line in squeue("%i %E"))
    assert child != second
    assert f"afterany:{parent}" in waits_for


def test_a_script_can_be_edited_and_submitted_by_hand(sweep):
    jobs = sweep(
        "sbatch",
        *NO_STEPS,
        "sweep.grid.model.J=[0.8, 0.85]",
        "sweep.chain=model.J",
        cpus_per_task=2,
    )
    commands = jobs.submit("--script-only").stdout
    assert (squeue("%i"), jobs.states()) == ([], ["pending"] * 2)
    for script in jobs.out.glob("jobs/*/job.sbatch"):
        edited = "#SBATCH -J mine --cpus-per-task=1"
        script.write_text(script.read_text().replace("#SBATCH --cpus-per-task=2", edited))
    subprocess.run(["bash", "-e"], input=commands, text=True, check=True)
    assert squeue("%j") == ["mine"] * 2
    assert jobs.status()["J=0.85"]["reason"] in ("after J=0.8", "None")
    jobs.wait("finished", "finished")


@pytest.mark.parametrize(
    ("via", "sbatch"),
    [
        ("sbatch", {}),
        ("submitit", {"gpus-per-task": 1}),
        pytest.param("submitit", {}, marks=pytest.mark.slow),
        pytest.param("sbatch", {"gpus-per-task": 1}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_each_rank_gets_its_own_gpu_and_a_job_that_finds_none_fails_at_once(sweep, via, sbatch):
    jobs = sweep(via, *NO_STEPS, gpus_per_node=2, sbatch=sbatch)
    jobs.submit(env={"JAX_PLATFORMS": ""})
    reason = jobs.wait("failed")["."]["reason"]
    assert re.search(r"has GPUs \(\w:0, \w:1\), and JAX finds none. Install", reason)
    assert "requeued" not in jobs.log()


@either_launcher
def test_a_wrong_mpi_plugin_fails_at_once_and_names_the_fix(sweep, via):
    jobs = sweep(via, nodes=2, mpi="pmi2")
    jobs.submit()
    assert "pmix" in jobs.wait("failed")["."]["reason"]
    assert "requeued" not in jobs.log()
    assert not list(jobs.out.glob("*.h5"))


def test_a_job_that_dies_without_a_word_has_failed(sweep):
    jobs = sweep("sbatch")
    jobs.site.write_text("setup = 'kill -9 $$'")
    jobs.submit()
    assert "without a word (FAILED)" in jobs.wait("failed")["."]["reason"]


@pytest.mark.parametrize(
    ("via", "changes", "site", "words"),
    [
        ("sbatch", [], {"partition": "nowhere"}, "partition"),
        ("submitit", [], {"nodes": 3}, "Slurm refuses"),
        ("sbatch", [], {"mpi": "pmx"}, "Valid choices"),
        ("submitit", [], {"node": 2}, "did you mean 'nodes'"),
        ("sbatch", ["sweep.grid.model.L=[4, 5]"], {}, "point L=5"),
        ("sbatch", ["sampling.samples=1e5"], {"memory_gb": 8}, "GB of memory"),
    ],
)
def test_bad_input_queues_and_writes_nothing(sweep, via, changes, site, words):
    jobs = sweep(via, *changes, **site)
    assert words in jobs.submit(status=2).stderr
    assert squeue("%i") == []
    assert not jobs.out.exists()


def test_login_commands_load_no_jax_or_mpi_and_ask_slurm_once(sweep, tmp_path):
    jobs = sweep("submitit", "sweep.grid.seed=[0, 1, 2, 3]", sbatch={"hold": True})
    (counting := tmp_path / "squeue").write_text(
        f'#!/bin/sh\necho >>"$0.calls"\nexec {shutil.which("squeue")} "$@"\n'
    )
    counting.chmod(0o755)
    env = {"PYTHONPROFILEIMPORTTIME": "1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    for arguments, calls in [
        (["plan", jobs.config, "--site", jobs.site], 0),
        (jobs.arguments, 0),
        (["status", jobs.out], 1),
        (["collect", jobs.out], 0),
        (["cancel", jobs.out], None),
    ]:
        (log := tmp_path / "squeue.calls").write_text("")
        imported = {
            x.split("|")[-1].strip() for x in support.cli(*arguments, env=env).stderr.splitlines()
        }
        assert "typer" in imported
        assert not imported & {"jax", "netket", "mpi4py", "mpi4jax"}
        assert calls in (None, len(log.read_text()))


@pytest.mark.parametrize("via", ["submitit", pytest.param("sbatch", marks=pytest.mark.slow)])
def test_the_jobs_of_a_renamed_sweep_are_found_and_save_into_it(sweep, via):
    changes = ("stages.0.steps=100000", "sweep.grid.seed=[0]")
    jobs = sweep(via, *changes, mishaps="dawdle@0", max_concurrent=1)
    jobs.submit()
    jobs.submit("--set", "sweep.grid.seed=[0, 1]")
    jobs.wait_until(lambda: "starting on" in jobs.log("seed=0"))
    (running, waiting), old = squeue("%i"), jobs.out
    jobs.rename("renamed")
    assert jobs.states() == ["running", "queued"]

    again = jobs.submit("--set", "sweep.grid.seed=[0, 1]").stdout
    assert "1 already queued or running, 1 to submit" in again
    kept, replaced = squeue("%i")
    assert kept == running
    assert replaced != waiting

    jobs.wait_until(lambda: "starting at step" in jobs.log("seed=0"))
    support.cli("cancel", jobs.out)
    assert (squeue("%i"), jobs.states()) == ([], ["stopped", "pending"])
    assert "; saved" in jobs.log("seed=0")
    assert not old.exists()


@pytest.mark.slow
@either_launcher
def test_a_job_finishes_in_a_renamed_sweep_and_one_that_waited_ends(sweep, via):
    jobs = sweep(via, *NO_STEPS, "sweep.grid.seed=[0, 1]", nodes=2, max_concurrent=1)
    jobs.submit()
    jobs.wait_until(lambda: "starting on" in jobs.log("seed=0"))
    old = jobs.out
    jobs.rename("renamed")
    assert "was renamed" in jobs.wait("finished", "pending")["seed=1"]["reason"]
    assert "Traceback" not in jobs.log("seed=0")
    assert not old.exists()


@pytest.mark.slow
def test_a_job_whose_sweep_is_renamed_as_it_starts_ends_at_once(sweep):
    jobs = sweep("submitit")
    renamed = jobs.out.with_name("renamed")
    setup = shlex.join(["mv", str(jobs.out), str(renamed)])
    jobs.site.write_text(f"setup = {json.dumps(setup)}\nsbatch.hold = true")
    jobs.submit()
    subprocess.run(["scontrol", "release", *squeue("%i")], check=True)
    jobs.wait_until(renamed.exists)
    old, jobs.out = jobs.out, renamed
    assert "was renamed" in jobs.wait("pending")["."]["reason"]
    assert "Loading pickle" not in jobs.log()
    assert not old.exists()


@pytest.mark.slow
def test_a_sweep_from_a_laptop_runs_and_is_changed_and_measured_by_jobs(sweep):
    jobs = sweep("sbatch", "sweep.grid.seed=[0, 1]", "stages.1.steps=2")
    here = jobs.out.parent
    commands = jobs.submit("--script-only", cwd=here, env={"PATH": ""}).stdout
    subprocess.run(["bash", "-e"], input=commands, text=True, check=True, cwd=here)
    jobs.wait("finished", "finished")

    jobs.submit("--set", "sampling.samples=30", "--where", "seed=1")
    assert [run["step"] for run in jobs.wait("finished", "finished").values()] == [6, 8]
    more = ["measure", jobs.out, "--observables", "total-spin", "--site", jobs.site]
    assert "2 to submit" in support.cli(*more).stdout
    assert "0 to submit" in support.cli(*more).stdout
    runs = jobs.wait("finished", "finished").values()
    assert [(run["step"], "total_spin_squared" in run["results"]) for run in runs] == [
        (6, True),
        (8, True),
    ]
    assert "2 finished" in jobs.submit().stdout

    support.cli("fourier", jobs.out, "--where", "seed=1", "--site", jobs.site, cwd=here)
    jobs.wait_until(lambda: not squeue("%i"))
    assert "== seed=1 ==\nstep 8" in next(here.glob("hpcnqs-jobs/*/output.txt")).read_text()


def test_a_job_asks_for_memory_and_some_can_be_cancelled_while_others_fail_in_their_setup(sweep):
    jobs = sweep("submitit", "sweep.grid.seed=[0, 1]")
    jobs.site.write_text("setup = 'module load nothing'\nsbatch.hold = true")
    jobs.submit()
    assert all(2000 < int(size.rstrip("M")) < 2500 for size in squeue("%m"))
    support.cli("cancel", jobs.out, "--where", "seed=0")
    subprocess.run(["scontrol", "release", *squeue("%i")], check=True)
    assert "at: module load nothing" in jobs.wait("pending", "failed")["seed=1"]["reason"]
