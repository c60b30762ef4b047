"""A table of a config file as a class, and messages that name the key at fault."""

import re
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from hpcnqs.errors import InputError, choices

KeyPath = tuple[str | int, ...]


def whole(value: Any) -> Any:
    """TOML reads 1e4 as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def word(value: Any) -> Any:
    """A name in lower case, with hyphens between its parts."""
    return "-".join(value.lower().replace("_", " ").split()) if isinstance(value, str) else value


def _off_is_zero(value: Any) -> Any:
    return 0.0 if value is False or value == float("inf") else value


Word = BeforeValidator(word)
Int = Annotated[int, BeforeValidator(whole)]
Count = Annotated[Int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Limit = Annotated[float, Field(ge=0), BeforeValidator(_off_is_zero)]


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True
    )


T = TypeVar("T", bound=Table)


def keys_of(table: type[BaseModel]) -> list[str]:
    """Those that a user may write."""
    keys = [field.alias or name for name, field in table.model_fields.items()]
    return [key for key in keys if key != "fingerprint"]


def validate(
    table: type[T],
    value: Any,
    *where: str | int,
    unknown: Callable[[str], str | None] = lambda key: None,
    context: Any = None,
) -> T:
    """`where` leads to the table in its file. `unknown` may say more of a key that it lacks."""
    try:
        return table.model_validate(value, context=context)
    except ValidationError as error:
        messages = []
        for each in error.errors():
            location = each["loc"]
            if each["type"] == "extra_forbidden":
                cause = unknown(str(location[-1])) or _unknown_key(table, location)
            else:
                cause = _cause(each)
            messages.append(f"{'.'.join(map(str, (*where, *location)))}: {cause}")
        raise InputError("\n".join(messages)) from None


def _cause(error: Mapping[str, Any]) -> str:
    value = error["input"]
    match error["type"]:
        case "literal_error":
            valid = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            if valid:
                return f"unknown name {value!r}; {choices(str(value), valid)}"
        case "missing":
            return "missing"
        case "model_type":
            return f"must be a table, not {value!r}"
    return f"{error['msg'].replace('Input should', 'must')}, not {value!r}"


def misplaced(root: type[BaseModel], key: str) -> str | None:
    """Where in the file a key belongs, if anywhere."""
    if key in root.model_fields:
        return f"unknown key; '{key}' belongs at the top of the file, above the first table"
    for name, field in root.model_fields.items():
        if key in getattr(field.annotation, "model_fields", ()):
            return f"unknown key; '{key}' belongs under [{name}]"
    return None


def _unknown_key(root: type[BaseModel], location: KeyPath) -> str:
    table: Any = root
    for part in location[:-1]:
        members = typing.get_args(table)  # of a list or of a table of tables
        table = members[-1] if members else table.model_fields[part].annotation
    key = str(location[-1])
    return misplaced(root, key) or f"unknown key; {choices(key, keys_of(table))}"
