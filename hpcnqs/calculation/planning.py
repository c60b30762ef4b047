"""Decide what a request means for a folder: a new run, a grown one, or one to continue."""

import functools
import operator
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hpcnqs.ansatz import Ansatz
from hpcnqs.calculation import checks, compare, counterpart, revision
from hpcnqs.calculation.assemble import assemble
from hpcnqs.calculation.config import Config
from hpcnqs.calculation.growth import check_growth, is_same_system
from hpcnqs.calculation.resolve import model_of, resolve
from hpcnqs.config import registry
from hpcnqs.config.read import Request, assign
from hpcnqs.config.table import keys_of
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.optimisers.schedule import Schedule
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record


@dataclass(frozen=True)
class Plan:
    config: Config
    given: list[str]
    source: Record | None = None  # the run to grow from
    source_path: Path | None = None
    changes: revision.Changes = field(default_factory=dict)  # to how a stored run is trained


def plan(request: Request, stored: Record | None) -> Plan:
    given = compare.given_keys(request)
    if stored is not None:
        before = compare.current(stored.config, request.code)
        try:
            planned = as_begun(request, before, stored.given)
        except InputError:  # they may only not fit another calculation, whose difference is next
            planned = Plan(_effective(request), given)
        return _continued(planned, stored, before, request)
    start = request.given.get("start")
    if not isinstance(start, dict) or not isinstance(start.get("run"), str):
        return Plan(_effective(request), given)
    path = request.base / os.path.expanduser(start["run"])  # noqa: PTH111  (never raises)
    source = _source(path := counterpart.folder_of(request, path))
    old = assemble(compare.current(source.config, request.code), request.code)
    planned = grown(request, old.in_stage(max(source.state.shape, old.first_whole_stage)))
    if (prior := planned.config.ansatz.prior) not in ("auto", source.state.prior):
        raise InputError(
            f"start.run: the state of {start['run']} does not fit ansatz.prior = {prior}. "
            f"Valid choices: auto, {source.state.prior}"
        )
    return replace(planned, source=source, source_path=path.resolve())


def _continued(planned: Plan, stored: Record, before: dict[str, Any], request: Request) -> Plan:
    config = planned.config
    asked = revision.with_one_shift(config.as_dict(), before, request)
    asked = revision.keeping_earlier_changes(asked, before, stored, request)
    changes = revision.taken_over(asked, before, config, request)
    _check_same(stored, before, revision.undone(asked, before, changes))
    if changes:
        config = revision.going_on(asked, before, changes, stored, request)
        changes = revision.differences(before, config.as_dict())
    elif asked != config.as_dict():
        config = assemble(asked, request.code)
    is_changed = bool(changes or stored.changes)
    if is_changed or (stored.measurement and asked["stages"] == before["stages"]):
        config = _keeping_measured(stored, before, config, request, is_changed)
    return replace(planned, config=config, changes=changes)


def as_begun(request: Request, old: dict[str, Any], old_given: list[str]) -> Plan:
    """A request with the defaults that the calculation `old` began with."""
    former = compare.former_defaults(old, old_given)
    error = compare.flatten(request.given).get("target.error")
    if error != old.get("target", {}).get("error"):  # these defaults follow from it
        former = {
            k: v for k, v in former.items() if k not in ("measure.lanczos", "measure.samples")
        }
    config = _effective(request, former, {k: v for k, v in old.items() if k != "sector"})
    # A default that is only spelled out stays one, and so outlasts the line that spelled it.
    asked = compare.flatten(request.given)
    repeated = {key for key in asked.keys() & former.keys() if asked[key] == former[key]}
    repeated |= request.stage_settings.keys() - old_given
    given = compare.given_keys(request)
    return Plan(config, given if request.chosen else [k for k in given if k not in repeated])


def grown(request: Request, old: Config) -> Plan:
    """For a run that grows from one with the effective config `old`."""
    is_same_lattice = model_of(request).lattice() == old.model.lattice()
    keys = old.ansatz.inherited_keys(is_same_lattice)
    table = request.given.get("ansatz")
    if isinstance(table, dict) and "name" in table:  # if it is another, only the keys that it has
        _, named = registry.find(Ansatz, table["name"], request.code, "ansatz.name")
        keys = {key: value for key, value in keys.items() if key in keys_of(named)}
    inherited = {f"ansatz.{key}": value for key, value in keys.items()}
    config = _effective(request, inherited)
    if not request.chosen and (rate := _last_rate(request, config, old)):
        config = _effective(request, inherited | {"optimizer.rate": rate})
    if config.ansatz.name == old.ansatz.name and not request.chosen:
        config = _without_later_defaults(config, {"ansatz": old.ansatz.as_table()}, request)
    check_growth(config, old)
    return Plan(config, compare.given_keys(request))


def _last_rate(request: Request, config: Config, old: Config) -> float | None:
    """The one that `old` ended with, where its state only trains on and the user gives no other."""
    before = getattr(old.optimizer, "rate", None)
    if "rate" in request.given.get("optimizer", {}) or not isinstance(before, Schedule):
        return None
    if config.optimizer.name != old.optimizer.name or not is_same_system(config, old):
        return None
    return before.start if before.schedule == "constant" else before.end


def _effective(
    request: Request, inherited: dict[str, Any] | None = None, old: dict[str, Any] | None = None
) -> Config:
    """`inherited` stands in for defaults, by dotted key. The tables in `old` gain no default."""
    if request.chosen:  # it is effective already
        config = assemble(request.given, request.code)
        checks.config(config)
    else:
        below: dict[str, Any] = {}
        for key, value in (inherited or {}).items():
            assign(below, key, value)
        config = resolve(request, below)
        if old:
            config = _without_later_defaults(config, old, request)
    config.ansatz.check_at_hand()
    return _with_fingerprints(config, request.code)


def _without_later_defaults(config: Config, old: dict[str, Any], request: Request) -> Config:
    """A key that the stored calculation lacks came later, and today's default would change it."""
    tree = config.as_dict()
    later = (
        compare.flatten({name: tree.get(name, {}) for name in old}).keys()
        - compare.flatten(old).keys()
    )
    later -= compare.flatten(request.given).keys()
    if not later:
        return config
    for key in later:
        *tables, name = key.split(".")
        del functools.reduce(operator.getitem, tables, tree)[name]
    return assemble(tree, request.code)


def _with_fingerprints(config: Config, code: UserCode) -> Config:
    """Make what a user's code does part of the config, so that a change to it shows."""
    model, observables = config.model, config.measure.observables
    fingerprint = model.current_fingerprint(config.sector)
    if fingerprint == model.fingerprint and not any(each.is_users for each in observables):
        return config
    marked = [
        each.model_copy(update={"fingerprint": each.current_fingerprint(model, code)})
        for each in observables
    ]
    return config.model_copy(
        update={
            "model": model.model_copy(update={"fingerprint": fingerprint}),
            "measure": config.measure.model_copy(update={"observables": marked}),
        }
    )


def sources(config: Config, code: UserCode) -> dict[str, str]:
    """A digest for each of the user's classes."""
    components = config.model, config.ansatz, config.optimizer, *config.measure.observables
    return {each.name: code.digest(each.name) for each in components if each.is_users}


def is_complete(config: Config, stored: Record, code: UserCode) -> bool:
    """Not after an edit of the user's source, since only a run can tell what that has changed."""
    if not sources(config, code).items() <= stored.sources.items():
        return False
    asked, done = config.as_dict(), compare.current(stored.config, code)
    return bool(stored.outcome) and trains_the_same(asked, done) and _agree(asked, done, "measure")


def trains_the_same(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return _agree(one, other, "stages", "target") and revision.trains_alike(one, other)


def _agree(one: dict[str, Any], other: dict[str, Any], *tables: str) -> bool:
    return all(one.get(name) == other.get(name) for name in tables)


def standing_result(folder: Folder, asked: dict[str, Any]) -> Record | None:
    """The last result, if the config `asked` only measures the same state further."""
    result = folder.last_result()
    if result is None or len(result.config["stages"]) < len(asked["stages"]):
        return None
    if not revision.trains_alike(result.config, asked):
        return None
    if "target" in asked or "target" in result.config:
        return result if _agree(asked, result.config, "stages", "target") else None
    return result if result.state.position >= sum(s["steps"] for s in asked["stages"]) else None


def as_promised(folder: Folder, stored: Record | None) -> Record | None:
    """For `plan`. A run that is being measured further counts as finished, so that stays asked."""
    if stored and stored.measurement and not stored.outcome:
        result = standing_result(folder, stored.config)
        return replace(stored, outcome=result.outcome) if result else stored
    return stored


def _check_same(stored: Record, before: dict[str, Any], now: dict[str, Any]) -> None:
    changes = compare.differences(before, now, max(level.position for level in stored.levels))
    if stored.last_stage >= len(before["stages"]):
        further = [each.get("target", {}).get("stages") for each in (before, now)]
        if before["stages"] != now["stages"] or further[0] != further[1]:
            changes.append(
                "stages, target: the run has gone on to the further stages of its target"
            )
    if changes:
        raise InputError(
            "the folder holds another calculation:\n  "
            + "\n  ".join(changes)
            + "\nA run can go on with more steps, more samples, a richer state of its kind, or "
            "other settings of its optimiser. For anything else choose another --out. To begin "
            "there from this state, set start.run to this run or to its sweep."
        )


def _keeping_measured(
    stored: Record, before: dict[str, Any], asked: Config, request: Request, is_changed: bool
) -> Config:
    """Asking for less never discards what has been measured. A changed run measures it again."""
    bins = stored.measurement.bins if stored.measurement else {}
    old, new = assemble(before, request.code).measure, asked.measure
    is_finished = is_changed or stored.outcome is not None
    observables = {each.key: each for each in old.observables if is_finished or each.key in bins}
    observables |= {each.key: each for each in new.observables}
    taken = bins["energy"].samples if bins else 0
    kept = {
        "samples": max(new.samples, old.samples if is_finished else min(old.samples, taken)),
        "observables": list(observables.values()),
        "hidden": max(new.hidden, old.hidden if is_finished else 0),
        "lanczos": new.lanczos or (old.lanczos and is_finished),
        "lanczos_samples": new.lanczos_samples or (old.lanczos_samples if is_finished else None),
    }
    config = asked.model_copy(update={"measure": new.model_copy(update=kept)})
    return _with_fingerprints(config, request.code)


def _source(path: Path) -> Record:
    record, _ = Folder(path).newest()
    if record is None:
        raise InputError(f"start.run: {path} holds no run")
    if record.measurement is None:
        raise InputError(f"start.run: {path} has not finished optimising; finish it first")
    return record
