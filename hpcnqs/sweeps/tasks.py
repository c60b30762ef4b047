"""The runs that a config asks of a sweep's folder, each checked and frozen."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpcnqs.calculation import compare, planning, revision
from hpcnqs.calculation.config import Config
from hpcnqs.calculation.growth import check_growth
from hpcnqs.config import Request
from hpcnqs.config.read import overridden
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.digest import describe
from hpcnqs.store.folder import Folder
from hpcnqs.store.summary import quick_summary
from hpcnqs.sweeps.listed import Listed
from hpcnqs.sweeps.points import Point, blaming, points


@dataclass(frozen=True)
class Task:
    name: str
    config: dict[str, Any]  # effective, so that no later edit or default changes it
    given: list[str]
    base: str  # what `start.run` is relative to
    after: str | None
    finished: bool
    reached: list[int]  # its `progress` when it was planned
    side: int  # L of its lattice, by which a site file chooses resources
    changes: int = 0  # how often the user will have changed its training, once it has run

    def request(self, code: UserCode, sweep_folder: Path | None = None) -> Request:
        """A chain's neighbour is in the sweep's folder, wherever that is by now."""
        base = sweep_folder if self.after and sweep_folder else Path(self.base)
        return Request(self.config, base=base, chosen=tuple(self.given), code=code)

    def entry(self) -> dict[str, Any]:
        entry = {"config": self.config, "given": self.given, "after": self.after}
        return entry | {"changes": self.changes}


def progress(summary: dict[str, Any]) -> list[int]:
    """Changes whenever a run has saved further work."""
    return [
        len(summary.get("trials", ())),
        summary.get("saved_step", 0),
        summary.get("measured", 0),
        *summary.get("further_steps", ()),
    ]


def tasks(request: Request, campaign: Campaign | None, only: str | None = None) -> list[Task]:
    """Every point, after the one that it grows from. One bad point refuses them all.

    With `only`, just the run in that folder of the sweep.
    """
    return [task for task, _ in tasks_with_configs(request, campaign, only)]


def tasks_with_configs(
    request: Request, campaign: Campaign | None, only: str | None = None
) -> list[tuple[Task, Config]]:
    wanted, renamed = points(request), dict[str | None, str]()
    if only and "sweep" not in request.given:
        wanted = [Point(only, request)]
    planner = _Planner(campaign, wanted, only, request.code)
    for point in wanted:
        with blaming(point.name):
            renamed[point.name] = planner.add(replace(point, after=renamed.get(point.after)))
    if only and only not in planner.tasks:
        raise InputError(
            f"--out: {only} is a run of the sweep around it, and the config has no such point. "
            "To add points, give the sweep's folder."
        )
    names = [only] if only else planner.tasks
    return [(planner.tasks[name], planner.configs[name]) for name in names]


def check_unchanged(queued: Task, asked: Task, code: UserCode) -> None:
    after = queued.after or asked.after  # a measurement waits for no neighbour
    old, new = (compare.essence(compare.current(t.config, code), after) for t in (queued, asked))
    if changed := [key for key in old | new if old.get(key) != new.get(key)]:
        raise InputError(
            f"{queued.name} is queued with {changed[0]} = {old.get(changed[0])}, and the config "
            f"has {new.get(changed[0])}. Choose another --out, or use `hpcnqs cancel` first."
        )


class _Planner:
    def __init__(
        self, campaign: Campaign | None, wanted: list[Point], only: str | None, code: UserCode
    ) -> None:
        self.campaign, self.only, self.tasks = campaign, only, dict[str, Task]()
        self.names = {point.name for point in wanted}
        self.swept = {key for point in wanted for key in point.keys}
        self.listed = Listed(campaign, self.swept, code)
        self.configs = dict[str, Config]()  # of the tasks
        self.by_identity = dict[str, str]()  # the tasks too, since equal points share a folder
        self.resolved = functools.cache(lambda path: str(path.resolve()))

    def add(self, point: Point) -> str:
        """Plan a point, and return the name of its folder."""
        fresh = functools.cache(functools.partial(self._fresh, point))
        is_placed = point.name in (".", self.only) or point.name in self.listed.entries
        if self.listed.entries and not is_placed:
            point = replace(point, name=self._listed_as(point, fresh) or point.name)
        name = point.name
        if name not in self.tasks:
            task, config = self._task(point, fresh)
            identity = repr(compare.essence(task.config, task.after, self.swept))
            twin = self.by_identity.setdefault(identity, name)
            if twin == name or name in self.listed.entries:
                self.tasks[name], self.configs[name] = task, config
                return name
            name = twin
        # What only one of two equal points sets must not tell them apart under other defaults.
        task, given = self.tasks[name], compare.given_keys(self._request(point))
        self.tasks[name] = replace(task, given=[key for key in task.given if key in given])
        return name

    def _listed_as(self, point: Point, fresh: Callable[[], planning.Plan]) -> str | None:
        """A further axis renames every point, so those already here are known by their settings."""
        today = None
        with contextlib.suppress(InputError):  # it may still fit the defaults that it began with
            today = fresh().config
        candidates, request = self.listed.candidates(point, today), self._request(point)
        for name in candidates:
            if self._is_settled(name) and self.listed.kept(name, request, point.after):
                return name
        for name in candidates:
            is_free = name not in self.tasks and name not in self.names and self._has_begun(name)
            if is_free and self.listed.kept(name, request, point.after, revised=True):
                return name
        return None

    def _has_begun(self, name: str) -> bool:
        return bool(self.campaign and self.campaign.folder(name).saved())

    def _is_settled(self, name: str) -> bool:
        """Until a listed point has begun, the point of that name may make it another one."""
        if name in self.tasks:
            task, listed = self.tasks[name], self.listed.config(name)
            before, now = (compare.essence(each, task.after) for each in (listed, task.config))
            return before == now
        return name not in self.names or self._has_begun(name)

    def _request(self, point: Point) -> Request:
        if point.after is None:
            return point.request
        base = self.campaign.path if self.campaign else Path()
        return replace(
            point.request, given=point.request.given | {"start": {"run": point.after}}, base=base
        )

    def _fresh(self, point: Point) -> planning.Plan:
        """With today's defaults."""
        request = self._request(point)
        if point.after is None:
            return planning.plan(request, None)
        return planning.grown(request, self.configs[point.after])

    def _task(self, point: Point, fresh: Callable[[], planning.Plan]) -> tuple[Task, Config]:
        folder = self.campaign.folder(point.name) if self.campaign else None
        summary = quick_summary(folder, correlations=False) if folder else describe(None)
        entry = self.listed.entries.get(point.name)
        if folder and summary["config"]:
            if entry:  # a run keeps where it began
                point = replace(point, after=entry["after"])
            planned, finished = self._continued(point, folder, summary)
        else:
            planned, finished = (self._not_begun(point) if entry else None) or fresh(), False
        task = Task(
            name=point.name,
            config=planned.config.as_dict(),
            given=planned.given,
            base=self.resolved(self._request(point).base),
            after=point.after,
            finished=finished,
            reached=progress(summary),
            side=planned.config.model.lattice().side,
            changes=len(summary.get("changes", ())) + bool(planned.changes),
        )
        return task, planned.config

    def _not_begun(self, point: Point) -> planning.Plan | None:
        """A listed point keeps its defaults, unless an edit has made it another calculation."""
        request, old = self._request(point), self.listed.config(point.name)
        if (planned := self.listed.kept(point.name, request, point.after)) is None:
            return None
        if planned.config.steps != sum(stage["steps"] for stage in old["stages"]):
            # No step has followed the rate's schedule yet, so it spans the new number.
            old = old | {"stages": planned.config.as_dict()["stages"]}
            spanned = ["optimizer.rate.steps", "optimizer.rate.hold"]
            planned = planning.as_begun(request, old, [*planned.given, *spanned])
        if point.after is not None:
            try:
                check_growth(planned.config, self.configs[point.after])
            except InputError:  # its neighbour has become another
                return None
        return planned

    def _continued(
        self, point: Point, folder: Folder, summary: dict[str, Any]
    ) -> tuple[planning.Plan, bool]:
        request = self._request(point)
        begun = compare.current(summary["config"], request.code)
        given = self.listed.given(point.name) if point.name in self.listed.entries else None
        with contextlib.suppress(InputError):
            planned = planning.as_begun(request, begun, given or compare.given_keys(request))
            is_built_in = not planning.sources(planned.config, request.code)
            asked = revision.with_one_shift(planned.config.as_dict(), begun, request)
            if given and is_built_in and begun == asked:  # no file is opened
                return planned, bool(summary["results"])
            steps = begun["stages"][-1]["steps"]
            has_gone_on = "target" in begun or summary["saved_step"] > planned.config.steps
            if point.name != "." and has_gone_on and steps > planned.config.stages[-1].steps:
                # It has been extended on its own.
                request = overridden(request, [("stages.-1.steps", steps)])
        stored = folder.newest()[0]
        if stored and given:
            stored.given = given
        planned = planning.plan(request, planning.as_promised(folder, stored))
        is_complete = stored and planning.is_complete(planned.config, stored, request.code)
        return planned, bool(is_complete)
