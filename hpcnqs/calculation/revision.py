"""Changing your mind: the settings that a run takes over in its stride, and goes on training with.

All functions here work on configs as they are stored.
"""

import re
from collections.abc import Mapping
from typing import Any

from hpcnqs.calculation import checks, compare
from hpcnqs.calculation.assemble import assemble
from hpcnqs.calculation.config import Config
from hpcnqs.config.read import Request, assign, copied
from hpcnqs.errors import InputError
from hpcnqs.store.records import Record

Tree = dict[str, Any]
Changes = dict[str, list[Any]]  # by key: its value before and after
_OF_TRAINING = re.compile(
    r"sampling\.(samples|power|sweeps)$|optimizer\.(?!name$)|stages\.\d+\.shift$"
)
_LEAST_SHARE = 5  # a change is followed by at least a fifth of the run's steps


def may_change(key: str, config: Config) -> bool:
    """Whether a run can take another value of this dotted key, if not every value."""
    table, _, name = key.partition(".")
    if table == "ansatz":
        return name in config.ansatz.free_in_growing
    return bool(_OF_TRAINING.match(key)) and not (table == "sampling" and config.sampling.exact)


def _settings(tree: Mapping[str, Any]) -> Tree:
    """Those that training goes by. A rate's schedule counts as one."""
    tables = {name: tree[name] for name in ("ansatz", "sampling", "optimizer")}
    for number, stage in enumerate(tree["stages"]):
        tables[f"stages.{number}"] = {"steps": stage["steps"], "shift": stage.get("shift")}
    return {f"{name}.{key}": x for name, table in tables.items() for key, x in table.items()}


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Changes:
    before, after = _settings(old), _settings(new)
    shared = (key for key in before if key in after and key != "sampling.chunk")
    return {key: [before[key], after[key]] for key in shared if before[key] != after[key]}


def trains_alike(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    return all(map(_is_length, differences(old, new)))


def _is_length(key: str) -> bool:
    return key.startswith("stages.") and key.endswith(".steps")


def _with(tree: Tree, values: Mapping[str, Any]) -> Tree:
    tree = copied(tree)
    for key, value in values.items():
        assign(tree, key, value)
    tree["stages"] = [{k: v for k, v in each.items() if v is not None} for each in tree["stages"]]
    return tree


def _is_set(key: str, value: Any, request: Request) -> bool:
    """A line that is only missing changes nothing. A job's config has been through this."""
    if request.chosen or (key.startswith("stages.") and value is not None):
        return True
    own = "optimizer.shift" if key.startswith("stages.") else key
    return any(compare.is_under(each, [own]) for each in compare.flatten(request.given))


def with_one_shift(asked: Tree, old: Tree, request: Request) -> Tree:
    """A shift that the user chooses holds in all the default stages, as it does in a new run."""
    shift = compare.flatten(request.given).get("optimizer.shift")
    if shift in (None, old["optimizer"].get("shift")) or "stages" in request.given:
        return asked
    without = {f"stages.{number}.shift": None for number in range(len(asked["stages"]))}
    return _with(asked, without | request.stage_settings)


def keeping_earlier_changes(asked: Tree, old: Tree, stored: Record, request: Request) -> Tree:
    """The config from before a change still stands for the run, and does not undo it."""
    kept, last = {}, len(old["stages"]) - 1
    is_short = sum(stage["steps"] for stage in asked["stages"][: last + 1]) < stored.position
    for key, (now, wanted) in differences(old, asked).items():
        had = [change["keys"][key][0] for change in stored.changes if key in change["keys"]]
        if not had:
            continue
        if _is_length(key):
            is_stale = wanted <= max(had) or (is_short and key == f"stages.{last}.steps")
        else:
            only_grows = key == "sampling.samples" or key.startswith("ansatz.")
            is_stale = not _is_set(key, wanted, request) or (only_grows and wanted in had)
        if is_stale:
            kept[key] = now
    return _with(asked, kept)


def taken_over(asked: Tree, old: Tree, config: Config, request: Request) -> Changes:
    """The differences that the run can take. Any other makes it another calculation."""
    found = {}
    for key, (before, after) in differences(old, asked).items():
        if not (may_change(key, config) and _is_set(key, after, request)):
            continue
        if key == "sampling.samples" and after < before:
            continue
        if not key.startswith("ansatz.") or _enriches(old, key, after, request):
            found[key] = [before, after]
    return found


def _enriches(old: Tree, key: str, value: Any, request: Request) -> bool:
    """Whether that gives more parameters, which hold the trained state and suit its recipe."""
    try:
        plain, rich = (assemble(each, request.code) for each in (old, _with(old, {key: value})))
    except InputError:
        return False
    advice = [each.ansatz.advice(each.model, each.sector) for each in (plain, rich)]
    is_richer = rich.parameter_count > plain.parameter_count and advice[0] == advice[1]
    return is_richer and not rich.ansatz.growth_faults(rich, plain)


def undone(asked: Tree, old: Tree, changes: Changes) -> Tree:
    """`asked` without these changes, and without what a target's further stages took from them."""
    tree = _with(asked, {key: before for key, (before, _) in changes.items()})
    lengths = [[stage["steps"] for stage in _further(each)] for each in (tree, old)]
    if changes and lengths[0] and lengths[0] == lengths[1]:
        tree["target"]["stages"] = _further(old)
    return tree


def _further(tree: Tree) -> list[Tree]:
    return tree.get("target", {}).get("stages", [])


def going_on(asked: Tree, old: Tree, changes: Changes, stored: Record, request: Request) -> Config:
    """The config under which the run trains on with these changes."""
    tree, state = copied(asked), stored.state
    is_further = stored.last_stage >= len(old["stages"])
    if not is_further:
        _lengthen(tree, old, changes, stored)
    if not request.chosen:
        given = compare.flatten(request.given)
        if "optimizer.rate" in changes:
            _restart_rate(tree, old, given, None if is_further else state.position)
        if "target.stages" not in given and _further(tree) == _further(old):
            _scale_further_stages(tree, changes)
    config = assemble(tree, request.code)
    checks.config(config)
    _check_effect(config, assemble(old, request.code), changes, stored)
    return config


def _lengthen(tree: Tree, old: Tree, changes: Changes, stored: Record) -> None:
    """Where no steps are left, or too few for new parameters, the last stage is run once more."""
    lengths, last = [stage["steps"] for stage in old["stages"]], len(old["stages"]) - 1
    total = sum(stage["steps"] for stage in tree["stages"])
    if total > sum(lengths):  # the user has said how many
        return
    for change in reversed(stored.changes):  # back to the first length, so that it does not double
        lengths[last] = change["keys"].get(f"stages.{last}.steps", [lengths[last]])[0]
    more, left = max(lengths[last], sum(lengths) // _LEAST_SHARE, 1), total - stored.position
    if left <= 0 or (left < more and any(key.startswith("ansatz.") for key in changes)):
        tree["stages"][-1]["steps"] += more - left


def _restart_rate(tree: Tree, old: Tree, given: Tree, position: int | None) -> None:
    """A schedule with a new start spans the steps that are left, or it would be over already."""
    rate, before = tree["optimizer"]["rate"], old["optimizer"]["rate"]
    own = {key.rpartition(".")[2] for key in given if key.startswith("optimizer.rate.")}
    if "start" not in own or not isinstance(before, dict) or rate["start"] == before["start"]:
        return
    if "end" not in own and rate["end"] == before["end"]:
        rate["end"] = rate["start"] * before["end"] / before["start"]
    if position is not None and not own & {"steps", "hold"}:
        rate |= {"hold": position, "steps": sum(stage["steps"] for stage in tree["stages"])}


def _scale_further_stages(tree: Tree, changes: Changes) -> None:
    """A target's stages stay the same multiples of the run's samples and of its state."""
    for stage in _further(tree):
        for key, (before, after) in changes.items():
            table, _, name = key.partition(".")
            holder = {"sampling": stage, "ansatz": stage.get("ansatz", {})}.get(table, {})
            if name in holder and isinstance(before, int) and before:
                holder[name] = holder[name] * after // before


def _check_effect(config: Config, old: Config, changes: Changes, stored: Record) -> None:
    """Refuse a change that no step would feel."""
    state, target = stored.state, config.target
    if target and state.step >= (target.max_steps or state.step + 1):
        raise InputError("target.max_steps: the run has used them up; raise it to train on")
    if state.position >= sum(stage.steps for stage in config.every_stage):
        raise InputError("target.max_steps: the target's stages are used up; set it to train on")
    is_racing = stored.untried or stored.is_heat
    ahead = range(0 if is_racing else max(state.stage, state.shape), len(old.every_stage))

    def felt(each: Config, key: str) -> list[Any]:
        table, _, name = key.partition(".")
        if table in ("ansatz", "sampling"):
            return [getattr(getattr(each.in_stage(n), table), name) for n in ahead]
        return [getattr(each.optimizer_in(n), name.rpartition(".")[2], None) for n in ahead]

    shifts = [key for key in changes if key.endswith(".shift")]
    for key in changes:
        if felt(config, key) == felt(old, key) and (key not in shifts or len(shifts) == 1):
            raise InputError(
                f"{key}: no further step would feel it, since a stage has its own value. Change "
                f"that, as with --set stages.-1.{key.rpartition('.')[2]}"
                if key in shifts
                else f"{key}: no further step would feel it; change target.stages instead"
            )


def described(changes: Changes) -> str:
    def value(x: Any) -> str:
        if isinstance(x, dict) and "start" in x:
            is_steady = x["schedule"] == "constant" or x["start"] == x["end"]
            return f"{x['start']:g}" if is_steady else f"{x['start']:g}..{x['end']:g}"
        return "none" if x is None else str(x)

    return ", ".join(f"{key} from {value(a)} to {value(b)}" for key, (a, b) in changes.items())
