"""The time that a run has taken, and on how many devices."""

from collections.abc import Mapping
from typing import Any


def devices(versions: Mapping[str, Any], threads: int = 1) -> dict[str, float]:
    """Those of one start."""
    ranks = versions.get("ranks", 1)
    return {"gpus": ranks * (versions.get("device", "cpu") != "cpu"), "cores": ranks * threads}


def mean_devices(
    before: Mapping[str, float], seconds: float, now: Mapping[str, float], more: float
) -> dict[str, float]:
    """Over `seconds` on those `before`, and `more` seconds on those of `now`."""
    share = more / (seconds + more) if seconds else 1
    return {kind: before[kind] + share * (now[kind] - before[kind]) for kind in now}


def hours(summary: Mapping[str, Any]) -> dict[str, float]:
    """A run that has not recorded its devices counts as if it always had its latest ones."""
    had = summary.get("devices") or devices(summary.get("versions", {}))
    elapsed = summary.get("seconds", 0.0) / 3600
    return {
        "hours": elapsed,
        "gpu_hours": elapsed * had["gpus"],
        "core_hours": elapsed * had["cores"],
    }
