"""What a Slurm job calls: `run BATCH` on each rank, then `conclude BATCH STATUS` in its script."""

import os
import sys

from hpcnqs.cli.main import exit_status
from hpcnqs.cluster import requeue
from hpcnqs.cluster.batch import PHASE, Batch, Slot
from hpcnqs.errors import HpcnqsError, Stopped, say
from hpcnqs.parallel import comm, launcher
from hpcnqs.runner import progress
from hpcnqs.runner.stop import Stop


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

    if launcher.detect().tasks > 1:
        slot.write(PHASE, phase="joining")  # a wrong plugin can kill us inside MPI_Init
    world = comm.world()
    world.on_root(lambda: _begin(slot))
    run_task(slot.batch.campaign, slot.task, slot.batch.code(slot.task), progress.LogLines(), stop)
    world.on_root(lambda: slot.write(PHASE, phase="finished"))


def _begin(slot: Slot) -> None:
    if slot.batch.has("cancelled"):
        raise Stopped(f"cancelled before it began ({slot.batch.path / 'cancelled'})")
    slot.write(PHASE, phase="running")
    say(f"starting on {launcher.detect().tasks} rank(s), for {slot.task.name}")


if __name__ == "__main__":
    action, path, *status = sys.argv[1:]
    index = int(os.environ.get("SLURM_ARRAY_TASK_ID", 0))
    if action == "run":
        run(path, index)
    else:
        with exit_status():
            state = requeue.conclude(Slot(Batch(path), index), int(status[0]))
        sys.exit({"finished": 0, "failed": 1}.get(state, Stopped.status))
