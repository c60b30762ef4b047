"""Calls to Slurm's commands. None needs sacct."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hpcnqs.errors import InputError, RunError

_WAITING = (
    *("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"),
    "EXPEDITING",
)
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

ARRAY_SIZE = 1000  # unless the cluster tells its own


class AbsentError(InputError):
    """This machine has no Slurm."""


class Job(NamedTuple):
    id: str  # 12, or 12_3 for a task of an array
    state: str
    reason: str
    folder: str  # its working directory
    cluster: str = ""  # if it is not the one that Slurm's commands ask by themselves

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


def on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def scancel(jobs: Sequence[Job], *options: str) -> str:
    """What it complained of, if anything."""
    complaints = []
    for cluster in {job.cluster for job in jobs}:
        done = call(
            "scancel", *on(cluster), *options, *(j.id for j in jobs if j.cluster == cluster)
        )
        complaints += [done.stderr.strip()] if done.returncode else []
    return "; ".join(complaints)


def sbatch(*arguments: str) -> tuple[str, str]:
    """The new job's number, and its cluster where Slurm names one."""
    number, _, cluster = output("sbatch", "--parsable", *arguments).strip().partition(";")
    return number, cluster


def _listing(fields: str, *which: str) -> list[list[str]]:
    lines = output("squeue", "-h", "--all", "--array", *which, "-o", fields).splitlines()
    bars = fields.count("|")
    return [line.split("|", bars) for line in lines if line.count("|") >= bars]


def _jobs(which: str, cluster: str = "") -> list[Job]:
    listing = _listing("%i|%T|%r|%Z", "--states=all", which, *on(cluster))
    return [Job._make([*fields, cluster]) for fields in listing]


def jobs_of(users: Iterable[int], cluster: str = "") -> list[Job]:
    """Live and recently ended jobs, in one call."""
    listed = ",".join(map(str, users))
    return _jobs(f"--user={listed}", cluster) if listed else []


def waiting_for(job: Job) -> dict[str, str]:
    """The jobs that depend on this one or on its array, each with its whole dependency."""
    listing = _listing("%i|%E", "--states=PENDING", f"--user={os.getuid()}")
    plain = {name: re.sub(r"\(\w+\)|_\*", "", dependency) for name, dependency in listing}
    mine = {job.id, job.array}
    return {name: text for name, text in plain.items() if mine & set(re.findall("[0-9_]+", text))}


def forget_the_allocation() -> None:
    """Its variables would change the srun of a job that is submitted from it.

    SLURM_MPI_TYPE is the site's choice, unless an srun has set it for this shell.
    """
    kept = "CONF|CLUSTERS$" + ("" if "SLURM_STEP_ID" in os.environ else "|MPI_TYPE$")
    for name in filter(re.compile(f"SLURM_(?!{kept})").match, list(os.environ)):
        del os.environ[name]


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
        self.array_size = max(1, min(map(int, limits), default=ARRAY_SIZE))
        self._default_mpi = re.findall(r"MpiDefault\s*= (?!none|\(null\))(\S+)", settings)
        listed = call("srun", "--mpi=list")
        self._plugins = re.findall(r"\b(?:pmi\w+|none|cray_\w+)", listed.stdout + listed.stderr)

    def mpi_plugin(self, asked: str | None, ranks: int) -> str | None:
        if asked and asked not in self._plugins:
            valid = ", ".join(dict.fromkeys(self._plugins))
            raise InputError(f"mpi: srun has no plugin {asked!r}. Valid choices: {valid}")
        if asked or ranks == 1 or self._default_mpi or "SLURM_MPI_TYPE" in os.environ:
            return asked
        library = _mpi_library()
        if "CRAY" in library and "cray_shasta" in self._plugins:
            return "cray_shasta"
        is_of_mpich = re.search("MPICH|MVAPICH|Intel", library)
        return "pmix" if "pmix" in self._plugins and not is_of_mpich else "pmi2"


def node_bytes(partition: str | None) -> int:
    """The memory of its largest node, or 0 if Slurm does not tell."""
    listed = call("sinfo", "-h", "--Node", "-o", "%P %m").stdout
    nodes = re.findall(r"^(\S+?)(\*?) +(\d+)", listed, re.MULTILINE)
    wanted = (partition or os.environ.get("SBATCH_PARTITION", "")).split(",")
    sizes = (int(m) for name, default, m in nodes if (name in wanted if any(wanted) else default))
    return max(sizes, default=0) << 20


def _mpi_library() -> str:
    """The one that mpi4py loads. It is asked in a process of its own, and is not started."""
    ask = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; "
    return call(sys.executable, "-c", ask + "print(MPI.Get_library_version())").stdout


def _has_nodes_out_of_service() -> bool:
    return bool(
        call("sinfo", "-h", "--states=down,drain,maint,reserved", "-o", "%N").stdout.strip()
    )


def check(script: str) -> None:
    """Ask whether Slurm would accept a batch script, without queueing it."""
    done = call("sbatch", "--test-only", stdin=script)
    # It also refuses a good script while its nodes are drained. Then submitting must tell.
    if "not available" in done.stderr and _has_nodes_out_of_service():
        return
    if done.returncode:
        asked = " ".join(line[8:] for line in script.splitlines() if line.startswith("#SBATCH"))
        raise InputError(f"Slurm refuses the site's settings: {done.stderr.strip()}\n  {asked}")
