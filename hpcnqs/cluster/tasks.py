"""The runs that a config asks of a sweep's folder, each checked and frozen."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpcnqs import planning
from hpcnqs.config import Config, Request, compare, sweep
from hpcnqs.config.read import overridden
from hpcnqs.errors import InputError
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.digest import describe
from hpcnqs.store.folder import Folder
from hpcnqs.store.summary import glance


@dataclass(frozen=True)
class Task:
    name: str
    config: dict[str, Any]  # effective, so that no later edit or default changes it
    given: list[str]
    base: str  # what `start.run` is relative to
    after: str | None
    finished: bool
    reached: list[int]  # its `progress` when it was planned

    def request(self) -> Request:
        return Request(self.config, base=Path(self.base), chosen=tuple(self.given))

    def entry(self) -> dict[str, Any]:
        return {"config": self.config, "after": self.after}


def progress(summary: dict[str, Any]) -> list[int]:
    """Changes whenever a run has saved further work."""
    return [
        len(summary.get("trials", ())),
        summary.get("saved_step", 0),
        summary.get("measured", 0),
    ]


def tasks(request: Request, campaign: Campaign | None) -> list[Task]:
    """Every point, after the one that it grows from. One bad point refuses them all."""
    points, renamed = sweep.points(request), dict[str | None, str]()
    planner = _Planner(campaign, points)
    for point in points:
        try:
            renamed[point.name] = planner.add(replace(point, after=renamed.get(point.after)))
        except InputError as error:
            if point.name == ".":
                raise
            raise InputError(f"at the sweep's point {point.name}:\n{error}") from None
    return list(planner.tasks.values())


def check_unchanged(queued: Task, asked: Task) -> None:
    old, new = (_essence(task.config, task.after) for task in (queued, asked))
    if changed := [key for key in old | new if old.get(key) != new.get(key)]:
        raise InputError(
            f"{queued.name} is queued with {changed[0]} = {old.get(changed[0])}, and the config "
            f"has {new.get(changed[0])}. Choose another --out, or use `hpcnqs cancel` first."
        )


def _essence(config: dict[str, Any], after: str | None, swept: Collection[str] = ()) -> dict:
    """A config without what a run may change as it goes on, unless that tells points apart."""
    loose = [*compare.FREE, *["start."] * bool(after)]
    if not any(key.startswith("stages") for key in swept):
        loose += [f"stages.{len(config['stages']) - 1}.steps", "optimizer.rate.steps"]
    return {
        key: value
        for key, value in compare.comparable(config).items()
        if not key.startswith(tuple(loose)) or f"{key}.".startswith(tuple(f"{k}." for k in swept))
    }


class _Planner:
    def __init__(self, campaign: Campaign | None, points: list[sweep.Point]) -> None:
        self.campaign, self.tasks = campaign, dict[str, Task]()
        self.listed = campaign.points() if campaign else {}
        self.swept = {key for point in points for key in point.keys}
        # A further axis renames every point, so those already here are known by their configs.
        names = {point.name for point in points}
        self.known = {
            self._identity(**entry): name
            for name, entry in self.listed.items()
            if campaign and (name not in names or campaign.folder(name).exists())
        }

    def _identity(self, config: dict[str, Any], after: str | None) -> str:
        return repr(sorted(_essence(config, after, self.swept).items()))

    def add(self, point: sweep.Point) -> str:
        """Plan a point, and return the name of its folder."""
        if point.name not in self.listed:
            identity = self._identity(self._fresh(point).config.as_dict(), point.after)
            point = replace(point, name=self.known.get(identity, point.name))
        if point.name not in self.tasks:
            self.tasks[point.name] = task = self._task(point)
            self.known.setdefault(self._identity(**task.entry()), point.name)
        return point.name

    def _request(self, point: sweep.Point) -> Request:
        if point.after is None:
            return point.request
        base = self.campaign.path if self.campaign else Path()
        return replace(
            point.request, given=point.request.given | {"start": {"run": point.after}}, base=base
        )

    def _fresh(self, point: sweep.Point) -> planning.Plan:
        request = self._request(point)
        if point.after is None:
            return planning.plan(request, None)
        parent = self.tasks[point.after].entry() if point.after in self.tasks else None
        return planning.grown(request, (parent or self.listed[point.after])["config"])

    def _task(self, point: sweep.Point) -> Task:
        folder = self.campaign.folder(point.name) if self.campaign else None
        summary = glance(folder) if folder else describe(None)
        if summary["config"] and point.name in self.listed:  # a run keeps where it began
            point = replace(point, after=self.listed[point.name]["after"])
        if folder and summary["config"]:
            planned, finished = self._continued(point, folder, summary)
        else:
            planned, finished = self._fresh(point), False
        _check_built_in(planned.config)
        config, base = planned.config.as_dict(), str(self._request(point).base.resolve())
        return Task(
            point.name, config, planned.given, base, point.after, finished, progress(summary)
        )

    def _continued(
        self, point: sweep.Point, folder: Folder, summary: dict[str, Any]
    ) -> tuple[planning.Plan, bool]:
        request = self._request(point)
        with contextlib.suppress(InputError):
            asked = (planned := self._fresh(point)).config
            if summary["config"] == asked.as_dict():  # the usual case needs no file opened
                return planned, bool(summary["results"])
            if point.name != "." and summary["saved_step"] > asked.steps:  # extended on its own
                steps = summary["config"]["stages"][-1]["steps"]
                request = overridden(request, [("stages.-1.steps", steps)])
        stored = folder.newest()[0]
        planned = planning.plan(request, stored)
        return planned, stored is not None and planning.is_complete(planned.config, stored)


def _check_built_in(config: Config) -> None:
    for table in ("model", "ansatz"):
        if getattr(config, table).name == "custom":
            raise InputError(f"{table}.name: 'custom' runs only from Python")
