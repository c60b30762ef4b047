"""What a sweep will cost, or what is left of it: the figures of a request for an allocation."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hpcnqs.calculation import cost, counterpart, remaining
from hpcnqs.calculation.assemble import assemble
from hpcnqs.calculation.compare import current
from hpcnqs.calculation.config import Config
from hpcnqs.cluster import footprint, rates
from hpcnqs.cluster.site import Resources, Site
from hpcnqs.cluster.target import Target
from hpcnqs.config import Request
from hpcnqs.config.user_code import UserCode
from hpcnqs.optimisers.cost import Work
from hpcnqs.parallel import cards
from hpcnqs.store import spent
from hpcnqs.store.digest import describe
from hpcnqs.store.folder import Folder
from hpcnqs.store.summary import quick_summary
from hpcnqs.sweeps.tasks import Task, tasks_with_configs
from hpcnqs.sweeps.where import Where

KINDS = ("gpu_hours", "core_hours", "node_hours")
_COMPILING_SECONDS = 60
METHOD = (
    "Time is the arithmetic of every step and of the measurement over a rank's rate, plus what it "
    "receives over `link_gb_per_second`. The low end has the best rate, and stages that end early. "
    "The high end has the worst rate, every stage in full, those that a target may add, and "
    "compiling. Ask for the high end. Finished runs under --out narrow the range."
)


def seconds(config: Config, work: Work, resources: Resources, gflops: float | None = None) -> float:
    computing = cost.flops(config, work, resources.cores) / (gflops or rates.rate(resources).usual)
    return (computing + work.traffic / resources.link_gb_per_second) / 1e9


def estimate(
    request: Request, site: Site, out: Path | None = None, where: Where | None = None
) -> dict[str, Any]:
    """With `out`, only the work that remains there. Nothing is written."""
    target = Target(request, out) if out else None
    campaign = target.campaign if target else None
    planned = tasks_with_configs(request, campaign, target.only if target else None)
    configs = {task.name: config for task, config in planned}
    tasks = [task for task, _ in planned]
    names = campaign.runs() if campaign else []
    stored = {name: campaign.summary(name, None, False) for name in names} if campaign else {}
    finished = rates.witnesses(list(stored.values()), request.code)
    if site == Site() and (gpus := [each.device for each in finished if each.device != "cpu"]):
        site = Site(gpus_per_node=1, card=cards.named_in(gpus[0]))  # it goes on as it began
    resources, runs = functools.cache(site.resources), []
    rate = functools.cache(lambda side, sites: rates.rate(resources(side), sites, finished))
    for task in where.tasks(tasks, campaign) if where else tasks:
        config, summary = configs[task.name], stored.get(task.name) or describe(None)
        source = configs.get(task.after or "") or _source(task, config, summary, request.code)
        speed = rate(task.side, config.model.sites)
        hours = [0.0] * 3
        if not task.finished:
            footprint.check_memory(task.name, config, resources(task.side))
            steps = remaining.steps_left(config, summary, source, task.changes > 0)
            hours = _hours(config, steps, resources(task.side), speed)
        runs.append(_run(task, config, resources(task.side), hours) | {"rate_from": speed.source})
    by_size = defaultdict(list)
    for run in sorted(runs, key=lambda run: run["sites"]):
        by_size[run["sites"]].append(run)
    sizes = [{"sites": sites} | _subtotal(alike) for sites, alike in by_size.items()]
    so_far = [spent.hours(summary) for summary in stored.values()]
    return _subtotal(runs) | {
        "runs": runs,
        "sizes": sizes,
        "spent": {kind: sum(each[kind] for each in so_far) for kind in KINDS[:2]} if out else None,
        "method": METHOD,
    }


def _source(task: Task, config: Config, summary: dict[str, Any], code: UserCode) -> Config | None:
    """The config of the run that `start.run` names."""
    if summary["config"]:
        stored = (summary["origin"] or {}).get("config")
    elif config.start.run and not task.after:
        path = Path(task.base) / Path(config.start.run).expanduser()
        stored = quick_summary(Folder(counterpart.folder_of(task.request(code), path)))["config"]
    else:
        return None
    return assemble(current(stored, code), code) if stored else None


def _hours(
    config: Config, steps: Sequence[remaining.Steps], resources: Resources, rate: rates.Rate
) -> list[float]:
    """The low end, those of the plan at the usual rate, and the high end."""
    ranks, is_small_slow = resources.ranks, not (resources.cores or rate.is_of_whole_runs)
    work = [cost.step(config, each.like, ranks) for each in steps]
    work += [cost.measurement(config, ranks), cost.lanczos(config, ranks)]
    counts = [*(each[1:] for each in steps), (1, 1, 1), (1, 1, 1)]
    low = usual = 0.0
    high = 0.0 if rate.is_of_whole_runs else _COMPILING_SECONDS
    for each, (fewest, planned, most) in zip(work, counts, strict=True):
        low += fewest * seconds(config, each, resources, rate.fastest)
        usual += planned * seconds(config, each, resources, rate.usual)
        slow = seconds(config, each, resources, rate.slowest)
        # A short step does not fill a GPU. This covers every step in docs/performance.md.
        high += most * (slow + is_small_slow * math.sqrt(slow))
    return [total / 3600 for total in (low, usual, high)]


def _run(task: Task, config: Config, resources: Resources, hours: list[float]) -> dict[str, Any]:
    gpus, ranks = 0 if resources.cores else resources.ranks, resources.ranks
    devices = zip(KINDS, (gpus, ranks * resources.cpus_per_task, resources.nodes), strict=True)
    run: dict[str, Any] = {
        "name": task.name,
        "after": task.after,
        "finished": task.finished,
        "sites": config.model.sites,
        "parameters": config.parameter_count,
        "ranks": ranks,
        "device": "cpu" if resources.cores else resources.card or rates.MEASURED_CARD,
        "memory_bytes": cost.memory(config, ranks, resources.cores).total,
        "host_memory_bytes": footprint.host_bytes(config, resources),
        "disk_bytes": footprint.disk_bytes(config),
    }
    low, usual, high = hours
    for kind, count in [("hours", 1), *devices]:
        run |= {kind: usual * count, f"{kind}_range": [low * count, high * count]}
    return run


def _subtotal(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    def each(key: str) -> Iterable[Any]:
        return (run[key] for run in runs)

    total: dict[str, Any] = {"count": len(runs), "finished": sum(each("finished"))}
    for kind in KINDS:
        ends = zip(*each(f"{kind}_range"), strict=True)
        total |= {kind: sum(each(kind)), f"{kind}_range": [sum(end) for end in ends]}
    total |= {key: max(each(key)) for key in ("ranks", "memory_bytes", "host_memory_bytes")}
    return total | {
        "disk_bytes": sum(each("disk_bytes")),
        "longest_hours": max(high for _, high in each("hours_range")),
        "devices": list(dict.fromkeys(each("device"))),
        "rates_from": list(dict.fromkeys(each("rate_from"))),
    }
