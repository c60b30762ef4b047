"""What the user asked for: a TOML file or a mapping, with `--set` overrides."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.store.retry import explaining, patiently

Source = str | os.PathLike[str] | Mapping[str, Any]
# No more may join these: stored runs of users' classes have every other key in lower case.
_CAPITALS = {"l": "L", "j": "J", "j2": "J2"}
_MAX_DEPTH = 32  # far more than any setting needs, and far less than Python can recurse
_TOO_DEEP = f"tables or lists are nested more than {_MAX_DEPTH} deep"


@dataclass(frozen=True)
class Request:
    given: dict[str, Any]
    # `--set stages.N.key`, kept apart since the stages may still be the defaults.
    stage_settings: dict[str, Any] = field(default_factory=dict)
    base: Path = Path()  # what `start.run` is relative to
    pinned: dict[str, Any] = field(default_factory=dict)  # by `--set`, which beats a sweep
    chosen: tuple[str, ...] = ()  # the keys that the user set, where `given` has the defaults too
    code: UserCode = field(default_factory=UserCode)


def read(source: Source, overrides: Sequence[str] | Mapping[str, Any] = ()) -> Request:
    if isinstance(source, Mapping):
        request = Request(_plain(source))
    else:
        request = Request(load(Path(source)), base=Path(source).parent)
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse, overrides)
    settings = [(spelling(key), _plain(value, _parts(key))) for key, value in pairs]
    pinned = dict(settings)
    base = Path() if {"start", "start.run"} & set(pinned) else request.base
    code = UserCode.named_in([request.given, pinned], request.base)
    return replace(overridden(request, settings), base=base, pinned=pinned, code=code)


def overridden(request: Request, settings: Iterable[tuple[str, Any]]) -> Request:
    given, stage_settings = copied(request.given), dict(request.stage_settings)
    for key, value in settings:
        if key.startswith("stages."):
            stage_settings[key] = value
        else:
            assign(given, key, value)
    return replace(request, given=given, stage_settings=stage_settings)


def load(path: Path) -> dict[str, Any]:
    try:
        with explaining(f"cannot read {path}"):
            text = patiently(lambda: path.read_text(encoding="utf-8-sig"))
        return _plain(tomllib.loads(text))
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        lines = text.rstrip().split("\n")
        named = re.search(r"line (\d+)", str(error))
        number = min(int(named[1]), len(lines)) if named else len(lines)
        raise InputError(
            f"{path} is not valid TOML: {error}\n  line {number}: {lines[number - 1].strip()[:200]}"
        ) from None


def _parse(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {override}: write KEY=VALUE, as in model.J=0.8")
    if key.strip().lower() == "start.run":  # a folder may be called 0.8
        return key.strip(), text.strip("\"'")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text.strip()  # a bare word: the shell has eaten the quotes
    except RecursionError:
        raise InputError(f"--set {key.strip()}: {_TOO_DEEP}") from None


def spelling(key: object) -> str:
    """A key, dotted or not, as the schema spells it."""
    words = (part.strip(" \"'").lower() for part in str(key).split("."))
    return ".".join(_CAPITALS.get(word, re.sub(r"(?<=.)-", "_", word)) for word in words)


def _parts(key: object) -> list[str]:
    return spelling(key).split(".")


def _plain(value: Any, under: Sequence[str] = ()) -> Any:
    """Built-in types only, with keys in the schema's letter case. `under` leads to the value."""
    if len(under) > _MAX_DEPTH:
        raise InputError(f"{'.'.join(under[:4])}...: {_TOO_DEEP}")
    if isinstance(value, Mapping):
        table: dict[str, Any] = {}
        for key, item in value.items():
            if spelling(key) in table:
                raise InputError(f"{key} is given twice, in different spellings")
            table[spelling(key)] = _plain(item, [*under, *_parts(key)])
        return table
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item, [*under, str(number)]) for number, item in enumerate(value)]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def copied(value: Any) -> Any:
    """A deep copy of tables and lists, in a fifth of the time that `copy.deepcopy` takes."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value


def assign(tree: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. A number in it indexes a list, from the end if negative."""
    node: Any = tree
    *parents, last = key.split(".")
    for part in parents:
        index = _index(node, part, key)
        node = node.setdefault(index, {}) if isinstance(node, dict) else node[index]
    node[_index(node, last, key)] = copied(value)


def _index(node: Any, part: str, key: str) -> str | int:
    if isinstance(node, dict):
        return part
    if not isinstance(node, list):
        raise InputError(f"{key}: what comes before '{part}' is a single value, not a table")
    if not re.fullmatch(r"-?\d+", part) or not -len(node) <= int(part) < len(node):
        raise InputError(f"{key}: '{part}' must be from 0 to {len(node) - 1}, or -1 for the last")
    return int(part)
