"""One run as `show` gives it."""

from typing import Any

from hpcnqs.errors import DamagedFileError, InputError
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record


def summarise(folder: Folder) -> tuple[dict[str, Any], Record | None]:
    try:
        if not folder.exists():
            raise InputError(f"{folder.path} holds no run")
        running, status = folder.is_running(), folder.status()
    except OSError as error:
        raise InputError(f"cannot read {folder.path}: {error.strerror}") from None
    try:
        record, damage = folder.newest()
    except DamagedFileError as error:
        record, damage, status = None, [], {"state": "failed", "reason": str(error)}
    summary = describe(record)
    summary["notes"] += damage
    if record and not record.outcome and (earlier := folder.last_result()):
        summary["earlier"] = {
            key: describe(earlier)[key] for key in ("step", "results", "warnings")
        }
    if running:
        summary |= {"state": "running", "step": status.get("step", summary["step"])}
    elif summary["state"] != "finished" and status.get("state") == "failed":
        summary |= {"state": "failed", "reason": status["reason"]}
    elif summary["state"] == "stopped" and status.get("state") == "running":
        summary["reason"] = "it was killed, and resumes from its last checkpoint"
    return summary, record


def describe(record: Record | None) -> dict[str, Any]:
    summary: dict[str, Any] = {"state": "pending", "reason": None, "step": 0, "config": {}}
    summary |= {"results": {}, "correlations": {}, "diagnostics": {}, "warnings": [], "notes": []}
    if record is None:
        return summary
    state, outcome, sites = record.state, record.outcome, record.config["model"]["L"] ** 2
    summary |= {
        "state": "finished" if outcome else "stopped",
        "step": state.step,
        "steps": sum(stage["steps"] for stage in record.config["stages"]),
        "sites": sites,
        "parameters": record.parameter_count,
        "config": record.config,
        "prior": state.prior,
        "trials": record.trials,
        "characters": state.characters,
        "left_out": state.left_out,
        "origin": record.origin if state.grown else None,
        "last_energy_per_site": float(state.history["energy"][-1]) / sites if state.step else None,
        "seconds": record.seconds,
        "versions": record.versions,
        "notes": list(record.notes),
    }
    if outcome:
        summary |= {
            "results": outcome.results,
            "correlations": outcome.correlations,
            "diagnostics": outcome.diagnostics,
            "trusted": not outcome.warnings,
            "warnings": outcome.warnings,
        }
    return summary
