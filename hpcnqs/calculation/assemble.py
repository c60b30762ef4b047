"""From tables to objects: each named class is found, and validates its own keys."""

from collections.abc import Mapping
from typing import Any, TypeVar

from hpcnqs.ansatz import Ansatz
from hpcnqs.calculation.config import Config
from hpcnqs.config import registry
from hpcnqs.config.component import Component
from hpcnqs.config.table import keys_of, misplaced, validate
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError, choices
from hpcnqs.models import Model
from hpcnqs.observables import Observable
from hpcnqs.optimisers import Optimiser

C = TypeVar("C", bound=Component)
_ONE_OF_EACH: tuple[type[Component], ...] = (Model, Ansatz, Optimiser)


def assemble(tree: Mapping[str, Any], code: UserCode) -> Config:
    """From a config that has every value, as a stored one does."""
    built = dict(tree)
    for base in _ONE_OF_EACH:
        built[base.kind] = component(base, tree.get(base.kind), code)
    measure = tree.get("measure")
    if isinstance(measure, dict) and isinstance(measure.get("observables"), list):
        built["measure"] = measure | {"observables": _observables(measure["observables"], code)}
    return validate(Config, built, unknown=where_it_belongs)


def table_at(key: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{key}: must be a table, written [{key}]")
    return value


def component(base: type[C], table: Any, code: UserCode, key: str | None = None) -> C:
    """`key` leads to the table, if that is not the one named after its kind."""
    if isinstance(table, base):
        return table
    name_key, key = key or f"{base.kind}.name", key or base.kind
    name, chosen = registry.find(base, table_at(key, table).get("name"), code, name_key)

    def unknown(stranger: str) -> str:
        is_of_this_kind = stranger in _built_in_keys(base)
        own = f"not a key of the {name} {base.kind}; {choices(stranger, keys_of(chosen))}"
        return own if is_of_this_kind else where_it_belongs(stranger) or own

    return validate(chosen, table | {"name": name}, key, unknown=unknown, context=code.passed)


def _observables(entries: list[Any], code: UserCode) -> list[Observable]:
    """Each is a name, or a table with a name. One that is listed twice counts once."""
    found = {}
    for number, entry in enumerate(entries):
        table = entry if isinstance(entry, dict) else {"name": entry}
        observable = component(Observable, table, code, f"measure.observables.{number}")
        found[repr(vars(observable) | {"fingerprint": None})] = observable
    return list(found.values())


def _built_in_keys(base: type[Component]) -> set[str]:
    return {key for each in registry.built_in(base).values() for key in keys_of(each)}


def where_it_belongs(key: str) -> str | None:
    homes = [base.kind for base in _ONE_OF_EACH if key in _built_in_keys(base)]
    return misplaced(Config, key) or next(
        (f"unknown key; '{key}' belongs under [{kind}]" for kind in homes), None
    )
