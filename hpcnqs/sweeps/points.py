"""`[sweep]`: the points of a grid and of cases, their names, and which grows from which."""

import contextlib
import hashlib
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hpcnqs.calculation.compare import flatten
from hpcnqs.config.read import Request, overridden, spelling
from hpcnqs.errors import InputError, choices

MAX_POINTS = 5000
_MAX_NAME = 120
_VAGUE = ("name", "run", "start", "end", "steps", "symmetry", "schedule")
_Links = tuple[int, list[int | None]]


@dataclass(frozen=True)
class Point:
    name: str  # of its folder; "." where the config has no sweep
    request: Request
    after: str | None = None  # the point that it grows from
    keys: tuple[str, ...] = ()  # that the sweep sets


def points(request: Request) -> list[Point]:
    """Every point, each after the one that it grows from."""
    given = dict(request.given)
    if "sweep" not in given:
        return [Point(".", request)]
    cases, grid, chain = _read(given.pop("sweep"), request.pinned)
    axes = [cases, *([{key: value} for value in values] for key, values in grid.items())]
    count = math.prod(map(len, axes))
    if count > MAX_POINTS:
        raise InputError(f"sweep: has {count:,} points, and the limit is {MAX_POINTS:,}; split it")
    labels = _labels([*dict.fromkeys(key for case in cases for key in case), *grid])
    names: dict[tuple[int, ...], str] = {}
    settings_of: dict[str, dict[str, Any]] = {}
    links = [_links(key, cases, grid) for key in chain]
    found = []
    for index in itertools.product(*(range(len(axis)) for axis in axes)):
        settings = {k: v for axis, n in zip(axes, index, strict=True) for k, v in axis[n].items()}
        name = _name(settings, labels)
        names[index] = name
        if name in settings_of:
            if settings_of[name] != settings:
                raise InputError(f"sweep: two points would share the folder {name}")
            continue
        settings_of[name] = settings
        before = _neighbour(index, links)
        point = overridden(replace(request, given=given), settings.items())
        found.append(Point(name, point, names[before] if before else None, tuple(settings)))
    return found


def _links(key: str, cases: list[dict[str, Any]], grid: dict[str, list[Any]]) -> _Links:
    """The axis that holds `key`, and for each place on it the one with the value listed before."""
    if key in grid:
        return 1 + list(grid).index(key), [None, *range(len(grid[key]) - 1)]
    values = list(dict.fromkeys(repr(case.get(key)) for case in cases))
    previous = dict(zip(values[1:], values, strict=False))
    # The cases so far, by value and seed and then by physics, so that few need comparing.
    earlier = defaultdict[tuple, dict[str, list[int]]](dict)
    links = []
    for number, case in enumerate(cases):
        value = repr(case.get(key))
        seed = str(case.get("seed"))
        physics = repr(sorted((k, v) for k, v in case.items() if _is_physics(k) and k != key))
        groups = earlier[previous.get(value), seed]
        candidates = groups.get(physics) or itertools.chain(*groups.values())
        ranked = [(_unlikeness(case, cases[other]), other) for other in candidates]
        links.append(min(ranked)[1] if ranked else None)
        earlier[value, seed].setdefault(physics, []).append(number)
    return 0, links


def _is_physics(key: str) -> bool:
    return key.startswith(("model.", "sector."))


def _unlikeness(case: dict[str, Any], other: dict[str, Any]) -> tuple[int, int]:
    """The physics counts before the method."""
    differing = [key for key in other | case if other.get(key) != case.get(key)]
    return sum(map(_is_physics, differing)), len(differing)


def _neighbour(index: tuple[int, ...], chain: list[_Links]) -> tuple[int, ...] | None:
    """Along the first key of the chain that has an earlier value."""
    for axis, links in chain:
        before = links[index[axis]]
        if before is not None:
            return (*index[:axis], before, *index[axis + 1 :])
    return None


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Say at which point the input is wrong."""
    try:
        yield
    except InputError as error:
        if name == ".":
            raise
        raise InputError(f"at the sweep's point {name}:\n{error}") from None


def single(request: Request) -> Request:
    """For what works on one run."""
    return only(points(request))


def only(found: list[Point]) -> Request:
    first, *others = found
    if others:
        raise InputError(
            f"sweep: this takes one point, and the config has {1 + len(others)}. Choose one by "
            "setting each swept key, as in --set model.J=0.8, or with --where"
        )
    return first.request


def _read(
    sweep: Any, pinned: Mapping[str, Any]
) -> tuple[list[dict[str, Any]], dict[str, list[Any]], list[str]]:
    """Cases, grid and chain. A key that `--set` has pinned keeps that one value."""
    if not isinstance(sweep, dict):
        raise InputError("sweep: must be a table, written [sweep.grid] or [[sweep.cases]]")
    known = ("grid", "cases", "chain")
    for key in sweep.keys() - known:
        raise InputError(f"sweep.{key}: unknown key; {choices(key, known)}")
    grid = sweep.get("grid", {})
    cases = sweep.get("cases", [{}])
    chain = sweep.get("chain", [])
    if not isinstance(grid, dict):
        raise InputError("sweep.grid: must be a table of keys, each with a list of values")
    if not (isinstance(cases, list) and cases and all(isinstance(c, dict) for c in cases)):
        raise InputError("sweep.cases: write each case under its own [[sweep.cases]]")
    grid = flatten(grid)
    cases = [flatten(case, keep_empty=True) for case in cases]
    in_cases = [key for case in cases for key in case]
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"sweep.grid: {key} needs a list of values, not {values!r}")
        if key in in_cases:
            raise InputError(f"sweep: {key} is both in the grid and in a case")
    chain = [spelling(key) for key in (chain if isinstance(chain, list) else [chain])]
    swept = dict.fromkeys([*grid, *in_cases])
    for key in chain:
        if key not in swept:
            raise InputError(f"sweep.chain: {key} is not swept; {choices(key, swept)}")
        if key == "seed":
            raise InputError("sweep.chain: seeds must be independent, so they cannot be chained")

    def pin(table: Mapping[str, Any], wrap: Callable[[Any], Any]) -> dict[str, Any]:
        tables = tuple(f"{key}." for key in pinned)
        kept = {k: v for k, v in table.items() if not k.startswith(tables)}
        return kept | {key: wrap(pinned[key]) for key in kept if key in pinned}

    return [pin(case, lambda v: v) for case in cases], pin(grid, lambda v: [v]), chain


def _labels(keys: list[str]) -> dict[str, str]:
    """The last part of each key where that says enough, or else all of it. The model leads."""
    last = [key.rpartition(".")[2] for key in keys]
    labels = {
        key: key if short in _VAGUE or last.count(short) > 1 else short
        for key, short in zip(keys, last, strict=True)
    }
    return dict(sorted(labels.items(), key=lambda pair: not pair[0].startswith("model.")))


def keys_in(name: str, keys: Iterable[str]) -> list[str] | None:
    """The keys that a point's name shows; None unless all of them are among `keys`."""
    found = [key for key in keys if is_in_name(key, name)]
    return found if len(found) >= name.count("=") else None


def is_in_name(key: str, name: str) -> bool:
    return any(f"_{label}=" in f"_{name}" for label in (key, key.rpartition(".")[2]))


def _name(settings: Mapping[str, Any], labels: Mapping[str, str]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            value = [f"{key}-{text(item)}" for key, item in value.items()]
        if isinstance(value, list):
            return ",".join(map(text, value)) or "none"
        return str(value)

    name = "_".join(f"{label}={text(settings[k])}" for k, label in labels.items() if k in settings)
    plain = re.sub(r"[^A-Za-z0-9_=.,+-]", "-", name)
    if plain != name or len(name) > _MAX_NAME:
        return f"{plain[:_MAX_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name or "base"
