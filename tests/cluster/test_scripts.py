"""Job scripts that are written without Slurm, and run by bash with stand-ins for its commands."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hpcnqs.cluster import slurm
from hpcnqs.cluster.requests import Requests
from hpcnqs.cluster.site import Site
from hpcnqs.cluster.status import status
from hpcnqs.cluster.submit import submit
from hpcnqs.config import read
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps.tasks import tasks
from tests import support

BASH, PATH = shutil.which("bash"), os.environ["PATH"]


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    (folder := tmp_path / "laptop").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", "")
    return folder


def scripts(site, *settings):
    said = []
    submit(read(support.TINY, settings), site, Path("my runs"), None, said.append)
    return said, sorted(Path("my runs").glob("jobs/*/job.sbatch"))


def megabytes(script):
    return int(*re.findall(r"#SBATCH --mem=(\d+)M", script.read_text()))


def test_a_script_asks_for_what_its_runs_need_unless_the_site_does(laptop):
    cases = "sweep.cases=[{}, {model.L=6, sampling.samples=8000}]"
    said, (small, large) = scripts(Site(tasks_per_node=2), cases)
    assert "no Slurm here" in said[1] and f"sbatch --parsable '{small}'" in said[2]
    assert 2 * 1000 < megabytes(small) < 2 * 2500
    assert megabytes(large) > 2 * 4 * 16000**2 * 8 / 2**20  # two ranks' Gram matrices
    assert str(laptop) not in small.read_text() and sys.executable not in small.read_text()
    for own in ({"mem_per_cpu": "4G"}, {"mem": False}):
        shutil.rmtree("my runs")
        assert "--mem=" not in scripts(Site(sbatch=own))[1][-1].read_text()


@pytest.mark.parametrize(("node", "asked"), [(2000, "--mem=1800M"), (1, None)])
def test_it_asks_for_no_more_than_a_node_has(monkeypatch, tmp_path, node, asked):
    def call(*command, stdin=""):
        printed = f"big 900000\nusual* {node}\n" if command[0] == "sinfo" else ""
        return subprocess.CompletedProcess(command, 0, printed, "")

    monkeypatch.setattr(slurm, "call", call)
    request = read(support.TINY)
    requests = Requests(Site(), tmp_path, request.code, needs_slurm=True)
    requests.check(wanted := tasks(request, None))
    found = re.findall(r"--mem=\w+", requests.script(tmp_path, wanted, 1).text())
    assert found == [asked] * bool(asked)


@pytest.mark.parametrize(
    ("setup", "failing"),
    [
        (["module load cuda/99", "echo next"], "module load cuda/99"),
        (["module() { false; return 3; }", "module load cuda"], "status 3"),
        (["set -e", "source nowhere.sh"], "source nowhere.sh"),
        (["set -u", "echo $UNSET"], "echo $UNSET"),
        (["[ -f x ] && source x", "echo 'false; true' >fine.sh", "source fine.sh"], None),
    ],
)
def test_a_failing_setup_line_stops_the_job_with_its_reason(laptop, setup, failing):
    _, (script,) = scripts(Site(setup=setup))
    cluster = Path(shutil.move(laptop, laptop.with_name("cluster")))
    for name in ("srun", "python"):
        (cluster / name).write_text(f'#!/bin/sh\necho "{name} $*" >>"{cluster}/started"\n')
        (cluster / name).chmod(0o755)
    env = {"PATH": f"{cluster}:{PATH}", "SLURM_SUBMIT_DIR": str(cluster)}
    with (log := cluster / "log").open("w") as file:  # the script's helper would hold a pipe open
        done = subprocess.run([BASH, cluster / script], env=env, stdout=file, stderr=file)
    (row,) = status(Campaign(cluster / "my runs"), pytest.fail)
    if failing:
        assert (done.returncode, (cluster / "started").exists()) == (1, False)
        assert row["state"] == "failed"
        assert failing in row["reason"] and log.read_text().endswith(f"{row['reason']}\n")
    else:
        assert f"job run {cluster / script.parent}" in (cluster / "started").read_text()
        assert row["state"] == "pending"


def test_any_command_that_computes_can_be_a_job(laptop):
    shutil.copy(support.TINY, "-my $config.toml")
    words = ["exact", "--json", "--set", "sector.sz=7", "--script-only", "--", "-my $config.toml"]
    command = support.cli(*words).stdout.split()
    assert command[0] == "sbatch"
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{PATH}", "SLURM_SUBMIT_DIR": "."}
    subprocess.run([BASH, command[1]], env=env, check=True)
    found = json.loads(Path(command[1]).with_name("output.json").read_text())
    assert (found["states"], found["config"]["sector"]["sz"]) == (16, 7)
