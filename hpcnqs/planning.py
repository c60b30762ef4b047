"""Decide what a request means for a folder: a new run, a grown one, or one to continue."""

import functools
import operator
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpcnqs.config import Config, Request, checks, compare, defaults, resolve
from hpcnqs.config.read import assign
from hpcnqs.config.resolve import validate
from hpcnqs.errors import InputError
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record

_FREE_IN_GROWING = ("layers", "window", "prior", "momentum_factor", "parameters")


@dataclass(frozen=True)
class Plan:
    config: Config
    given: list[str]
    source: Record | None = None  # the run to grow from
    source_path: Path | None = None


def plan(
    request: Request, stored: Record | None, mark: Callable[[Config], Config] = lambda c: c
) -> Plan:
    """`mark` adds to a config what only Python knows."""
    given = compare.given_keys(request)
    if stored is not None:
        try:
            planned = as_begun(request, compare.current(stored.config), stored.given)
        except InputError:  # they may only not fit another calculation, whose difference is next
            planned = Plan(_effective(request), given)
        return replace(planned, config=_continuing(stored, mark(planned.config)))
    start = request.given.get("start")
    if not isinstance(start, dict) or not isinstance(start.get("run"), str):
        return Plan(mark(_effective(request)), given)
    path = request.base / os.path.expanduser(start["run"])  # noqa: PTH111  (never raises)
    source = _source(path)
    planned = grown(request, Config.model_validate(source.config))
    if (prior := planned.config.ansatz.prior) not in ("auto", source.state.prior):
        raise InputError(
            f"start.run: the state of {start['run']} does not fit ansatz.prior = {prior}. "
            f"Valid choices: auto, {source.state.prior}"
        )
    return replace(planned, config=mark(planned.config), source=source, source_path=path.resolve())


def as_begun(request: Request, old: dict[str, Any], old_given: list[str]) -> Plan:
    """A request with the defaults that the calculation `old` began with."""
    former = compare.former_defaults(old, old_given)
    config = _effective(request, former, {k: v for k, v in old.items() if k != "sector"})
    # A default that is only spelled out stays one, and so outlasts the line that spelled it.
    asked = compare.flatten(request.given)
    repeated = {key for key in asked.keys() & former.keys() if asked[key] == former[key]}
    repeated |= request.stage_settings.keys() - old_given
    given = compare.given_keys(request)
    return Plan(config, given if request.chosen else [k for k in given if k not in repeated])


def grown(request: Request, old: Config) -> Plan:
    """For a run that grows from one with the effective config `old`."""
    ansatz = {"name": old.ansatz.name, "prior": old.ansatz.prior, **old.ansatz.own()}
    inherited = {f"ansatz.{key}": value for key, value in ansatz.items() if key != "prior"}
    if compare.flatten(request.given).get("model.L") != old.model.L:
        inherited.pop("ansatz.window", None)
    config = _effective(request, inherited, {"ansatz": ansatz})
    check_growth(config, old)
    return Plan(config, compare.given_keys(request))


def _effective(
    request: Request, inherited: dict[str, Any] | None = None, old: dict[str, Any] | None = None
) -> Config:
    """`inherited` stands in for defaults, by dotted key. The tables in `old` gain no default."""
    if request.chosen:  # it is effective already
        checks.config(config := validate(Config, request.given))
        return config
    below: dict[str, Any] = {}
    for key, value in (inherited or {}).items():
        assign(below, key, value)
    config = resolve(request, below)
    if not old:
        return config
    # A key that the stored calculation lacks came later, and today's default would change it.
    tree = config.as_dict()
    later = compare.flatten({name: tree[name] for name in old}).keys() - compare.flatten(old).keys()
    if not later:
        return config
    for key in later - compare.flatten(request.given).keys():
        *tables, name = key.split(".")
        del functools.reduce(operator.getitem, tables, tree)[name]
    return validate(Config, tree)


def is_complete(config: Config, stored: Record) -> bool:
    done = Config.model_validate(stored.config)
    return bool(stored.outcome) and (config.stages, config.measure) == (done.stages, done.measure)


def standing_result(folder: Folder, asked: dict[str, Any]) -> Record | None:
    """The last result, if the config `asked` only measures the same state further."""
    result = folder.last_result()
    if result is None or len(result.config["stages"]) < len(asked["stages"]):
        return None
    return result if result.state.step >= sum(s["steps"] for s in asked["stages"]) else None


def as_promised(folder: Folder, stored: Record | None) -> Record | None:
    """For `plan`. A run that is being measured further counts as finished, so that stays asked."""
    if stored and stored.measurement and not stored.outcome:
        result = standing_result(folder, stored.config)
        return replace(stored, outcome=result.outcome) if result else stored
    return stored


def _continuing(stored: Record, asked: Config) -> Config:
    before = Config.model_validate(stored.config)
    steps_done = max(state.step for state in (stored.state, stored.best) if state)
    if changes := compare.differences(before, asked, steps_done):
        raise InputError(
            "the folder holds another calculation:\n  "
            + "\n  ".join(changes)
            + "\nChoose another --out. To begin there from this run's state, set start.run."
        )
    if stored.measurement is None or asked.stages != before.stages:
        return asked
    # Asking for less never discards what has been measured.
    bins, old, new = stored.measurement.bins, before.measure, asked.measure
    wanted = {*bins, *new.observables, *(old.observables if stored.outcome else ())}
    kept: dict[str, Any] = {
        "samples": max(new.samples, min(old.samples, bins["energy"].samples if bins else 0)),
        "observables": [name for name in old.observables if name in wanted]
        + [name for name in new.observables if name not in old.observables],
        "hidden": max(old.hidden if stored.outcome else 0, new.hidden),
    }
    if stored.outcome is not None:
        kept["samples"] = max(new.samples, old.samples)
    return asked.model_copy(update={"measure": new.model_copy(update=kept)})


def _source(path: Path) -> Record:
    record, _ = Folder(path).newest()
    if record is None:
        raise InputError(f"start.run: {path} holds no run")
    if record.measurement is None:
        raise InputError(f"start.run: {path} has not finished optimising; finish it first")
    return record


def _keeps_projection(config: Config, old: Config) -> bool:
    first = next((n for n, stage in enumerate(config.stages) if stage.steps), None)
    mine = config.model.L, config.sector, config.generators(first), config.conjugates(first)
    return mine == (old.model.L, old.sector, old.generators(), True)


def check_growth(config: Config, old: Config) -> None:
    faults = [
        f"ansatz.{key} = {getattr(config.ansatz, key)}. Valid choice: {getattr(old.ansatz, key)}"
        for key in ("name", *old.ansatz.own())
        if key not in _FREE_IN_GROWING and getattr(config.ansatz, key) != getattr(old.ansatz, key)
    ]
    if config.model.name != old.model.name and not (
        config.model.conserves_sz and old.model.conserves_sz
    ):
        faults.append(f"model.name = {config.model.name}. Valid choice: {old.model.name}")
    faults += [
        f"model.{key} = {getattr(config.model, key)}. Valid choice: {getattr(old.model, key)}"
        for key in ("basis", "rotate")
        if getattr(config.model, key) != getattr(old.model, key)
    ]
    if config.ansatz.layers < old.ansatz.layers:
        faults.append(
            f"ansatz.layers = {config.ansatz.layers}. Valid choices: {old.ansatz.layers} or more"
        )
    if config.model.L < old.model.L or (old.ansatz.name != "vit" and config.model.L > old.model.L):
        larger = " or more" * (old.ansatz.name == "vit")
        faults.append(f"model.L = {config.model.L}. Valid choices: {old.model.L}{larger}")
    priors = defaults.priors(old)
    if config.ansatz.prior not in ("auto", *priors) and not old.start.run:
        faults.append(
            f"ansatz.prior = {config.ansatz.prior}. Valid choices: auto, {', '.join(priors)}"
        )
    if old.conjugates() and not _keeps_projection(config, old):
        faults.append(
            "another L, sector or projection, since only its real part was trained. Keep all three "
            "from the first step on, or start from a run without conjugation"
        )
    if faults:
        raise InputError(
            f"start.run: the state of {config.start.run} does not fit\n  " + "\n  ".join(faults)
        )
