"""After a job's ranks have ended: say how, and requeue the task if it should go on."""

import contextlib
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from hpcnqs.cluster import slurm
from hpcnqs.cluster.batch import DISPLACED, END, PHASE, Slot, queue
from hpcnqs.errors import HpcnqsError, RunError, say
from hpcnqs.store import files
from hpcnqs.store.lock import Lock
from hpcnqs.store.summary import quick_summary
from hpcnqs.sweeps.tasks import progress

T = TypeVar("T")
_TURN_SECONDS = 300
_PAUSES = (1, 3, 10, 30, 60, 120)
# Starts in a row that may save no further work. Pre-emption is not the run's fault.
_IDLE_STARTS = {"signalled": 8, "crashed": 3}
_NO_MPI = (
    "MPI did not start under srun. Set `mpi` in the site file to the plugin that your MPI needs: "
    "'pmix' for Open MPI, 'pmi2' for MPICH and Intel MPI, 'cray_shasta' on a Cray"
)


def conclude(slot: Slot, status: int) -> str:
    """`status` is srun's. Returns the new state, unless the requeue ends this process first."""
    job = _patiently(slurm.this_job)
    try:
        state, reason = _record(slot, status, job)
    except HpcnqsError as error:
        if not error.transient or (job.state != "RUNNING" and job.reason != "TimeLimit"):
            raise
        state, reason = "queued", str(error)  # its next start finds out how far it has come
    outcome = "requeued" if state == "queued" else state
    say(f"job {job.id}: {outcome}: {reason}" if reason else f"job {job.id}: {outcome}")
    if state == "queued":
        _patiently(lambda: _go_on(slot, job))
    return state


def _go_on(slot: Slot, job: slurm.Job) -> None:
    """Where the cluster forbids requeueing, a new job takes this task's place."""
    try:
        slurm.output("scontrol", "requeue", job.id)
    except RunError as error:
        if not re.search("disabled|denied|not supported", str(error)):
            raise
        # On TERM the script concludes twice, and an sbatch that timed out may have been taken.
        with Lock(slot.file("lock"), _TURN_SECONDS).held():
            mine = (each.job for each in queue([slot.batch]) if each.slot == slot and each.live)
            known = [each.array for each in mine if each and each.id != job.id]
            _hand_on(job, known[0] if known else _successor(slot, job))


def _successor(slot: Slot, job: slurm.Job) -> str:
    slurm.forget_the_allocation()
    task = [f"--array={slot.number}"] if len(slot.batch.tasks) > 1 else []
    number, _ = slurm.sbatch(*task, f"--dependency=afterany:{job.id}", str(slot.batch.script))
    say(f"job {job.id} may not be requeued, so job {number} goes on with it")
    return number


def _hand_on(job: slurm.Job, successor: str) -> None:
    """Make the jobs that wait for this one wait for its successor too."""
    for name, dependency in slurm.waiting_for(job).items():
        if name.partition("_")[0] != successor:
            longer = f"Dependency={dependency},afterany:{successor}"
            if (done := slurm.call("scontrol", "update", f"JobId={name}", longer)).returncode:
                say(f"job {name} may start too early, and then fail: {done.stderr.strip()}")


def _record(slot: Slot, status: int, job: slurm.Job) -> tuple[str, str]:
    """Decide on the task's state and its reason, and leave them in its `end` note."""
    summary = quick_summary(slot.batch.campaign.folder(slot.task.name), correlations=False)
    before = slot.note(END)
    reached = progress(summary)
    kind, reason = classify(status, slot.note(PHASE), summary, job, first=not before)
    has_progressed = reached != before.get("reached", slot.task.reached)
    idle = [] if has_progressed else [*before.get("idle", []), kind]
    state = "queued" if kind in _IDLE_STARTS else kind
    if state == "queued" and slot.is_cancelled:
        state, reason = "stopped", "cancelled"
    elif state == "queued" and slot.batch.is_displaced:  # Slurm would start it in the old folder
        state, reason = "stopped", DISPLACED
    elif state == "queued" and idle.count(kind) >= _IDLE_STARTS[kind]:
        state = "failed"
        reason = f"{len(idle)} starts in a row saved no further work; the last: {reason}"
    stalls = before.get("stalls", 0) + slot.note(PHASE).get("has_stalled", False)
    slot.write(END, state=state, reason=reason, reached=reached, idle=idle, stalls=stalls)
    with contextlib.suppress(OSError):  # the next start removes it too
        files.remove(slot.file(PHASE))
    return state, reason


def classify(
    status: int, reported: dict[str, Any], summary: dict[str, Any], job: slurm.Job, first: bool
) -> tuple[str, str]:
    """A final state or a key of `_IDLE_STARTS`, with its cause."""
    phase = reported.get("phase")
    if phase == "finished":  # srun can exit with 0 from a step that it failed to launch
        return "finished", ""
    if phase == "failed":  # hpcnqs itself gave up, and would again
        return "failed", reported["reason"]
    if job.reason == "TimeLimit":
        return "signalled", "it hit the time limit"
    if job.state != "RUNNING":
        return "stopped", "Slurm ended the job: it was cancelled or pre-empted, or lost a node"
    if phase == "stopped":
        return "signalled", reported["reason"]
    if phase == "joining" and first:
        return "failed", _NO_MPI
    known = summary["reason"] if summary["state"] == "failed" else None
    return "crashed", reported.get("reason") or known or f"srun exited with status {status}"


def _patiently(ask: Callable[[], T]) -> T:
    """A busy controller times out, above all when a whole array meets its limit at once."""
    for pause in _PAUSES:
        with contextlib.suppress(RunError):
            return ask()
        time.sleep(pause)
    return ask()
