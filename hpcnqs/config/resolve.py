"""Fill in the defaults, and turn every complaint into a message that names its key."""

import re
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hpcnqs.config import checks, defaults
from hpcnqs.config.read import Request, assign, copied
from hpcnqs.config.schema import REAL_ANSATZE, Config, Model, Sector, Stage, word
from hpcnqs.errors import InputError, choices

T = TypeVar("T", bound=BaseModel)


def resolve(request: Request, inherited: Mapping[str, Any] | None = None) -> Config:
    """The effective config. `inherited` stands between the defaults and what the user gave."""
    if "model" not in request.given:
        raise InputError(_no_model(request.given))
    tree = _merge(inherited or {}, request.given)
    model = defaults.model(validate(Model, tree["model"], "model"))
    checks.model(model)
    sector = validate(Sector, tree.get("sector", {}), "sector")
    checks.sector(model, sector)
    for table in ("ansatz", "sampling", "optimizer"):
        if not isinstance(tree.get(table, {}), dict):
            raise InputError(f"{table}: must be a table, written [{table}]")
    chosen, enumerable = tree.get("ansatz", {}), checks.states(model, sector) <= checks.MAX_STATES
    name = word(chosen.get("name", defaults.network(model, chosen, enumerable)))
    real = name in REAL_ANSATZE
    below = defaults.settings(model, sector, tree.get("sampling", {}).get("exact") is True)
    if real:
        below = _merge(below | {"ansatz": {}}, defaults.real_settings(model, name, enumerable))
    tree = _merge(below, tree) | {"model": model, "sector": sector}

    ansatz, exact = tree["ansatz"], tree["sampling"]["exact"] is True
    if name == "correlator":
        _width(model, ansatz)
    elif not real:
        ansatz.setdefault("heads", defaults.heads(_positive(ansatz["dim"])))
        ansatz.setdefault("window", defaults.window(model.L, _positive(ansatz["patch"])))
    if real or not model.conserves_sz:
        order, parity = _positive(ansatz.get("order")), word(ansatz.get("parity"))
        tree.setdefault("stages", defaults.plain_stages(model, sector, order, parity, exact))
    else:
        own_translations = name != "custom" and ansatz["patch"] == 2
        own_shift = "shift" in request.given.get("optimizer", {})
        stages = defaults.stages(model, sector, own_translations, exact, own_shift)
        tree.setdefault("stages", stages)
    for key, value in request.stage_settings.items():
        assign(tree, key, value)
    if not isinstance(tree["stages"], list):
        raise InputError("stages: write each stage under its own [[stages]], with two brackets")
    total = sum(validate(Stage, s, "stages", n).steps for n, s in enumerate(tree["stages"]))
    optimizer = tree["optimizer"]
    coupling = request.coupling or defaults.coupling(model)
    optimizer["rate"] = defaults.rate(optimizer.get("rate", {}), model, sector, total, coupling)

    config = validate(Config, tree)
    checks.config(config)
    return config


def _width(model: Model, ansatz: dict[str, Any]) -> None:
    budget = _positive(ansatz["parameters"]) if "parameters" in ansatz else None
    order, patch = _positive(ansatz["order"]), _positive(ansatz["patch"])
    dim = defaults.correlator_dim(model, order, patch, budget)
    if ansatz.setdefault("dim", dim) != dim and budget:
        raise InputError(
            f"ansatz.dim: is {ansatz['dim']}, and ansatz.parameters = {budget} makes it {dim}. "
            "Give only one of them"
        )


def _no_model(given: Mapping[str, Any]) -> str:
    unknown = [key for key in given if key not in Config.model_fields]
    hint = f" ('{unknown[0]}' is not a known table)" if unknown else ""
    return f"model: the config needs a [model] table with name, L and J{hint}"


def _positive(value: Any) -> int:
    """A stand-in for a bad number, which the schema is about to report."""
    return int(value) if isinstance(value, int | float) and 1 <= value < 1e9 else 1


def _merge(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = {}
    for key, value in {**below, **above}.items():
        both = key in above and isinstance(value, dict) and isinstance(below.get(key), dict)
        merged[key] = _merge(below[key], value) if both else copied(value)
    return merged


def validate(table: type[T], value: Any, *where: str | int) -> T:
    try:
        return table.model_validate(value)
    except ValidationError as error:
        root = Config if where else table
        messages = [_explain(root, (*where, *each["loc"]), each) for each in error.errors()]
        raise InputError("\n".join(messages)) from None


def _explain(
    root: type[BaseModel], location: tuple[str | int, ...], error: Mapping[str, Any]
) -> str:
    key, value = ".".join(map(str, location)), error["input"]
    match error["type"]:
        case "extra_forbidden":
            return f"{key}: unknown key; {_known_keys(root, location)}"
        case "literal_error":
            valid = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            return f"{key}: unknown name {value!r}; {choices(str(value), valid)}"
        case "missing":
            return f"{key}: missing"
        case "model_type":
            return f"{key}: must be a table, not {value!r}"
    return f"{key}: {error['msg'].replace('Input should', 'must')}, not {value!r}"


def _known_keys(root: type[BaseModel], location: tuple[str | int, ...]) -> str:
    table: Any = root
    for part in location[:-1]:
        members = typing.get_args(table)  # of a list or of a table of tables
        table = members[-1] if members else table.model_fields[part].annotation
    key = str(location[-1])
    if key in root.model_fields:
        return f"'{key}' belongs at the top of the file, above the first table"
    for name, field in root.model_fields.items():
        if key in getattr(field.annotation, "model_fields", ()):
            return f"'{key}' belongs under [{name}]"
    return choices(key, (name for name in table.model_fields if name != "fingerprint"))
