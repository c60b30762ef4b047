"""What each job asks Slurm for, once the runs are known to fit it."""

import functools
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from hpcnqs.calculation.assemble import assemble
from hpcnqs.cluster import footprint, slurm
from hpcnqs.cluster.script import Script
from hpcnqs.cluster.site import Resources, Site
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.sweeps.tasks import Task

_USABLE = 0.9  # of a node's memory, since Slurm may keep some for the system
_LEAST_NODE = 2**30  # a smaller figure means that Slurm was not told its nodes' memory


class Requests:
    def __init__(self, site: Site, folder: Path, code: UserCode, needs_slurm: bool) -> None:
        if not str(folder).isprintable() or {"%", "\\"} & set(str(folder)):
            raise InputError(f"--out: Slurm misreads a path with %, \\ or a line break: {folder}")
        if re.search(",|^all$", os.environ.get("SBATCH_CLUSTERS", "")):
            raise InputError(
                "SBATCH_CLUSTERS: name one, since jobs can wait only for those beside them"
            )
        _clean_environment(site)
        self.code, self._site, self._folder, self._needs_slurm = code, site, folder, needs_slurm
        self._host_bytes: dict[str, int] = {}  # by run
        self.resources = functools.cache(self._resources)
        self._node_bytes = functools.cache(slurm.node_bytes)

    @functools.cached_property
    def _cluster(self) -> slurm.Cluster | None:
        try:
            return slurm.Cluster()
        except slurm.AbsentError:
            if self._needs_slurm:
                raise
            return None

    @property
    def is_for_elsewhere(self) -> bool:
        return self._cluster is None

    @property
    def array_size(self) -> int:
        return self._cluster.array_size if self._cluster else slurm.ARRAY_SIZE

    def _resources(self, side: int) -> Resources:
        asked = self._site.resources(side)
        if self._cluster is None:
            return asked
        return asked.model_copy(update={"mpi": self._cluster.mpi_plugin(asked.mpi, asked.ranks)})

    def check(self, wanted: Sequence[Task]) -> None:
        """Whether the runs fit their resources, and Slurm takes those."""
        by_side: dict[int, list[Task]] = {}
        for task in wanted:
            resources = self.resources(task.side)
            if not task.finished:
                config = assemble(task.config, self.code)
                footprint.check_memory(task.name, config, resources)
                self._host_bytes[task.name] = footprint.host_bytes(config, resources)
                by_side.setdefault(task.side, []).append(task)
        for tasks in by_side.values() if self._cluster else ():
            slurm.check(self.script_for(self._folder / "jobs" / "0", self._for_all(tasks)).text())

    def with_memory(self, resources: Resources, need: int) -> Resources:
        """No more than a node has: the estimate is generous, and the job has its own check."""
        if self._cluster is None:
            return resources.asking_for(need)
        if (node := self._node_bytes(resources.partition)) < _LEAST_NODE:
            return resources
        return resources.asking_for(min(need, round(_USABLE * node)))

    def _for_all(self, tasks: Sequence[Task]) -> Resources:
        need = max(self._host_bytes[task.name] for task in tasks)
        return self.with_memory(self.resources(tasks[0].side), need)

    def script(self, folder: Path, tasks: Sequence[Task], at_once: int) -> Script:
        return self.script_for(folder, self._for_all(tasks), len(tasks), at_once)

    def script_for(
        self, folder: Path, resources: Resources, tasks: int = 1, at_once: int = 1
    ) -> Script:
        if self._cluster:
            return Script(folder, tasks, at_once, resources, sys.executable, Path.cwd())
        return Script(Path(os.path.relpath(folder)), tasks, at_once, resources, None, None)


def _clean_environment(site: Site) -> None:
    """An allocation's variables would change the new jobs' srun, and SBATCH_* beat a script."""
    sizes = (0, *map(int, site.from_size))
    options = {key for L in sizes for key in site.resources(L).options()}
    options |= {"output", "error", "array-inx", "no-requeue"}
    if "time" in options:
        options.add("timelimit")
    beaten = {f"SBATCH_{key.upper().replace('-', '_')}" for key in options}
    for name in beaten & os.environ.keys():
        del os.environ[name]
    slurm.forget_the_allocation()
