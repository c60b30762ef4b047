"""What a Slurm job calls: `run BATCH` on each rank, then `conclude BATCH STATUS` in its script."""

import contextlib
import functools
import os
import sys
import threading
from typing import NoReturn

from hpcnqs.cli.main import exit_status
from hpcnqs.cluster import requeue
from hpcnqs.cluster.batch import END, PHASE, Batch, Slot
from hpcnqs.cluster.site import STALL_SECONDS, STALL_VARIABLE
from hpcnqs.errors import HpcnqsError, Stopped, say
from hpcnqs.parallel import comm, compile_cache, launcher
from hpcnqs.runner import progress
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watchdog import Watchdog

_LAST_WORDS_SECONDS, _MOST_DOUBLINGS = 10, 3


def run(folder: str, number: int) -> None:
    (stop := Stop()).install()
    with exit_status():
        slot = Slot(Batch(folder), number)
        with slot.batch.campaign.followed():
            try:
                _run(slot, stop)
            except HpcnqsError as error:
                if comm.rank() == 0:
                    phase = "stopped" if isinstance(error, Stopped) else "failed"
                    phase = "crashed" if error.transient else phase
                    slot.write(PHASE, phase=phase, reason=str(error))
                raise


def _run(slot: Slot, stop: Stop) -> None:
    from hpcnqs.cli.sweeps import run_task

    # Each stall doubles it, in case the run is only slow.
    doublings = min(slot.note(END).get("stalls", 0), _MOST_DOUBLINGS)
    patience = float(os.environ.get(STALL_VARIABLE, STALL_SECONDS)) * 2**doublings
    stop.watchdog = Watchdog(patience, functools.partial(_abort, slot))
    stop.watchdog.start()
    if launcher.detect().tasks != 1:
        slot.write(PHASE, phase="joining")  # a wrong plugin can kill us inside MPI_Init
    world = comm.world()
    world.on_root(lambda: _begin(slot, world.size))
    with contextlib.suppress(OSError):  # it only saves time
        compile_cache.keep_under(slot.batch.path.parent, world)
    run_task(slot.batch.campaign, slot.task, slot.batch.code(slot.task), progress.LogLines(), stop)
    world.on_root(lambda: slot.write(PHASE, phase="finished"))


def _abort(slot: Slot, reason: str) -> NoReturn:
    """srun then kills the other ranks, and the script requeues the task."""
    threading.Timer(_LAST_WORDS_SECONDS, os._exit, [1]).start()  # writing may freeze too
    say(f"error on rank {comm.rank()}: {reason}")
    slot.write(PHASE, phase="crashed", reason=reason, has_stalled=True)
    os._exit(1)


def _begin(slot: Slot, ranks: int) -> None:
    if slot.is_cancelled:
        raise Stopped(f"cancelled before it began (see the marks in {slot.batch.path})")
    slot.write(PHASE, phase="running")
    say(f"starting on {ranks} rank(s), for {slot.task.name}")


if __name__ == "__main__":
    action, path, *status = sys.argv[1:]
    index = int(os.environ.get("SLURM_ARRAY_TASK_ID", 0))
    if action == "run":
        run(path, index)
    else:
        with exit_status():
            state = requeue.conclude(Slot(Batch(path), index), int(status[0]))
        sys.exit({"finished": 0, "failed": 1}.get(state, Stopped.status))
