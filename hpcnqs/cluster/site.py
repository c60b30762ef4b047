"""Site files: where and on what a run is computed."""

import datetime
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hpcnqs.config.read import load
from hpcnqs.config.table import Count, Int, Table, Word, validate
from hpcnqs.errors import InputError, choices
from hpcnqs.parallel import cards

# Options of sbatch, and the keys of a site file that set them.
_KEY_FOR_OPTION = {
    "partition": "partition",
    "account": "account",
    "nodes": "nodes",
    "time": "time",
    "ntasks": "tasks_per_node",
    "ntasks-per-node": "tasks_per_node",
    "cpus-per-task": "cpus_per_task",
    "signal": "warning_seconds",
}
_RESERVED = (
    "array",
    "chdir",
    "dependency",
    "output",
    "error",
    "open-mode",
    "wrap",
    "clusters",
)
_RESERVED_FOR_SRUN = ("ntasks", "nodes", "ntasks-per-node", "export", "output", "error", "chdir")
_KEY_FOR_SRUN_OPTION = {"mpi": "mpi", "cpus-per-task": "cpus_per_task"}
STALL_SECONDS, STALL_VARIABLE = 1200, "HPCNQS_STALL_SECONDS"
_GPU_OPTIONS = {"gpus", "gpus-per-node", "gpus-per-task"}
_MEMORY_OPTIONS = {"mem", "mem-per-cpu", "mem-per-gpu"}
_USUAL_GPUS = 4  # of a node


def _time(value: Any) -> Any:
    """TOML reads 90 as a number, and 04:00:00 as a time of day."""
    return str(value) if type(value) in (int, datetime.time) else value


Lines = Annotated[list[str], BeforeValidator(lambda v: v.splitlines() if isinstance(v, str) else v)]


class Resources(Table):
    partition: str | None = None
    account: str | None = None
    nodes: Count = 1
    tasks_per_node: Count | None = None
    gpus_per_node: Annotated[Int, Field(ge=0)] = 0
    cpus_per_task: Count = 1
    time: Annotated[str, BeforeValidator(_time)] | None = None
    warning_seconds: Annotated[Int, Field(ge=1, le=65535)] | None = None
    mpi: str | None = None
    setup: Lines = []
    sbatch: dict[str, Any] = {}
    srun: dict[str, Any] = {}
    stall_seconds: Count = STALL_SECONDS
    card: Annotated[str, Word] | None = None
    memory_gb: Annotated[float, Field(gt=0)] | None = None  # of one rank; on a GPU, what JAX takes
    gflops: Annotated[float, Field(gt=0)] | None = None  # of one rank
    link_gb_per_second: Annotated[float, Field(gt=0)] = 10.0  # into one rank

    @property
    def ranks_per_node(self) -> int:
        return self.tasks_per_node or self.gpus_per_node or 1

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node

    @property
    def has_gpus(self) -> bool:
        extra = _by_long_names(self.sbatch)
        asks = _GPU_OPTIONS & extra.keys() or "gpu" in str(extra.get("gres", ""))
        return bool(self.gpus_per_node or asks)

    @property
    def cores(self) -> int:
        """That a rank computes on. With a GPU, 0."""
        return 0 if self.has_gpus else self.cpus_per_task

    def asking_for(self, host_bytes: int) -> "Resources":
        """With this much memory a node, unless the site file has its own word on that."""
        if _MEMORY_OPTIONS & _by_long_names(self.sbatch).keys():
            return self
        return self.model_copy(update={"sbatch": self.sbatch | {"mem": f"{host_bytes >> 20}M"}})

    @property
    def warning(self) -> int:
        """Seconds before the time limit at which a run is told to save."""
        if self.warning_seconds:
            return self.warning_seconds
        limit = _seconds(self.time) if self.time else None
        return min(600, max(limit // 6, 1)) if limit else 600

    @property
    def memory(self) -> int | None:
        """The bytes that a rank's own check will find, as far as the site tells."""
        told = [self.memory_gb * 1e9] if self.memory_gb else []
        if self.has_gpus:
            told += [cards.JAX_TAKES * cards.CARDS[self.card].bytes] if self.card else []
            return round(min(told) * cards.BESIDE_CHUNKS) if told else None
        options = _by_long_names(self.sbatch)
        for key, share in [("mem", 1 / self.ranks_per_node), ("mem-per-cpu", self.cpus_per_task)]:
            if size := _bytes(options.get(key)):
                told.append(size * share)
        return round(min(told)) if told else None

    def srun_options(self) -> dict[str, Any]:
        return _present({"mpi": self.mpi} | _by_long_names(self.srun))

    def options(self) -> dict[str, Any]:
        """For sbatch, by their long names."""
        extra = _by_long_names(self.sbatch)
        gres = [each for each in str(extra.pop("gres", "")).split(",") if each]
        asks_for_gpus = _GPU_OPTIONS & extra.keys() or any(each.startswith("gpu") for each in gres)
        if self.gpus_per_node and not asks_for_gpus:
            gres.append(f"gpu:{self.gpus_per_node}")
        options = {
            "partition": self.partition,
            "account": self.account,
            "nodes": self.nodes,
            "ntasks-per-node": self.ranks_per_node,
            "cpus-per-task": self.cpus_per_task,
            "gres": ",".join(gres) or None,
            "time": self.time,
            "signal": f"USR2@{self.warning}",
        } | extra
        return _present(options)


def _by_long_names(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("_", "-"): value for key, value in table.items()}


def _present(options: dict[str, Any]) -> dict[str, Any]:
    return {key: x for key, x in options.items() if x is not None and x is not False}


def _bytes(size: Any) -> int:
    """A size as Slurm spells it. 0 stands for all of a node, and here for an unknown size too."""
    found = re.fullmatch(r"([0-9]+)([KMGT]?)B?", str(size).upper())
    return int(found[1]) * 1024 ** (1 + "KMGT".index(found[2] or "M")) if found else 0


class Site(Resources):
    max_concurrent: Count | None = None
    max_queued: Count | None = None
    from_size: dict[str, Resources] = {}

    def resources(self, L: int) -> Resources:
        """With each `[from_size.N]` up to this L laid over the rest, in order of N."""
        tree = self.model_dump(include=set(Resources.model_fields))
        for size in sorted(self.from_size, key=int):
            if int(size) <= L:
                changes = self.from_size[size].model_dump(exclude_unset=True)
                tables = {name: tree[name] | changes.get(name, {}) for name in ("sbatch", "srun")}
                tree |= changes | tables
        return Resources(**tree)

    def on_card(self, card: str) -> "Site":
        """With this card at every size. A site without GPUs gets a usual node of them."""
        if (name := cards.named_in(card)) is None:
            raise InputError(f"--card: unknown name {card!r}; {choices(card, cards.CARDS)}")
        changes: dict[str, Any] = {"card": name}
        if name != self.card:  # these were another device's
            changes |= {"gflops": None, "memory_gb": None}
        if not self.has_gpus:
            changes |= {"gpus_per_node": _USUAL_GPUS, "tasks_per_node": None}
        sizes = {size: each.model_copy(update=changes) for size, each in self.from_size.items()}
        return self.model_copy(update={**changes, "from_size": sizes})


def read_site(path: Path | None) -> Site:
    if path is None:
        return Site()
    tree = load(path)
    try:
        site = validate(Site, tree)
        for size in site.from_size:
            if not re.fullmatch(r"[0-9]+", size):
                raise InputError(f"from_size.{size}: name the table for an L, as in [from_size.14]")
        for L in (0, *map(int, site.from_size)):
            _check(site.resources(L))
    except InputError as error:
        raise InputError(f"in the site file {path}:\n{error}") from None
    return site


def _seconds(time: str) -> int | None:
    """A time limit as Slurm spells it; None for no limit."""
    if time.lower() in ("unlimited", "infinite"):
        return None
    parts = re.fullmatch(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]+){0,2})", time)
    if not parts:
        raise InputError(
            f"time: write it as Slurm does, such as '1-12:00:00' or '90', not {time!r}"
        )
    days, clock = parts.groups()
    numbers = [int(n) for n in clock.split(":")]
    units = (3600, 60, 1) if days or len(numbers) == 3 else (60, 1)
    return 86400 * int(days or 0) + sum(n * u for n, u in zip(numbers, units, strict=False))


def _check(resources: Resources) -> None:
    if resources.gpus_per_node not in (0, resources.ranks_per_node):
        raise InputError("tasks_per_node: must equal gpus_per_node, since each rank takes one GPU")
    counted = re.search(r"\bgpu[^,]*:([0-9]+)(,|$)", resources.options().get("gres", ""))
    if counted and int(counted[1]) != resources.ranks_per_node:
        raise InputError(
            f"sbatch.gres: each rank takes one GPU, so set gpus_per_node = {counted[1]}"
        )
    if resources.time and 0 < (_seconds(resources.time) or 0) <= resources.warning:
        raise InputError(f"warning_seconds: must be shorter than time = {resources.time}")
    if resources.card and resources.card not in cards.CARDS:
        valid = choices(resources.card, cards.CARDS)
        raise InputError(
            f"card: unknown name {resources.card!r}; {valid}. For another, set memory_gb"
        )
    _check_options("sbatch", resources.sbatch, _KEY_FOR_OPTION, _RESERVED)
    _check_options("srun", resources.srun, _KEY_FOR_SRUN_OPTION, _RESERVED_FOR_SRUN)
    for key, value in (resources.options() | resources.srun_options()).items():
        if not str(value).isprintable():
            raise InputError(f"{key}: must be one line of text, not {value!r}")


def _check_options(
    table: str, options: dict[str, Any], own_keys: dict[str, str], reserved: tuple[str, ...]
) -> None:
    for key, value in options.items():
        name = key.replace("_", "-")
        if name in own_keys:
            raise InputError(f"{table}.{name}: set {own_keys[name]} above [{table}] instead")
        if name in reserved:
            raise InputError(
                f"{table}.{name}: hpcnqs would lose track of its jobs with this option"
            )
        if not re.fullmatch(r"[a-z][a-z0-9-]+", name) or not isinstance(value, str | int | float):
            raise InputError(f"{table}.{key}: write a long option without dashes, as in mem = '8G'")
