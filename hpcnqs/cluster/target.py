"""What a command computes in a folder: a whole sweep, some of its points, or one run."""

import abc
import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hpcnqs.calculation.measuring import More
from hpcnqs.cluster import batch, slurm
from hpcnqs.config import Request
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError, say
from hpcnqs.store import nesting
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.sweeps import measuring
from hpcnqs.sweeps.tasks import Task, tasks
from hpcnqs.sweeps.where import Where


class Work(abc.ABC):
    campaign: Campaign
    code: UserCode
    only: str | None = None  # the name of the one run that the user gave in place of its sweep

    @abc.abstractmethod
    def tasks(self) -> list[Task]: ...

    def register(self, due: Sequence[Task]) -> None:
        """List in the sweep what is asked of these."""
        self.campaign.add({task.name: task.entry() for task in due})

    @contextlib.contextmanager
    def claimed(
        self, check: Callable[[list[Task]], None] = lambda _: None, needs_slurm: bool = False
    ) -> Iterator[tuple[list[Task], dict[str, batch.Submitted]]]:
        """The tasks, and the live jobs by run, while no other command changes the sweep."""

        def checked() -> list[Task]:
            check(wanted := self.tasks())
            return wanted

        first = [] if self.campaign.points() else checked()  # before the folder is made
        with self.campaign.claimed():
            # The queue first: a run that finishes in between then counts as queued, not as missing.
            try:
                live = batch.live(self.campaign)
            except slurm.AbsentError:
                if needs_slurm:
                    raise
                live = {}
            yield (first if first and not self.campaign.points() else checked()), live


class Target(Work):
    """What `--out` names for `run`, `submit` and `plan`."""

    def __init__(self, request: Request, out: Path, where: Where | None = None) -> None:
        self.request, self.code, self._where = request, request.code, where
        self.campaign = Campaign(Folder.for_writing(out).path)
        path, is_sweep = self.campaign.path, "sweep" in request.given
        if "sweep" in nesting.kinds(path.parent):
            around = Campaign(path.parent)
            # A single run that was submitted with a list of its own keeps that, and its jobs.
            if path.name in around.points() if is_sweep else not self.campaign.points():
                self.campaign, self.only = around, path.name
        if not (is_sweep and self.only):
            nesting.check(path, "sweep" if is_sweep else "run")

    def tasks(self) -> list[Task]:
        every = tasks(self.request, self.campaign, self.only)
        return self._where.tasks(every, self.campaign) if self._where else every


class Measuring(Work):
    """What `measure` adds to a sweep, or to one run under Slurm."""

    def __init__(self, path: Path, where: Where, more: More, code: UserCode) -> None:
        self.campaign, self.code = Campaign(Folder.for_writing(path).path), more.naming(code)
        self._more, self.names = more, where.names(self.campaign)
        around, name = Campaign(self.campaign.path.parent), self.campaign.path.name
        is_in_a_sweep = self.names == ["."] and "sweep" in nesting.kinds(around.path)
        if is_in_a_sweep and not self.campaign.points():
            self.campaign, self.only, self.names = around, name, [name]

    def tasks(self) -> list[Task]:
        found, untrained = measuring.tasks(self.campaign, self.names, self._more, self.code)
        if not found:
            raise InputError(f"no run to measure in {self.campaign.path} has finished training")
        if untrained:
            self.names = [task.name for task in found]
            say(f"{len(untrained)} run(s) have not finished training, such as {untrained[0]}")
        return found

    def register(self, due: Sequence[Task]) -> None:
        """Each keeps its place in a chain. A mere folder of runs does not become a sweep."""
        listed = self.campaign.points()
        entries = {
            task.name: task.entry() | {"after": listed.get(task.name, {}).get("after")}
            for task in due
            if task.name in listed or task.name == "."
        }
        if entries:
            self.campaign.add(entries)
