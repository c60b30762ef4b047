"""The tasks that `measure` makes of a sweep's trained runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hpcnqs.calculation import planning
from hpcnqs.calculation.measuring import More
from hpcnqs.config.user_code import UserCode
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.digest import describe
from hpcnqs.store.records import Record
from hpcnqs.sweeps.points import blaming
from hpcnqs.sweeps.tasks import Task, progress


def tasks(
    campaign: Campaign, names: Sequence[str], more: More, code: UserCode
) -> tuple[list[Task], list[str]]:
    """Those of the runs that are trained, and the names of the others.

    While an earlier measurement of these runs is unfinished, asking for nothing only completes it.
    """
    points = campaign.points()
    summaries = {name: campaign.summary(name, points.get(name), False) for name in names}
    asked = {name: points.get(name, summaries[name])["config"] for name in names}
    trained = [name for name in names if _is_trained(campaign, name, summaries[name], asked[name])]
    may_double = all(summaries[name]["results"] for name in trained)
    found = []
    for name in trained:
        folder = campaign.folder(name)
        stored = folder.newest()[0]
        assert stored is not None
        with blaming(name):
            request = more.request(folder, _as_asked(stored, asked[name]), code, may_double)
            planned = planning.plan(request, stored)
        task = Task(
            name=name,
            config=planned.config.as_dict(),
            given=points.get(name, {}).get("given", planned.given),
            base=str(campaign.path),
            after=None,
            finished=planning.is_complete(planned.config, stored, request.code),
            reached=progress(describe(stored)),
            side=planned.config.model.lattice().side,
            changes=len(stored.changes),
        )
        found.append(task)
    return found, sorted(set(names) - set(trained))


def _is_trained(campaign: Campaign, name: str, summary: dict[str, Any], asked: Any) -> bool:
    if summary["results"]:
        return True
    if "earlier" in summary:
        configs = asked, summary["config"]
        return all(planning.standing_result(campaign.folder(name), each) for each in configs)
    return bool(summary.get("measured")) and planning.trains_the_same(asked, summary["config"])


def _as_asked(stored: Record, asked: dict[str, Any]) -> Record:
    """With what an earlier `measure` has asked of it, and it has not yet begun."""
    had, listed = stored.config["measure"], asked["measure"]
    measure = (listed | had) | {
        "samples": max(had["samples"], listed["samples"]),
        "observables": [*had["observables"], *listed["observables"]],
        "hidden": max(had["hidden"], listed["hidden"]),
        "lanczos": had.get("lanczos") or listed.get("lanczos", False),
    }
    if least := max(each.get("lanczos_samples", 0) for each in (had, listed)):
        measure["lanczos_samples"] = least
    return replace(stored, config=stored.config | {"measure": measure})
