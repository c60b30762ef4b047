"""Calls to Slurm's commands. None needs sacct."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from hpcnqs.errors import InputError, RunError

_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_ENDED = (
    "COMPLETED",
    "CANCELLED",
    "FAILED",
    "TIMEOUT",
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "DEADLINE",
    "OUT_OF_MEMORY",
    "REVOKED",
)


class AbsentError(InputError):
    """This machine has no Slurm."""


class Job(NamedTuple):
    id: str  # 12, or 12_3 for a task of an array
    state: str
    reason: str
    folder: str  # its working directory

    @property
    def array(self) -> str:
        return self.id.partition("_")[0]

    @property
    def number(self) -> int:
        return int(self.id.partition("_")[2] or 0)

    @property
    def live(self) -> bool:
        return self.state not in _ENDED

    @property
    def waiting(self) -> bool:
        return self.state in _WAITING


def call(*command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    # A user's SQUEUE_* or SCANCEL_* would filter jobs away.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        return subprocess.run(
            command, input=stdin, env=env, capture_output=True, text=True, timeout=120
        )
    except FileNotFoundError:
        raise AbsentError(
            f"{command[0]} is not on PATH. Without Slurm, use `hpcnqs run`."
        ) from None
    except OSError as error:
        # Also what a search finds in a folder on PATH that is closed to the user.
        failure = AbsentError if isinstance(error, PermissionError) else RunError
        raise failure(f"cannot start {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} gave no answer in two minutes") from None


def output(*command: str) -> str:
    done = call(*command)
    if done.returncode:
        raise RunError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def _jobs(which: str) -> list[Job]:
    listing = output("squeue", "-h", "--all", "--array", "--states=all", which, "-o", "%i|%T|%r|%Z")
    return [Job(*line.split("|", 3)) for line in listing.splitlines() if line.count("|") >= 3]


def jobs_of(users: Iterable[int]) -> list[Job]:
    """Live and recently ended jobs, in one call."""
    listed = ",".join(map(str, users))
    return _jobs(f"--user={listed}") if listed else []


def this_job() -> Job:
    """In an array's last task, SLURM_JOB_ID would name the whole array."""
    env = os.environ
    if "SLURM_ARRAY_TASK_ID" in env:
        name = f"{env['SLURM_ARRAY_JOB_ID']}_{env['SLURM_ARRAY_TASK_ID']}"
    else:
        name = env["SLURM_JOB_ID"]
    return next(job for job in _jobs(f"--jobs={name}") if job.id == name)


class Cluster:
    """The limits and choices of the cluster at hand."""

    def __init__(self) -> None:
        settings = output("scontrol", "show", "config")
        limits = re.findall(r"(?:MaxArraySize\s*= |max_array_tasks=)(\d+)", settings)
        self.array_size = max(1, min(map(int, limits), default=1000))
        self._default_mpi = re.findall(r"MpiDefault\s*= (?!none|\(null\))(\S+)", settings)
        listed = call("srun", "--mpi=list")
        self._plugins = re.findall(r"\b(?:pmi\w+|none|cray_\w+)", listed.stdout + listed.stderr)

    def mpi_plugin(self, asked: str | None, ranks: int) -> str | None:
        if asked and asked not in self._plugins:
            valid = ", ".join(dict.fromkeys(self._plugins))
            raise InputError(f"mpi: srun has no plugin {asked!r}. Valid choices: {valid}")
        if asked or ranks == 1 or self._default_mpi:
            return asked
        return "pmix" if "pmix" in self._plugins and not shutil.which("mpichversion") else "pmi2"


def check(script: str) -> None:
    """Ask whether Slurm would accept a batch script, without queueing it."""
    done = call("sbatch", "--test-only", stdin=script)
    if done.returncode:
        asked = " ".join(line[8:] for line in script.splitlines() if line.startswith("#SBATCH"))
        raise InputError(f"Slurm refuses the site's settings: {done.stderr.strip()}\n  {asked}")
