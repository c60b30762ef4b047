"""One array's folder under `jobs/`: its frozen tasks, their logs, and how each last ended.

The folder is also the jobs' working directory. They are found in the queue by its name, so an
edited script submitted by hand is tracked like any other, and so is a sweep that was renamed.
"""

import contextlib
import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hpcnqs.cluster import slurm
from hpcnqs.config.user_code import UserCode
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign, batch_number
from hpcnqs.sweeps.tasks import Task

PHASE, END, SETUP = "said", "end", "setup"  # of a slot's notes, which job scripts know too
CANCELLED = "cancelled"  # the mark of a whole batch
DISPLACED = "its sweep was renamed or copied after it was submitted; submit again"


class Batch:
    def __init__(self, path: str | Path) -> None:
        path = Path(path).resolve()
        self.campaign, self.name = Campaign(path.parent.parent), path.name

    @classmethod
    def create(
        cls, campaign: Campaign, tasks: Sequence[Task], code: UserCode, will_move: bool = False
    ) -> "Batch":
        """`will_move` tells that the sweep is yet to be copied to its cluster."""
        # With a random part, so that jobs left from a deleted sweep never find these tasks.
        number = max(map(batch_number, campaign.batches()), default=0) + 1
        batch = cls(campaign.path / "jobs" / f"{number:04d}-{secrets.token_hex(2)}")
        files.make_folder(batch.path)
        for name, content in code.contents().items():
            files.make_folder((copy := batch.path / "source" / name).parent)
            files.replace(copy, content)
        where = {"path": str(batch.path), "inode": batch.stat.st_ino}
        if will_move:  # a job works from inside the sweep's folder
            where = {}
            tasks = [replace(t, base=os.path.relpath(t.base, campaign.path)) for t in tasks]
        files.write_json(batch.path / "tasks.json", where | {"tasks": [vars(t) for t in tasks]})
        return batch

    @property
    def path(self) -> Path:
        return self.campaign.path / "jobs" / self.name

    @cached_property
    def _frozen(self) -> dict[str, Any]:
        return files.read_json(self.path / "tasks.json")

    @cached_property
    def tasks(self) -> list[Task]:
        return [Task(**task) for task in self._frozen["tasks"]]

    def code(self, task: Task) -> UserCode:
        """The user's classes as they were when this was submitted."""
        return UserCode.named_in(task.config, self.path / "source")

    @cached_property
    def stat(self) -> os.stat_result:
        with self.campaign.reading():
            return files.patiently(self.path.stat)

    def has(self, name: str) -> bool:
        """Whether it holds a file, such as the marks `submitted` and `cancelled`."""
        with self.campaign.reading():
            return files.exists(self.path / name)

    def mark(self, name: str) -> None:
        files.patiently((self.path / name).touch)

    @property
    def script(self) -> Path:
        return self.path / "job.sbatch"

    @property
    def cluster(self) -> str:
        """The one that took it, where Slurm has several."""
        with self.campaign.reading():
            return (files.read_if_there(self.path / "cluster") or b"").decode().strip()

    @property
    def is_displaced(self) -> bool:
        """Whether it was renamed or copied after it was submitted. Format 1 does not tell."""
        return "path" in self._frozen and not self.is_at(self._frozen["path"])

    def is_at(self, place: str) -> bool:
        found = _stat(place)
        return found is not None and os.path.samestat(found, self.stat)

    def was_at(self, place: str) -> bool:
        """Renaming keeps a folder's inode, and copying does not."""
        if "inode" in self._frozen:
            return self._frozen["inode"] == self.stat.st_ino
        return _stat(place) is None


def _stat(place: str) -> os.stat_result | None:
    with files.explaining(f"cannot read {place}"):
        return files.stat(Path(place))


class Slot(NamedTuple):
    """One task of a batch. Its ranks keep a note of their phase, and its script one of the end."""

    batch: Batch
    number: int

    @property
    def task(self) -> Task:
        return self.batch.tasks[self.number]

    def file(self, kind: str) -> Path:
        return self.batch.path / f"{self.number}.{kind}"

    def note(self, kind: str) -> dict[str, Any]:
        with self.batch.campaign.reading():
            content = files.read_if_there(self.file(kind))
        try:
            return json.loads(content or "{}")
        except ValueError:  # it is not synced, so a node's crash may garble it
            return {}

    @property
    def mark(self) -> str:
        """That which cancels this task alone."""
        return f"{self.number}.{CANCELLED}"

    @property
    def is_cancelled(self) -> bool:
        return self.batch.has(CANCELLED) or self.batch.has(self.mark)

    @property
    def failed_setup(self) -> str:
        with self.batch.campaign.reading():
            return (files.read_if_there(self.file(SETUP)) or b"").decode(errors="replace").strip()

    def write(self, kind: str, **note: Any) -> None:
        with contextlib.suppress(OSError):  # on a full disk, `status` still has the run's folder
            files.replace(self.file(kind), json.dumps(note).encode(), durable=False)


class Submitted(NamedTuple):
    slot: Slot
    job: slurm.Job | None  # while Slurm remembers it
    stranded: bool = False  # its folder has been renamed, so it can run on but not start

    @property
    def live(self) -> bool:
        return self.job is not None and self.job.live


def batches(campaign: Campaign) -> list[Batch]:
    return [Batch(path) for path in campaign.batches()]


def queue(among: Sequence[Batch]) -> list[Submitted]:
    """What Slurm knows of these batches, oldest first."""
    by_name, is_at, was_at = {b.name: b for b in among}, cache(Batch.is_at), cache(Batch.was_at)
    users, found = {batch.stat.st_uid for batch in among}, []
    jobs = [
        job for each in {batch.cluster for batch in among} for job in slurm.jobs_of(users, each)
    ]
    for job in sorted(jobs, key=lambda job: (len(job.array), job.array)):
        batch = by_name.get(Path(job.folder).name)
        if batch is None or job.number >= len(batch.tasks):
            continue
        if (in_place := is_at(batch, job.folder)) or was_at(batch, job.folder):
            found.append(Submitted(Slot(batch, job.number), job, stranded=not in_place))
    return found


def live(campaign: Campaign) -> dict[str, Submitted]:
    """The runs that are queued or running, by name."""
    return {each.slot.task.name: each for each in queue(batches(campaign)) if each.live}
