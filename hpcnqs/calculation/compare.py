"""May a config continue a stored run?"""

import functools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from hpcnqs.ansatz import Ansatz
from hpcnqs.calculation.assemble import assemble
from hpcnqs.config import registry
from hpcnqs.config.read import Request
from hpcnqs.config.user_code import UserCode, import_paths
from hpcnqs.errors import InputError
from hpcnqs.models import Model

FREE = ("measure.", "target.", "checkpoint.", "sampling.chunk")


def flatten(tree: Mapping[str, Any], prefix: str = "", keep_empty: bool = False) -> dict[str, Any]:
    """Dotted keys. Lists are values."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict) and (value or not keep_empty):
            flat |= flatten(value, f"{prefix}{key}.", keep_empty)
        else:
            flat[prefix + key] = value
    return flat


def is_under(key: str, names: Iterable[str]) -> bool:
    """Whether a dotted key is one of these, or lies in a table that is."""
    return f"{key}.".startswith(tuple(f"{name}." for name in names))


def given_keys(request: Request) -> list[str]:
    return sorted(request.chosen or [*flatten(request.given), *request.stage_settings])


def current(stored: Mapping[str, Any], code: UserCode) -> dict[str, Any]:
    """A stored config with the keys that came later, at the values that their classes give them.

    An observable that the user no longer names is left out, since it may not be imported.
    """
    entries = stored["measure"]["observables"]
    at_hand = [entry for entry in entries if code.named.issuperset(import_paths(entry))]
    tree = {**stored, "measure": stored["measure"] | {"observables": at_hand}}
    try:
        return assemble(tree, code).as_dict()
    except InputError:  # a user's class that is another by now, as `differences` will show
        return tree


def with_later_keys(stored: Mapping[str, Any]) -> dict[str, Any]:
    """As `current` for the built-in classes, but quick enough for a table of thousands of runs."""
    tree = dict(stored)
    for base in (Model, Ansatz):
        table = stored[base.kind]
        later = _class_defaults(base, table.get("name"))
        tree[base.kind] = table | {key: later[key] for key in later if key not in table}
    return tree | {"sector": stored["sector"] | {"levels": stored["sector"].get("levels", 1)}}


@functools.cache
def _class_defaults(base: type[Model | Ansatz], name: str | None) -> dict[str, Any]:
    return {
        field.alias or key: field.default
        for key, field in registry.known(base, name).model_fields.items()
        if key != "name" and isinstance(field.default, str | int | float)
    }


def former_defaults(stored: Mapping[str, Any], given: list[str]) -> dict[str, Any]:
    """The values that a stored run took from the defaults, by dotted key.

    A resumed run keeps them, so neither a new release nor added steps change its recipe.
    """
    chosen = tuple(f"{name}." for name in (*given, "sector", "model.fingerprint"))
    return {k: value for k, value in flatten(stored).items() if not f"{k}.".startswith(chosen)}


def essence(
    config: Mapping[str, Any], after: str | None, swept: Collection[str] = ()
) -> dict[str, Any]:
    """A config without what a run may change as it goes on, unless that tells points apart."""
    loose: tuple[str, ...] = (*FREE, "start.") if after else FREE
    if not any(key.startswith("stages") for key in swept):
        loose += (f"stages.{len(config['stages']) - 1}.steps", "optimizer.rate.steps")
    strict = tuple(f"{key}." for key in swept)
    return {
        key: value
        for key, value in comparable(config).items()
        if not key.startswith(loose) or f"{key}.".startswith(strict)
    }


def differences(stored: Mapping[str, Any], asked: Mapping[str, Any], steps_done: int) -> list[str]:
    """The changes that would make it another calculation. Adding steps or stages is not one."""
    old, new = comparable(stored), comparable(asked)
    last = len(stored["stages"]) - 1
    if sum(stage["steps"] for stage in asked["stages"][: last + 1]) >= steps_done:
        old.pop(f"stages.{last}.steps")
    added = tuple(f"stages.{n}." for n in range(last + 1, len(asked["stages"])))
    free = (*FREE, *added)
    if f"stages.{last}.steps" not in old:
        free = (*free, f"stages.{last}.steps")
    return [
        f"{key}: {old.get(key, 'not set')} in the run, {new.get(key, 'not set')} in the config"
        + (", so the Hamiltonian is not the same" if key == "model.fingerprint" else "")
        for key in old | new
        if old.get(key) != new.get(key) and not key.startswith(free)
    ]


def comparable(config: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys, with the stages numbered."""
    return flatten(
        {**config, "stages": {str(n): stage for n, stage in enumerate(config["stages"])}}
    )
