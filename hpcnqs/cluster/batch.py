"""One array's folder under `jobs/`: its frozen tasks, their logs, and how each last ended.

The folder is also the jobs' working directory. That is how they are found in the queue, so an
edited script submitted by hand is tracked like any other.
"""

import contextlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hpcnqs.cluster import slurm
from hpcnqs.cluster.tasks import Task
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign, batch_number


class Batch:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.campaign = Campaign(self.path.parent.parent)
        self.submitted, self.cancelled = self.path / "submitted", self.path / "cancelled"

    @classmethod
    def create(cls, campaign: Campaign, tasks: Sequence[Task]) -> "Batch":
        # With a random part, so that jobs left from a deleted sweep never find these tasks.
        number = max(map(batch_number, campaign.batches()), default=0) + 1
        batch = cls(campaign.path / "jobs" / f"{number:04d}-{secrets.token_hex(2)}")
        batch.path.mkdir(parents=True)
        files.write_json(batch.path / "tasks.json", {"tasks": [asdict(task) for task in tasks]})
        return batch

    @cached_property
    def tasks(self) -> list[Task]:
        return [Task(**task) for task in files.read_json(self.path / "tasks.json")["tasks"]]


class Slot(NamedTuple):
    """One task of a batch. It keeps two notes: `said` by its ranks, and `end` after them."""

    batch: Batch
    number: int

    @property
    def task(self) -> Task:
        return self.batch.tasks[self.number]

    def file(self, kind: str) -> Path:
        return self.batch.path / f"{self.number}.{kind}"

    def note(self, kind: str) -> dict[str, Any]:
        try:
            return json.loads(self.file(kind).read_bytes())
        except (OSError, ValueError):
            return {}

    def write(self, kind: str, **note: Any) -> None:
        with contextlib.suppress(OSError):  # on a full disk, `status` still has the run's folder
            files.replace(self.file(kind), json.dumps(note).encode(), durable=False)


class Submitted(NamedTuple):
    slot: Slot
    job: slurm.Job | None  # while Slurm remembers it

    @property
    def live(self) -> bool:
        return self.job is not None and self.job.live


def batches(campaign: Campaign) -> list[Batch]:
    return [Batch(path) for path in campaign.batches()]


def queue(among: Sequence[Batch]) -> list[Submitted]:
    """What Slurm knows of these batches, oldest first."""
    by_folder = {str(batch.path): batch for batch in among}
    jobs = slurm.jobs_of({batch.path.stat().st_uid for batch in among})
    return [
        Submitted(Slot(by_folder[job.folder], job.number), job)
        for job in sorted(jobs, key=lambda job: (len(job.array), job.array))
        if job.folder in by_folder and job.number < len(by_folder[job.folder].tasks)
    ]
