"""Work through a sweep in this process, or in this MPI job."""

import contextlib
from pathlib import Path
from typing import Any

from hpcnqs import comm
from hpcnqs.cluster.batch import batches, queue
from hpcnqs.cluster.tasks import Task, check_unchanged, tasks
from hpcnqs.config import Request
from hpcnqs.errors import HpcnqsError, RunError, Stopped
from hpcnqs.runner import run as runner
from hpcnqs.runner.own import Own
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Watcher
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.summary import glance


def run_task(campaign: Campaign, task: Task, watcher: Watcher, stop: Stop) -> None:
    folder = campaign.folder(task.name)

    def check_neighbour() -> None:
        if not folder.saved() and task.after and not glance(campaign.folder(task.after))["results"]:
            raise RunError(f"it grows from {task.after}, which has not finished")

    world = comm.world()
    try:
        world.on_root(check_neighbour)
        runner.run(task.request(), folder.path, Own(), watcher, stop)
    except HpcnqsError as error:
        # The run itself reports only what happens once it holds its folder.
        if world.rank == 0 and not (isinstance(error, Stopped) or error.transient):
            with contextlib.suppress(OSError):
                folder.path.mkdir(exist_ok=True)
            folder.report(state="failed", reason=str(error))
        raise


def run_all(request: Request, out: Path, watcher: Watcher, stop: Stop) -> dict[str, Any]:
    """Returns why each point that failed did so. The others run all the same."""
    world, campaign, failures = comm.world(), Campaign(out), {}
    watcher = watcher if world.rank == 0 else Watcher()
    with world.ending_together():
        due = world.on_root(lambda: _register(request, campaign))
        for number, task in enumerate(due, 1):
            watcher.say(f"run {number} of {len(due)}: {task.name}")
            try:
                run_task(campaign, task, watcher, stop)
            except Stopped:
                raise
            except Exception as error:  # one that only some ranks met has aborted them all by now
                failures[task.name] = str(error)
                watcher.say(f"{task.name} failed: {error}")
            runner.forget_compiled()
    return failures


def _register(request: Request, campaign: Campaign) -> list[Task]:
    tasks(request, campaign)  # before the folder is made
    with campaign.claimed():
        queued = {q.slot.task.name: q.slot.task for q in queue(batches(campaign)) if q.live}
        mine = []
        for task in tasks(request, campaign):
            if task.name in queued:
                check_unchanged(queued[task.name], task)
            else:
                mine.append(task)
        campaign.add({task.name: task.entry() for task in mine})
    # What failed before goes last, since under MPI it may abort the job again.
    late: set[str | None] = set()
    for task in mine:
        if task.after in late or campaign.folder(task.name).status().get("state") == "failed":
            late.add(task.name)
    return sorted((task for task in mine if not task.finished), key=lambda task: task.name in late)
