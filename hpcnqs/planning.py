"""Decide what a request means for a folder: a new run, a grown one, or one to continue."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpcnqs.config import Config, Request, compare, defaults, resolve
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
            config = resolve(request, compare.former_defaults(stored.config, stored.given))
        except InputError:  # they may only not fit another calculation, whose difference is next
            config = resolve(request)
        return Plan(_continuing(stored, mark(config)), given)
    start = request.given.get("start")
    if not isinstance(start, dict) or not isinstance(start.get("run"), str):
        return Plan(mark(resolve(request)), given)
    path = request.base / os.path.expanduser(start["run"])  # noqa: PTH111  (never raises)
    source = _source(path)
    planned = grown(request, source.config)
    if (prior := planned.config.ansatz.prior) not in ("auto", source.state.prior):
        raise InputError(
            f"start.run: the state of {start['run']} does not fit ansatz.prior = {prior}. "
            f"Valid choices: auto, {source.state.prior}"
        )
    return replace(planned, config=mark(planned.config), source=source, source_path=path.resolve())


def grown(request: Request, old: dict[str, Any]) -> Plan:
    """For a run that grows from one with the effective config `old`."""
    ansatz = {k: v for k, v in old["ansatz"].items() if k not in ("window", "prior")}
    config = resolve(request, {"ansatz": ansatz})
    if old["model"]["L"] == config.model.L and "window" in old["ansatz"]:
        config = resolve(request, {"ansatz": ansatz | {"window": old["ansatz"]["window"]}})
    _check_growth(config, Config.model_validate(old))
    return Plan(config, compare.given_keys(request))


def is_complete(config: Config, stored: Record) -> bool:
    asked = config.as_dict()
    return bool(stored.outcome) and all(asked[t] == stored.config[t] for t in ("stages", "measure"))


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
    kept: dict[str, Any] = {
        "samples": max(new.samples, min(old.samples, bins["energy"].samples if bins else 0)),
        "observables": [name for name in old.observables if name in bins or name in new.observables]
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


def _check_growth(config: Config, old: Config) -> None:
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
