"""How fast a rank computes: from finished runs, from the site file, or from its kind of device."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from hpcnqs.calculation.assemble import assemble
from hpcnqs.calculation.compare import current
from hpcnqs.calculation.remaining import measuring_flops
from hpcnqs.cluster.site import Resources
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.parallel import cards

# In GFLOP/s, as `bench` counts them. docs/performance.md has the measurements.
CORE_GFLOPS, GPU_GFLOPS, MEASURED_CARD = 120.0, 32_000.0, "h100"
_SLOWER_CORE, _FASTER_CORE = 0.4, 1.5  # without AVX-512 or on a small lattice, and the best seen
_SLOWER, _FASTER = 0.7, 1.6  # than a rate that was measured on another calculation
_LEEWAY = 1.25  # around the rates that like runs had
_TELLING_SECONDS = 1200
_MOST_WITNESSES = 20  # of one size


class Rate(NamedTuple):
    """GFLOP/s of one rank."""

    slowest: float
    usual: float
    fastest: float
    source: str
    is_of_whole_runs: bool = False  # and so has their compiling, waiting and traffic in it


class Witness(NamedTuple):
    """A finished run."""

    sites: int
    gflops: float  # of one GPU or core
    device: str
    seconds: float


def witnesses(summaries: Sequence[dict[str, Any]], code: UserCode) -> list[Witness]:
    found: dict[tuple[int, str], list[Witness]] = {}
    for summary in summaries:
        if not (summary["results"] and summary.get("flops")):
            continue
        device, ranks = summary["versions"]["device"], summary["versions"]["ranks"]
        alike = found.setdefault((summary["sites"], device), [])
        gpus, cores = summary["devices"]["gpus"], summary["devices"]["cores"]
        if len(alike) == _MOST_WITNESSES or (gpus and device == "cpu"):
            continue
        try:
            config = assemble(current(summary["config"], code), code)
        except InputError:  # it has a class that this config does not name
            continue
        flops = summary["flops"] + measuring_flops(config, 0 if gpus else round(cores / ranks))
        gflops = flops / summary["seconds"] / (gpus or cores) / 1e9
        alike.append(Witness(summary["sites"], gflops, device, summary["seconds"]))
    return [each for alike in found.values() for each in alike]


def rate(resources: Resources, sites: int = 0, finished: Sequence[Witness] = ()) -> Rate:
    alike = [each for each in finished if (each.device == "cpu") == bool(resources.cores)]
    if same_size := [each for each in alike if each.sites == sites]:
        return _as_they_had(resources, same_size)
    assumed = _assumed(resources)
    # A short run has spent its time compiling, and tells nothing of another size.
    if not (alike := [each for each in alike if each.seconds > _TELLING_SECONDS]):
        return assumed
    nearest = min((each.sites for each in alike), key=lambda n: abs(math.log(n / sites)))
    had = _as_they_had(resources, [each for each in alike if each.sites == nearest])
    if nearest < sites:  # a larger run fills its device better
        return had._replace(fastest=max(had.fastest, assumed.fastest))
    return had._replace(slowest=had.slowest * (sites / nearest) ** 2)


def _as_they_had(resources: Resources, finished: Sequence[Witness]) -> Rate:
    slow, fast = [], []
    for each in finished:
        card, devices = cards.named_in(each.device), resources.cores or 1
        least, most = cards.speeds(resources.card, card) if resources.card and card else (1, 1)
        slow.append(each.gflops * devices * least)
        fast.append(each.gflops * devices * most)
    usual = math.sqrt(statistics.median(slow) * statistics.median(fast))
    source = f"{len(finished)} finished run(s) of {finished[0].sites} sites"
    return Rate(min(slow) / _LEEWAY, usual, max(fast) * _LEEWAY, source, is_of_whole_runs=True)


def _assumed(resources: Resources) -> Rate:
    if given := resources.gflops:
        return Rate(_SLOWER * given, given, _FASTER * given, "the site file")
    if usual := CORE_GFLOPS * resources.cores:
        return Rate(_SLOWER_CORE * usual, usual, _FASTER_CORE * usual, "an EPYC core")
    card = resources.card or MEASURED_CARD
    slowest, fastest = (GPU_GFLOPS * speed for speed in cards.speeds(card, MEASURED_CARD))
    source = "an H100" + ("" if card == MEASURED_CARD else ", scaled by published peaks")
    return Rate(slowest, math.sqrt(slowest * fastest), fastest, source)
