"""`--where KEY=VALUE`: which points of a sweep a command is about."""

import json
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hpcnqs.calculation.compare import comparable, with_later_keys
from hpcnqs.calculation.resolve import resolve
from hpcnqs.config.read import Request, spelling
from hpcnqs.errors import InputError, choices
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps.points import Point, points
from hpcnqs.sweeps.tasks import Task

_SHOWN = 12  # values in a message


class Where:
    """A point must fit every key, and one of the values that a key is given."""

    def __init__(self, conditions: Iterable[str] | None) -> None:
        self._wanted = defaultdict[str, list[Any]](list)
        self._text = " ".join(f"--where {each}" for each in conditions or ())
        for condition in conditions or ():
            key, equals, text = condition.partition("=")
            if not (equals and key.strip() and text.strip()):
                raise InputError(f"--where {condition}: write KEY=VALUE, as in model.J=0.8")
            self._wanted[spelling(key)].append(_value(text))

    def __bool__(self) -> bool:
        return bool(self._wanted)

    def among(self, configs: Mapping[str, Mapping[str, Any]]) -> list[str]:
        """The names of those that fit. A key may be given by its last part."""
        if not self:
            return list(configs)
        flat = {
            name: comparable(with_later_keys(config)) for name, config in configs.items() if config
        }
        known = list(dict.fromkeys(key for each in flat.values() for key in each))
        wanted = defaultdict[str, list[Any]](list)
        for key, values in self._wanted.items():
            wanted[_in_full(key, known)] += values
        picked = [
            name
            for name, each in flat.items()
            if all(any(_fits(each.get(k), value) for value in wanted[k]) for k in wanted)
        ]
        if not picked:
            had = "; ".join(f"{key} is {_values(key, flat.values())}" for key in wanted)
            raise InputError(f"{self._text}: no point fits. In this sweep {had}")
        return picked

    def names(self, campaign: Campaign) -> list[str]:
        """Of a folder's runs, by what is asked of them."""
        names, points = campaign.names(), campaign.points()
        if not self:
            return names
        holders = {name: points.get(name) or campaign.summary(name, None, False) for name in names}
        return self.among({name: each["config"] for name, each in holders.items()})

    def points(self, request: Request) -> list[Point]:
        """Of a config, with no folder and no regard to where a point would start from."""
        found = points(request)
        if not self:
            return found
        picked = set(self.among({point.name: resolve(point.request).as_dict() for point in found}))
        return [point for point in found if point.name in picked]

    def tasks(self, tasks: Sequence[Task], campaign: Campaign | None) -> list[Task]:
        """With the runs that they grow from, where those have no result yet."""
        picked = set(self.among({task.name: task.config for task in tasks}))
        for task in reversed(tasks):
            if task.name in picked and task.after and not _has_a_result(campaign, task.after):
                picked.add(task.after)
        return [task for task in tasks if task.name in picked]


def _has_a_result(campaign: Campaign | None, name: str) -> bool:
    if campaign is None:
        return False
    with campaign.reading():
        return files.exists(campaign.folder(name).result)


def _value(text: str) -> Any:
    """Values with commas between them make a list, as in a folder's name."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return [_value(part) for part in text.split(",")] if "," in text else text.strip()


def _fits(value: Any, wanted: Any) -> bool:
    """Where the setting is a single value, a list gives several that it may have."""
    if isinstance(wanted, list) and isinstance(value, list):
        return len(value) == len(wanted) and all(map(_fits, value, wanted))
    if isinstance(wanted, list):
        return any(_fits(value, each) for each in wanted)
    if isinstance(value, list):
        return len(value) == 1 and _fits(value[0], wanted)
    return str(wanted).lower() == value.lower() if isinstance(value, str) else value == wanted


def _in_full(key: str, known: list[str]) -> str:
    found = [key] if key in known else [each for each in known if each.endswith(f".{key}")]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"--where {key}: say which of {', '.join(found)}")
    physics = [each for each in known if each.startswith(("model.", "sector.", "seed"))]
    raise InputError(f"--where {key}: no point has this key; {choices(key, physics)}, and others")


def _values(key: str, configs: Iterable[Mapping[str, Any]]) -> str:
    values = list(dict.fromkeys(json.dumps(each[key]) for each in configs if key in each))
    return ", ".join(values[:_SHOWN]) + (", …" if len(values) > _SHOWN else "")
