"""What `--out` names for `run` and `submit`: a whole sweep, or one run of one."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from hpcnqs.cluster import batch, slurm
from hpcnqs.config import Request
from hpcnqs.store import nesting
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.sweeps.tasks import Task, tasks


class Target:
    def __init__(self, request: Request, out: Path) -> None:
        self.request, self.campaign = request, Campaign(Folder.for_writing(out).path)
        self.only: str | None = None  # the name of that one run
        path, is_sweep = self.campaign.path, "sweep" in request.given
        if "sweep" in nesting.kinds(path.parent):
            around = Campaign(path.parent)
            # A single run that was submitted with a list of its own keeps that, and its jobs.
            if path.name in around.points() if is_sweep else not self.campaign.points():
                self.campaign, self.only = around, path.name
        if not (is_sweep and self.only):
            nesting.check(path, "sweep" if is_sweep else "run")

    @contextlib.contextmanager
    def claimed(
        self, check: Callable[[list[Task]], None] = lambda _: None, needs_slurm: bool = False
    ) -> Iterator[tuple[list[Task], dict[str, batch.Submitted]]]:
        """The tasks, and the live jobs by run, while no other command changes the sweep."""

        def checked() -> list[Task]:
            check(wanted := tasks(self.request, self.campaign, self.only))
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
