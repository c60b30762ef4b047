"""What a week on a cluster does to jobs, done by a real Slurm."""

import contextlib
import json
import re
import signal
import subprocess

import numpy as np
import psutil
import pytest

import hpcnqs
from hpcnqs.store import files
from tests import support

pytestmark = pytest.mark.slurm
either_launcher = pytest.mark.parametrize(
    "via", ["sbatch", pytest.param("submitit", marks=pytest.mark.slow)]
)


@pytest.fixture(scope="session")
def on_two_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("direct")
    support.cli("run", support.TINY, "--out", folder, "--set", "sweep.grid.seed=[1, 0]", ranks=2)
    return folder


def assert_same_bits(folder, reference):
    np.testing.assert_equal(support.numbers(folder), support.numbers(reference))


@either_launcher
def test_five_signals_and_a_kill_change_no_bit_and_restart_no_sibling(sweep, via, on_two_ranks):
    """While starting, compiling, saving, optimising and measuring."""
    mishaps = "warn@0 warn-soon@2 warn@3 kill@4 warn-soon@4 warn@16"
    jobs = sweep(via, "sweep.grid.seed=[1, 0]", nodes=2, max_concurrent=1, mishaps=mishaps)
    jobs.submit()
    for name in jobs.wait("finished", "finished"):
        assert_same_bits(jobs.out / name, on_two_ranks / name)
    assert jobs.log("seed=1").count("starting on 2 rank(s)") == 1
    assert jobs.log("seed=0").count("requeued: SIGUSR2") == 5
    assert "requeued: srun exited with status 137" in jobs.log("seed=0")
    assert "requeued: SIGUSR2 at step 10" in jobs.log("seed=0")

    assert json.loads(support.cli("collect", jobs.out, "--json").stdout)["missing"] == {}
    table = files.read(jobs.out / "results.h5")["table"]
    assert list(table["seed"]) == [0, 1]
    assert table["energy"][0] == hpcnqs.load(on_two_ranks / "seed=0").results["energy"]["mean"]
    assert "2 finished, 0 already queued or running, 0 to submit" in jobs.submit().stdout
    assert {p.parent.name for p in jobs.out.rglob("*.pkl")} <= {"submitit"}


@either_launcher
@pytest.mark.slow
def test_real_time_limits_with_and_without_a_save_in_time(sweep, via):
    """A job that hangs misses Slurm's warning, and is killed at its limit."""
    warned, hung = (
        sweep(via, "stages.0.steps=100000", time="1", mishaps=mishaps)
        for mishaps in ("dawdle@0", "hang@2 dawdle@0")
    )
    for jobs in (hung, warned):
        jobs.submit()
    for jobs, cause in [(warned, "SIGUSR2"), (hung, "it hit the time limit")]:
        jobs.wait_until(lambda jobs=jobs: "resuming at step" in jobs.log())
        assert f"requeued: {cause}" in jobs.log()
        support.cli("cancel", jobs.out)
        assert jobs.states() == ["stopped"]


@pytest.mark.parametrize("via", ["submitit", pytest.param("sbatch", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_lost_node(sweep, via, slurm, on_two_ranks):
    jobs = sweep(via, nodes=2, mishaps="hang@5")
    jobs.submit()
    jobs.wait_until(lambda: "hanging" in jobs.log())
    on_b = {"SLURM_CONF": str(slurm / "slurm.conf"), "SLURMD_NODENAME": "b"}.items()
    everything = psutil.process_iter(["environ"])
    (orphan,) = [each for each in everything if on_b <= (each.info["environ"] or {}).items()]
    orphan.suspend()  # or it would spin in its collective
    psutil.Process(int((slurm / "b.pid").read_text())).send_signal(signal.SIGKILL)
    try:
        jobs.wait_until(lambda: "Slurm ended the job" in jobs.log())
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):  # nobody is left to end it
            orphan.parent().kill()  # its slurmstepd, which leaves a stale PMIx socket
            orphan.kill()
        subprocess.run(["/usr/sbin/slurmd", "-N", "b"], check=True)
    jobs.wait("finished")
    assert "resuming at step 2" in jobs.log()
    assert_same_bits(jobs.out, on_two_ranks / "seed=0")


@either_launcher
@pytest.mark.slow
def test_pre_emption_requeues_while_cancel_and_scancel_do_not(sweep, via):
    jobs = sweep(via, "stages.0.steps=100000", mishaps="dawdle@0")

    def wait_for_steps_in_start(number):
        jobs.wait_until(lambda: "stage 1/2" in "".join(jobs.log().split("starting on")[number:]))

    jobs.submit()
    wait_for_steps_in_start(1)
    urgent = ["sbatch", "-p", "urgent", "-N2", "--exclusive", "-o", "/dev/null", "--wrap", "true"]
    subprocess.run(urgent, check=True)
    wait_for_steps_in_start(2)
    assert re.search(r"SIGTERM at step (\d+); saved.*resuming at step \1 ", jobs.log(), re.DOTALL)

    support.cli("cancel", jobs.out)
    run = jobs.status()["."]
    assert (run["state"], run["reason"]) == ("stopped", "cancelled")
    assert f"SIGUSR2 at step {run['step']}; saved" in jobs.log()

    jobs.submit()
    wait_for_steps_in_start(1)
    subprocess.run(["scancel", jobs.status()["."]["job"]], check=True)
    assert jobs.wait("stopped")["."]["step"] >= run["step"]
    assert jobs.log().count("starting on") == 1
