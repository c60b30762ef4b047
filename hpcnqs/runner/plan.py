"""Decide what a request means for a folder: a new run, a grown one, or one to continue."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpcnqs.config import Config, Request, compare, resolve
from hpcnqs.errors import InputError
from hpcnqs.runner.own import Own
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record

_KEPT_IN_GROWING = ("name", "dim", "heads", "patch")


@dataclass(frozen=True)
class Plan:
    config: Config
    given: list[str]
    source: Record | None = None  # the run to grow from
    source_path: Path | None = None


def plan(request: Request, own: Own, stored: Record | None) -> Plan:
    request = _naming_own(request, own)
    given = compare.given_keys(request)
    if stored is not None:
        try:
            config = resolve(request, compare.former_defaults(stored.config, stored.given))
        except InputError:  # they may only not fit another calculation, whose difference is next
            config = resolve(request)
        return Plan(_continuing(stored, with_fingerprint(config, own)), given)
    start = request.given.get("start")
    if not isinstance(start, dict) or not isinstance(start.get("run"), str):
        return Plan(with_fingerprint(resolve(request), own), given)
    path = request.base / os.path.expanduser(start["run"])  # noqa: PTH111  (never raises)
    source = _source(path)
    old = source.config
    ansatz = {key: old["ansatz"][key] for key in (*_KEPT_IN_GROWING, "layers", "momentum_factor")}
    config = resolve(request, {"ansatz": ansatz})
    if old["model"]["L"] == config.model.L:
        config = resolve(request, {"ansatz": ansatz | {"window": old["ansatz"]["window"]}})
    _check_growth(config, source)
    return Plan(with_fingerprint(config, own), given, source, path.resolve())


def _naming_own(request: Request, own: Own) -> Request:
    given = dict(request.given)
    for table, passed in (("model", own.hamiltonian), ("ansatz", own.module)):
        if passed is not None and isinstance(settings := given.get(table, {}), dict):
            if settings.get("name", "custom") != "custom":
                raise InputError(f"{table}.name: leave it out or write 'custom' to use your own")
            given[table] = settings | {"name": "custom"}
    return replace(request, given=given)


def with_fingerprint(config: Config, own: Own) -> Config:
    """Make a user's Hamiltonian part of the config, so that a changed one cannot resume."""
    if own.hamiltonian is None:
        return config
    from hpcnqs.physics.operators import UserOperator

    operator = UserOperator(own.hamiltonian, "hamiltonian", config.model.L, config.sector.sz)
    model = config.model.model_copy(update={"fingerprint": operator.fingerprint()})
    return config.model_copy(update={"model": model})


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


def _check_growth(config: Config, source: Record) -> None:
    old = Config.model_validate(source.config)
    faults = [
        f"ansatz.{key} = {getattr(config.ansatz, key)}. Valid choice: {getattr(old.ansatz, key)}"
        for key in _KEPT_IN_GROWING
        if getattr(config.ansatz, key) != getattr(old.ansatz, key)
    ]
    if config.ansatz.layers < old.ansatz.layers:
        faults.append(
            f"ansatz.layers = {config.ansatz.layers}. Valid choices: {old.ansatz.layers} or more"
        )
    if config.model.L < old.model.L or (
        old.ansatz.name == "custom" and config.model.L > old.model.L
    ):
        larger = " or more" * (old.ansatz.name == "vit")
        faults.append(f"model.L = {config.model.L}. Valid choices: {old.model.L}{larger}")
    if config.ansatz.prior not in ("auto", source.state.prior):
        faults.append(
            f"ansatz.prior = {config.ansatz.prior}. Valid choices: auto, {source.state.prior}"
        )
    if faults:
        raise InputError(
            f"start.run: the state of {config.start.run} does not fit\n  " + "\n  ".join(faults)
        )
