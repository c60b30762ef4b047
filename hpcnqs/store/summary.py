"""One run as `show` gives it."""

import time
from typing import Any

from hpcnqs.errors import DamagedFileError, InputError
from hpcnqs.store import digest, files
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record

_SILENT_SECONDS, _SILENT_STEPS = 600, 10  # compiling may take minutes


def summarise(folder: Folder) -> tuple[dict[str, Any], Record | None]:
    """From the run's files themselves."""
    if not folder.exists():
        raise InputError(f"{folder.path} holds no run")
    running, status = folder.is_running(), folder.status()
    try:
        record, damage = folder.newest()
    except DamagedFileError as error:
        record, damage, status = None, [], {"state": "failed", "reason": str(error)}
    summary = digest.describe(record)
    summary["notes"] += damage
    if record and not record.outcome and (earlier := folder.last_result()):
        before = digest.describe(earlier)
        summary["earlier"] = {key: before[key] for key in ("step", "results", "warnings")}
    return _with_status(summary, running, status), record


def quick_summary(folder: Folder, correlations: digest.Correlations = True) -> dict[str, Any]:
    """The same, quickly. A folder without a run is pending, and an unreadable one raises."""
    with files.explaining(f"cannot read {folder.path}"):
        running, status = folder.is_running(), folder.status()
        summary = digest.read(folder.path, folder.saved(), correlations)
        if summary and (summary["results"] or not files.exists(folder.result)):
            return _with_status(summary, running, status)
        return summarise(folder)[0] if folder.exists() else digest.describe(None)


def _with_status(summary: dict[str, Any], running: bool, status: dict[str, Any]) -> dict[str, Any]:
    if status.get("spent", {}).get("seconds", 0) > summary.get("seconds", 0):
        summary |= status["spent"]  # since the last checkpoint
    if running:
        summary |= {"state": "running", "step": status.get("step", summary["step"])}
        summary |= status.get("live", {})
        if progress := summary.get("progress"):
            summary["progress"] = _aged(progress)
    elif summary["state"] != "finished" and status.get("state") == "failed":
        summary |= {"state": "failed", "reason": status["reason"]}
    elif summary["state"] == "stopped" and status.get("state") == "running":
        summary["reason"] = "it was killed, and resumes from its last checkpoint"
    return summary


def _aged(progress: dict[str, Any]) -> dict[str, Any]:
    age = max(time.time() - progress["time"], 0)
    is_silent = age > max(_SILENT_SECONDS, _SILENT_STEPS * progress["interval"])
    return progress | {"age": age, "is_silent": is_silent}
