"""The steps that a run has yet to take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hpcnqs.calculation import cost, growth
from hpcnqs.calculation.config import Config

_EARLIEST = 0.3  # of its steps, where a stage may end early


class Steps(NamedTuple):
    like: int  # the stage whose step costs as much
    fewest: float
    planned: float  # with each of the config's own stages in full
    most: float  # and with those of its target


def steps_left(
    config: Config, summary: Mapping[str, Any], source: Config | None, is_changed: bool
) -> list[Steps]:
    """For a run as far as `summary` says, which grows from one with the config `source`."""
    position, own = summary.get("saved_step", 0), len(config.stages)
    racing, further = _racing(config, summary), _further_levels(config, summary)
    is_continuing = source is not None and growth.is_same_system(config, source)
    if source:
        skipped = config.every_stage[: growth.first_stage(config, source)]
        position = max(position, sum(stage.steps for stage in skipped))
    cap = config.target.max_steps if config.target else None
    allowed = cap - summary["step"] if cap else float("inf")
    found, end = [], 0
    for number, stage in enumerate(config.every_stage):
        end += stage.steps
        steps = min(max(end - position, 0), stage.steps, max(allowed, 0))
        allowed -= steps
        if number >= own:
            found.append(Steps(number, 0, 0, steps))
            continue
        like = own - 1 if is_continuing else number  # it is projected from its first step
        steps += further * (steps if is_changed else stage.steps)
        steps += 0 if is_continuing else racing[number]
        may_end_early = bool(stage.least_gain or config.target)
        found.append(Steps(like, steps * (_EARLIEST if may_end_early else 1), steps, steps))
    return found


def _racing(config: Config, summary: Mapping[str, Any]) -> list[float]:
    """By stage, the steps of the other starts."""
    has_a_winner = summary.get("measured") or "earlier" in summary or summary.get("changes")
    untried = 0 if has_a_winner else 1 - len(summary.get("trials", ())) / len(config.priors())
    in_all = zip(cost.steps_by_stage(config), config.stages, strict=True)
    return [max(untried, 0) * (steps - config.sector.levels * each.steps) for steps, each in in_all]


def _further_levels(config: Config, summary: Mapping[str, Any]) -> int:
    """Those that are still to be trained. One that has begun counts in full."""
    if summary.get("saved_step", 0) < config.steps:
        return config.sector.levels - 1
    if summary["results"] or "earlier" in summary:
        return 0
    return config.sector.levels - max(len(summary.get("further_steps", ())), 1)


def measuring_flops(config: Config, cores: int) -> float:
    """Of all ranks together."""
    parts = cost.measurement(config, 1), cost.lanczos(config, 1)
    return sum(cost.flops(config, work, cores) for work in parts)
