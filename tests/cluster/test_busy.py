"""What keeps a campaign's GPUs at work, on a real Slurm."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

import hpcnqs
from tests import support
from tests.cluster.conftest import SCRIPT, first_port
from tests.cluster.test_submit import NO_STEPS, squeue

pytestmark = pytest.mark.slurm

AS_NOBODY = """
set -e
for name in python libraries source; do mkdir $name; mount --bind "$1" $name; shift; done
export PYTHONPATH=$PWD/source:$PWD/libraries LD_LIBRARY_PATH=$PWD/python/lib
export HOME=$PWD SLURM_CONF=$PWD/slurm/slurm.conf
unset JAX_COMPILATION_CACHE_DIR
exec setpriv --reuid=nobody --regid=nogroup --clear-groups bash -ec '
    trap "$0 stop slurm" EXIT
    $0 start slurm $1
    $2 -m hpcnqs submit source/tests/data/tiny.toml --site site.toml --out run "${@:3}"
    while [ -n "$(squeue -h)" ]; do sleep 1; done' "$@"
"""


@pytest.mark.slow
def test_a_frozen_rank_is_noticed_and_the_task_goes_on_in_a_successor(sweep):
    """The cluster forbids requeueing, and the chain's next run must wait for the successor."""
    changes = "sweep.grid.model.J=[0.8, 0.85]", "sweep.chain=model.J", *NO_STEPS[1:]
    site = {"nodes": 2, "stall_seconds": 40, "sbatch": {"no-requeue": True}}
    jobs = sweep("submitit", *changes, "stages=[{steps=2}]", mishaps="hang@2", **site)
    jobs.submit()
    jobs.wait("finished", "finished")
    assert "no step has ended for" in jobs.log("J=0.8")
    assert "may not be requeued, so job" in jobs.log("J=0.8")
    assert jobs.log("J=0.8").count("starting on") == 2


@pytest.mark.parametrize("how", [(), ("--script-only",)])
def test_a_chained_run_waits_only_for_its_own_neighbour(sweep, how):
    grid = "sweep.grid.model.J=[0.8, 0.85]", "sweep.grid.seed=[0, 1]", "sweep.chain=model.J"
    jobs = sweep("sbatch", *grid, sbatch={"begin": "now+1hour"})
    printed = jobs.submit(*how).stdout
    if how:
        subprocess.run(["bash", "-e"], input=printed, text=True, check=True)
    waits_for, runs = dict(line.split() for line in squeue("%i %E")), jobs.status()
    for seed in (0, 1):
        first, second = (runs[f"J={J}_seed={seed}"]["job"] for J in (0.8, 0.85))
        assert waits_for[second] == f"afterany:{first}(unfulfilled)"


def test_runs_can_be_queued_while_the_nodes_are_drained(sweep):
    jobs = sweep("sbatch")
    subprocess.run(["scontrol", "update", "NodeName=a,b", "State=DRAIN", "Reason=x"], check=True)
    try:
        assert subprocess.run(["sbatch", "--test-only", "--wrap", "true"]).returncode
        jobs.submit()
        assert squeue("%i") == [jobs.status()["."]["job"]]
        support.cli("cancel", jobs.out)
    finally:
        subprocess.run(["scontrol", "update", "NodeName=a,b", "State=RESUME"], check=True)


def test_an_ordinary_user_starts_the_cluster_and_runs_on_two_nodes():
    """Python and the clone may lie in root's home, so they are mounted where the user can read."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:  # slurmctld ends late
        shutil.chown(home, "nobody")
        Path(home, "site.toml").write_text("nodes = 2\nsrun.label = true")
        shown = sys.base_prefix, sysconfig.get_path("purelib"), support.ROOT
        python = Path(home, "python", Path(sys.executable).resolve().relative_to(sys.base_prefix))
        script = Path("source", SCRIPT.relative_to(support.ROOT))
        arguments = *shown, script, first_port() + 5, python, *support.settings(*NO_STEPS)
        command = ["unshare", "--mount", "bash", "-c", AS_NOBODY, "-", *map(str, arguments)]
        subprocess.run(command, cwd=home, env=dict(os.environ), check=True, timeout=400)
        log = next(Path(home).glob("run/jobs/*/0.log")).read_text()
        assert "0: starting on 2 rank(s)" in log
        assert hpcnqs.load(Path(home, "run")).state == "finished", log
        assert Path(home, "run", "result.h5").owner() == "nobody"
        assert list(Path(home).glob("run/jobs/compiled-*/*"))
