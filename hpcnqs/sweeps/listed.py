"""The points that a sweep's folder lists, and which of them a config asks for again.

A point is known by what the user set. All else is a default, which it keeps.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from hpcnqs.calculation import compare, planning, revision
from hpcnqs.calculation.config import Config
from hpcnqs.config import Request
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import DamagedFileError, InputError
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps import points


class Listed:
    def __init__(self, campaign: Campaign | None, swept: Collection[str], code: UserCode) -> None:
        self._campaign, self._swept, self._code = campaign, swept, code
        self.entries = campaign.points() if campaign else {}
        self.config = functools.cache(self._config)
        self.given = functools.cache(self._given)
        self._by_values = functools.cache(self._index)

    def _config(self, name: str) -> dict[str, Any]:
        return compare.current(self.entries[name]["config"], self._code)

    def kept(
        self, name: str, request: Request, after: str | None, revised: bool = False
    ) -> planning.Plan | None:
        """The request with a listed point's defaults, if that makes it the same calculation.

        With `revised`, it may also differ in what a run can take over.
        """
        config, given = self.config(name), self.given(name)
        if any(key.startswith("stages.") and key not in request.stage_settings for key in given):
            given = [*given, "stages"]  # its stages hold a setting that has been taken back
        with contextlib.suppress(InputError):
            planned = planning.as_begun(request, config, given)
            asked = planned.config.as_dict()
            if (asked, after) == (config, self.entries[name]["after"]):
                return planned
            listed = compare.essence(config, self.entries[name]["after"], self._swept)
            now = compare.essence(asked, after, self._swept)
            differing = [key for key in listed | now if listed.get(key) != now.get(key)]
            if not differing or (revised and self._may_change(name, differing, planned.config)):
                return planned
        return None

    def _may_change(self, name: str, keys: list[str], config: Config) -> bool:
        """Not a key that tells points apart, or that did so when this one got its name."""
        tables = [key.rpartition(".")[0] for key in keys]
        is_telling = any(compare.is_under(key, self._swept) for key in keys)
        is_telling |= any(points.is_in_name(key, name) for key in keys + tables)
        return not is_telling and all(revision.may_change(key, config) for key in keys)

    def candidates(self, point: points.Point, today: Config | None) -> list[str]:
        """Those that have the point's swept values, which `today` spells as they are stored.

        One comes first if the point still sets all that it set.
        """
        given = compare.given_keys(point.request)
        names = list(self.entries)
        if today is not None:
            keys = tuple(key for key in given if compare.is_under(key, point.keys))
            names = self._by_values(keys).get(_values(today.as_dict(), keys), [])
        return sorted(names, key=lambda name: len(set(self.given(name)) - set(given)))

    def _index(self, keys: tuple[str, ...]) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self.entries:
            index[_values(self.config(name), keys)].append(name)
        return index

    def _given(self, name: str) -> list[str]:
        """Format 1 does not list the keys, so there they are pieced together."""
        if "given" in self.entries[name]:
            return self.entries[name]["given"]
        in_name, recorded = points.keys_in(name, self._swept), self._recorded(name)
        if recorded is not None:
            unknown_stage_setting = in_name is None and "stages." in name
            return [*recorded, *(["stages"] if unknown_stage_setting else in_name or [])]
        if in_name is None:  # any value may have been set
            return list(self.config(name))
        return [*self._set_for_all, *in_name]

    @functools.cached_property
    def _set_for_all(self) -> list[str]:
        """What the user set outside [sweep], going by a point that has a record of it."""
        recorded = next(filter(None, map(self._recorded, self.entries)), [])
        return [key for key in recorded if not compare.is_under(key, self._swept)]

    def _recorded(self, name: str) -> list[str] | None:
        assert self._campaign is not None
        task = self._submitted.get(name)
        if task and task["config"] == self.entries[name]["config"]:
            return task["given"]
        with contextlib.suppress(DamagedFileError):
            record = self._campaign.folder(name).newest()[0]
            # A run that was given its own config back has every key down as set.
            if record and set(compare.flatten(record.config)) - set(record.given):
                return record.given
        return None

    @functools.cached_property
    def _submitted(self) -> dict[str, dict[str, Any]]:
        """Each point's latest task."""
        assert self._campaign is not None
        frozen = (files.read_json(folder / "tasks.json") for folder in self._campaign.batches())
        return {task["name"]: task for batch in frozen for task in batch["tasks"]}


def _values(config: dict[str, Any], keys: Sequence[str]) -> str:
    def value(key: str) -> Any:
        node: Any = config
        try:
            for part in key.split("."):
                node = node[int(part) if isinstance(node, list) else part]
        except (LookupError, TypeError, ValueError):
            return None
        return node

    return repr([value(key) for key in keys])
