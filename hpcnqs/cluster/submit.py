"""Queue the runs of a sweep that are neither finished nor queued."""

import os
import pkgutil
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from hpcnqs.cluster import slurm
from hpcnqs.cluster.arrays import Array, arrays
from hpcnqs.cluster.batch import Batch, Submitted
from hpcnqs.cluster.requests import Requests
from hpcnqs.cluster.script import CONCLUDE, LAUNCH, Script
from hpcnqs.cluster.site import Site
from hpcnqs.cluster.target import Target, Work
from hpcnqs.config import Request
from hpcnqs.errors import RunError
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps.tasks import Task, check_unchanged


def submit(
    request: Request, site: Site, out: Path, via: str | None, say: Callable[[str], None]
) -> None:
    submit_work(Target(request, out), site, via, say)


def submit_work(work: Work, site: Site, via: str | None, say: Callable[[str], None]) -> None:
    """With no launcher in `via`, only write the scripts, and say the shell that submits them."""
    campaign = work.campaign
    requests = Requests(site, campaign.path, work.code, needs_slurm=via is not None)
    with work.claimed(requests.check, needs_slurm=via is not None) as (wanted, live):
        for task in wanted:
            if task.name in live:
                check_unchanged(live[task.name].slot.task, task, work.code)
        due, held = _due(wanted, live, campaign, requeue_waiting=via is not None)
        work.register([task for task in wanted if task.name not in live])
        room = max((site.max_queued or len(wanted) + len(live)) - len(live), 0)
        due, held = due[:room], held + len(due[room:])
        finished = sum(task.finished and task.name not in live for task in wanted)
        busy = len(wanted) - finished - len(due) - held
        say(f"# {finished} finished, {busy} already queued or running, {len(due)} to submit")
        if held:
            say(f"# {held} held back by max_queued, or by a run outside Slurm; submit later")
        if requests.is_for_elsewhere and due:
            say("# There is no Slurm here. Copy this folder to the cluster, and run these in it:")
        jobs = {name: each.job for name, each in live.items() if each.job}
        ids = {name: job.array for name, job in jobs.items()}
        grouped = arrays(due, ids, requests.array_size, site.max_concurrent)
        job_of = {name: job.id for name, job in jobs.items()}
        _queue(campaign, grouped, job_of, requests, via, say)


def _due(
    wanted: Sequence[Task], live: dict[str, Submitted], campaign: Campaign, requeue_waiting: bool
) -> tuple[list[Task], int]:
    """The tasks to queue, and how many cannot be yet. Takes out of `live` those it replaces."""
    due: dict[str | None, Task] = {}
    outside: set[str | None] = set()  # what Slurm cannot wait for
    held, stale = 0, []
    for task in wanted:
        if requeue_waiting and (queued := live.get(task.name)):
            # It would start in a folder that is gone, or waits for its neighbour's previous job.
            is_stale = queued.stranded or task.after in due
            if is_stale and queued.job and queued.job.waiting:
                stale.append(queued.job)
                del live[task.name]
        if task.finished or task.name in live:
            continue
        if (running := campaign.folder(task.name).is_running()) or task.after in outside:
            outside.add(task.name)
            held += not running
        else:
            due[task.name] = task
    if complaint := slurm.scancel(stale):
        raise RunError(f"scancel failed: {complaint}")
    return list(due.values()), held


def _queue(
    campaign: Campaign,
    grouped: Sequence[Array],
    job_of: dict[str, str],
    requests: Requests,
    via: str | None,
    say: Callable[[str], None],
) -> None:
    """`job_of` has the id of each queued run's own job, and gains those of the new ones."""
    ids: list[str] = []

    def waiting_for(jobs: Iterable[int | str]) -> str:
        named = sorted(ids[each] if isinstance(each, int) else each for each in jobs)
        return ":".join(["afterany", *named]) if named else ""

    for array in grouped:
        batch = Batch.create(campaign, array.tasks, requests.code, requests.is_for_elsewhere)
        script, L = requests.script(batch.path, array.tasks, array.at_once), array.tasks[0].side
        files.replace(batch.script, script.text().encode(), durable=False)
        # An array has one dependency, on whole arrays. Each task's own replaces that afterwards.
        own = [
            waiting_for([*array.room, *filter(None, [job_of.get(t.after or "")])])
            for t in array.tasks
        ]
        dependency = waiting_for(array.after) if len(own) > 1 else own[0]
        options = [f"--dependency={dependency}"] if dependency else []
        cluster = os.environ.get("SBATCH_CLUSTERS", "")
        if via is None:
            ids.append(f"${{job{len(ids) + 1}%;*}}")  # without the cluster's name
            path = shlex.quote(str(script.folder / batch.script.name))
            command = " ".join(["sbatch --parsable", *options, path])
            say(f"job{len(ids)}=$({command})")
        elif via == "submitit":
            ids.append(_by_submitit(script, dependency))
        else:
            number, cluster = slurm.sbatch(*options, str(batch.script))
            ids.append(number)
        if cluster:
            files.replace(batch.path / "cluster", cluster.encode())
        if via:
            batch.mark("submitted")
            say(f"job {ids[-1]}: {len(array.tasks)} run(s) of L = {L}; logs in {batch.path}")
        for place, (task, narrower) in enumerate(zip(array.tasks, own, strict=True)):
            job_of[task.name] = job = f"{ids[-1]}_{place}" if len(own) > 1 else ids[-1]
            if narrower != dependency:
                update = [
                    "scontrol",
                    *slurm.on(cluster),
                    "update",
                    f"JobId={job}",
                    f"Dependency={narrower}",
                ]
                if via is None:
                    say(" ".join(update))
                else:
                    slurm.call(*update)  # if it fails, the task only waits longer


def _enter(folder: str, number: int) -> None:
    """What submitit pickles. The runner is named and not imported, to keep it off login nodes."""
    pkgutil.resolve_name("hpcnqs.cli.job:run")(folder, number)
    sys.exit(0)  # or submitit would pickle a result, into a folder that may have been renamed


def _by_submitit(script: Script, dependency: str) -> str:
    import submitit

    options = script.options() | ({"dependency": dependency} if dependency else {})
    executor = submitit.SlurmExecutor(script.folder / "submitit", python=LAUNCH)
    executor.update_parameters(
        **dict.fromkeys(("job_name", "time", "wckey")),  # its defaults are not Slurm's
        additional_parameters={
            key: value.replace("\\", "\\\\") if isinstance(value, str) else value
            for key, value in options.items()
        },
        array_parallelism=script.at_once,
        setup=script.before(),
        teardown=[CONCLUDE],
        stderr_to_stdout=True,
        use_srun=False,
    )
    try:
        jobs = executor.map_array(_enter, [str(script.folder)] * script.tasks, range(script.tasks))
    except submitit.core.utils.FailedJobError as error:
        raise RunError(f"sbatch failed: {error}") from None
    return jobs[0].job_id.partition("_")[0]
