"""Work through a sweep in this process, or in this MPI job."""

import contextlib
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hpcnqs.calculation import planning
from hpcnqs.cluster.target import Work
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import HpcnqsError, RunError, Stopped, transient
from hpcnqs.parallel import comm
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Watcher
from hpcnqs.solver import run as solver
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.summary import quick_summary
from hpcnqs.sweeps.tasks import Task, check_unchanged


class Unfinished(NamedTuple):
    """Why each point that `run_all` did not finish is so, by name."""

    failed: dict[str, str]
    left: dict[str, str]  # with nothing wrong with them


def run_task(campaign: Campaign, task: Task, code: UserCode, watcher: Watcher, stop: Stop) -> None:
    """Rank 0 must be following the campaign."""
    folder, world = campaign.folder(task.name), comm.world()

    def locate() -> tuple[Path, Path]:
        if task.after and not folder.saved() and not _has_result(campaign, task.after):
            error = RunError(f"it grows from {task.after}, which has not finished")
            raise transient(error) if campaign.folder(task.after).is_running() else error
        with campaign.reading():
            return folder.path, campaign.path.resolve()

    try:
        out, sweep_folder = world.on_root(locate)
        solver.run(task.request(code, sweep_folder), out, watcher, stop)
    except HpcnqsError as error:
        # The run itself reports only what happens once it holds its folder.
        if world.rank == 0 and not (isinstance(error, Stopped) or error.transient):
            with contextlib.suppress(OSError, HpcnqsError):
                if not folder.is_running():
                    files.make_folder(folder.path)
                    folder.report(
                        state="failed", reason=str(error), spent=folder.status().get("spent", {})
                    )
        raise


def _has_result(campaign: Campaign, name: str) -> bool:
    summary = quick_summary(folder := campaign.folder(name))
    if "earlier" in summary:
        return planning.standing_result(folder, summary["config"]) is not None
    return bool(summary["results"])


def run_all(target: Work, watcher: Watcher, stop: Stop) -> Unfinished:
    """A point that fails, or that another process has, stops no other."""
    world, campaign, failed = comm.world(), target.campaign, {}
    watcher = watcher if world.rank == 0 else Watcher()
    with world.ending_together(), contextlib.ExitStack() as stack:
        due, left = world.on_root(lambda: _register(target))
        world.on_root(lambda: stack.enter_context(campaign.followed()))
        passing: set[str | None] = set(left)  # whose chains wait, and have not failed
        for number, task in enumerate(due, 1):
            watcher.say(f"run {number} of {len(due)}: {task.name}")
            try:
                if not (reason := world.on_root(partial(_must_wait, campaign, task, passing))):
                    run_task(campaign, task, target.code, watcher, stop)
            except Stopped:
                raise
            except Exception as error:  # one that only some ranks met has aborted them all by now
                if not (reason := world.on_root(partial(_taken, campaign, task))):
                    failed[task.name] = str(error)
                    watcher.say(f"{task.name} failed: {error}")
                if getattr(error, "transient", False):
                    passing.add(task.name)
            if reason:
                left[task.name] = reason
                passing.add(task.name)
                watcher.say(f"{task.name} is left: {reason}")
            solver.forget_compiled()
        return world.on_root(lambda: Unfinished(_still(campaign, failed), _still(campaign, left)))


def _must_wait(campaign: Campaign, task: Task, passing: set[str | None]) -> str | None:
    if task.after and not campaign.folder(task.name).saved():
        is_coming = task.after in passing or campaign.folder(task.after).is_running()
        if is_coming and not _has_result(campaign, task.after):
            return f"it waits for {task.after}"
    return _taken(campaign, task)


def _taken(campaign: Campaign, task: Task) -> str | None:
    is_running = campaign.summary(task.name, None)["state"] == "running"
    return "another process is running it" if is_running else None


def _still(campaign: Campaign, reasons: dict[str, str]) -> dict[str, str]:
    """Without the runs that others have finished meanwhile."""
    points = campaign.points() if reasons else {}
    states = {name: campaign.summary(name, points.get(name))["state"] for name in reasons}
    return {name: reason for name, reason in reasons.items() if states[name] != "finished"}


def _register(target: Work) -> tuple[list[Task], dict[str, str]]:
    """The tasks to work through, and those that are left to Slurm."""
    campaign, mine, left = target.campaign, [], {}
    with target.claimed() as (wanted, live):
        for task in wanted:
            if task.name in live:
                check_unchanged(live[task.name].slot.task, task, target.code)
                left[task.name] = "it is in Slurm's queue"
            else:
                mine.append(task)
        target.register(mine)
    # What failed before goes last, since under MPI it may abort the job again.
    late: set[str | None] = set()
    for task in mine:
        if task.after in late or campaign.folder(task.name).status().get("state") == "failed":
            late.add(task.name)
    due = [task for task in mine if not task.finished]
    return sorted(due, key=lambda task: task.name in late), left
