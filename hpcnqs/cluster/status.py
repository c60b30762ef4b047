"""Every run of a sweep: what its folder holds, and what Slurm and its last job say of it."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hpcnqs.cluster import slurm
from hpcnqs.cluster.batch import DISPLACED, END, PHASE, SETUP, Slot, Submitted, batches, queue
from hpcnqs.errors import HpcnqsError, InputError
from hpcnqs.store import files, spent
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.digest import Correlations, describe
from hpcnqs.store.folder import Folder
from hpcnqs.store.summary import summarise
from hpcnqs.sweeps.neighbours import with_their_doubts

_THOROUGH_SECONDS = 30  # between a watcher's calls to Slurm
Row = dict[str, Any]


def status(
    campaign: Campaign,
    warn: Callable[[str], None],
    names: Sequence[str] | None = None,
    correlations: Correlations = True,
) -> list[Row]:
    return Follower(campaign, warn, names, correlations).look()


class Follower:
    """Looks at a sweep again and again. Most looks skip Slurm, and runs that wait or have ended."""

    def __init__(
        self,
        campaign: Campaign,
        warn: Callable[[str], None],
        names: Sequence[str] | None = None,
        correlations: Correlations = True,
    ) -> None:
        self._campaign, self._warn, self._names = campaign, warn, names
        self._correlations, self._thorough = correlations, -math.inf
        self._rows: dict[str, Row] = {}

    def look(self) -> list[Row]:
        if time.monotonic() - self._thorough > _THOROUGH_SECONDS:
            self._begin_afresh()
        for name, row in self._rows.items():
            if row.get("state") not in ("finished", "queued"):
                self._rows[name] = self._row(name)
        return list(with_their_doubts(self._rows).values())

    def _begin_afresh(self) -> None:
        self._rows = {name: {} for name in self._names or self._campaign.names()}
        self._points, self._thorough = self._campaign.points(), time.monotonic()
        try:
            self._latest = _latest_jobs(self._campaign)
        except HpcnqsError as error:
            self._warn(f"only the folders are shown, since {error}")
            self._latest = {}

    def _row(self, name: str) -> Row:
        row: Row = {"path": str(self._campaign.path / name), "name": name}
        row |= self._campaign.summary(name, self._points.get(name), self._correlations)
        try:
            if name in self._latest and row["state"] != "unreadable":
                row |= _from_job(self._latest[name], row, self._campaign.folder(name).status_file)
        except HpcnqsError as error:
            self._warn(f"only the folder of {name} is shown, since {error}")
        return row | spent.hours(row)


def _latest_jobs(campaign: Campaign) -> dict[str, Submitted]:
    submitted = batches(campaign)
    latest = {
        task.name: Submitted(Slot(batch, number), None)
        for batch in submitted
        for number, task in enumerate(batch.tasks)
    }
    with contextlib.suppress(slurm.AbsentError):
        for each in queue(submitted):
            known = latest[each.slot.task.name]
            if each.live or (each.slot == known.slot and not known.live):
                latest[each.slot.task.name] = each
    return latest


def of_run(path: Path, warn: Callable[[str], None]) -> dict[str, Any]:
    """One run, from its own files. Only one that has not finished needs its sweep and Slurm."""
    folder = Folder(path)
    path = path.resolve()
    summary = summarise(folder)[0] if folder.exists() else describe(None)
    if summary["state"] != "finished":
        for campaign, name in ((Campaign(path), "."), (Campaign(path.parent), path.name)):
            if name in campaign.points():
                return status(campaign, warn, [name])[0]
    if not folder.exists():
        raise InputError(f"{folder.path} holds no run")
    return summary | spent.hours(summary)


def _from_job(submitted: Submitted, summary: dict[str, Any], status_file: Path) -> dict[str, Any]:
    slot, job, stranded = submitted
    found: dict[str, Any] = {"job": job.id if job else None, "log": str(slot.file("log"))}
    if job and job.live:
        if not job.waiting:
            return found | {"state": "running", "reason": None}
        if stranded:
            return found | {"state": "queued", "reason": DISPLACED}
        chained = job.reason == "Dependency" and slot.task.after
        return found | {"state": "queued", "reason": f"after {chained}" if chained else job.reason}
    if summary["state"] in ("finished", "running"):
        return found
    if (reason := slot.failed_setup) and _modified_at(status_file) < _modified_at(slot.file(SETUP)):
        return found | {"state": "failed", "reason": reason}
    end = slot.note(END)
    reported = slot.note(PHASE)  # gone once a job has concluded
    if (reported or not end) and (stranded or slot.batch.is_displaced):  # its job could not tell
        return found | {"reason": summary["reason"] if summary["state"] == "failed" else DISPLACED}
    if not slot.batch.has(slot.file("log").name):
        if job and job.state not in ("CANCELLED", "COMPLETED"):
            cause = (
                f"its job could not start ({job.state}: {job.reason}); can the nodes write here?"
            )
            return found | {"state": "failed", "reason": cause}
        gone = "its job left the queue before it started" if slot.batch.has("submitted") else None
        return found | {"reason": summary["reason"] or gone}
    if end and not reported:
        if end["state"] == "finished" or _modified_at(status_file) > _modified_at(slot.file(END)):
            return found  # the run has gone on without this job
        if end["state"] == "queued":
            return found | {"state": "stopped", "reason": "it left the queue before it resumed"}
        return found | {"state": end["state"], "reason": end["reason"]}
    if job and job.state == "CANCELLED":
        return found | {"state": "stopped", "reason": "cancelled"}
    slurm_state = f" ({job.state})" if job else ""
    silent = f"its job ended without a word{slurm_state}; see its log"
    return found | {"state": "failed", "reason": reported.get("reason", silent)}


def _modified_at(path: Path) -> float:
    with files.explaining(f"cannot read {path}"):
        found = files.stat(path)
    return found.st_mtime if found else 0.0
