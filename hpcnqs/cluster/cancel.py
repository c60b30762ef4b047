"""Take a sweep's jobs out of the queue, letting those that run save first."""

import time
from collections.abc import Callable, Sequence

from hpcnqs.cluster import slurm
from hpcnqs.cluster.batch import CANCELLED, Batch, Submitted, batches, queue
from hpcnqs.errors import RunError
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps.where import Where

_POLL_SECONDS = 2.0


def cancel(
    campaign: Campaign, patience: float, say: Callable[[str], None], where: Where | None = None
) -> None:
    names = set((where or Where(())).names(campaign))  # refuses a folder that holds no sweep

    def picked(among: Sequence[Batch]) -> list[Submitted]:
        return [each for each in queue(among) if each.live and each.slot.task.name in names]

    with campaign.claimed():
        live = picked(batches(campaign))
        affected = list(dict.fromkeys(each.slot.batch for each in live))
        # Jobs look for these before they start or requeue.
        marks = {(slot.batch, slot.mark if where else CANCELLED) for slot, _, _ in live}
        for batch, mark in marks:
            batch.mark(mark)
        say(f"cancelling {len(live)} job(s); those that run will save first")
        deadline = time.monotonic() + patience
        # Again and again, since a job may be starting or requeuing at any moment.
        while jobs := [each.job for each in picked(affected) if each.job]:
            if waiting := [job for job in jobs if job.waiting]:
                # With that filter, scancel takes all waiting tasks of an array for one of them.
                slurm.scancel(waiting, *([] if where else ["--state=PENDING"]))
            if running := [job for job in jobs if not job.waiting]:
                if time.monotonic() > deadline:
                    say(f"{len(running)} job(s) did not save in time, and lose their latest steps")
                    if complaint := slurm.scancel(running):
                        raise RunError(f"scancel failed: {complaint}")
                    return
                slurm.scancel(running, "--signal=USR2")
            time.sleep(_POLL_SECONDS)
        for batch, mark in marks:
            files.remove(batch.path / mark)
        say("all have stopped; submit again to resume")
