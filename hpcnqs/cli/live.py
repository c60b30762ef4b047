"""What `show` and `status` say of a run that has no result yet."""

from collections.abc import Mapping
from typing import Any

from hpcnqs.cli import layout

Summary = Mapping[str, Any]
_STALE_SECONDS = 30


def figures(summary: Summary) -> dict[str, str]:
    """Those of the latest step. What it has not got is empty."""
    cells = dict.fromkeys(("E/N", "var", "acc", "ess", "left"), "")
    if latest := not summary["results"] and summary.get("latest"):
        energy = {"mean": latest["energy_per_site"], "error": latest["energy_per_site_error"]}
        cells["E/N"] = layout.number(energy)
        cells["var"] = "" if latest["variance"] is None else f"{latest['variance']:.1e}"
        if latest["samples"] and None not in (latest["acceptance"], latest["effective_fraction"]):
            effective = round(latest["effective_fraction"] * latest["samples"])
            cells["acc"] = f"{latest['acceptance']:.2f}"
            cells["ess"] = f"{effective:,}/{latest['samples']:,}"
    if (progress := summary.get("progress")) and progress.get("seconds_left") is not None:
        cells["left"] = layout.duration(max(progress["seconds_left"] - progress["age"], 0))
    return cells


def curve(summary: Summary) -> str:
    latest = summary.get("latest")
    return layout.curve(latest["curve"], latest["energy_per_site_error"] or 0) if latest else ""


def doing(summary: Summary) -> str:
    if not (progress := summary.get("progress")):
        return ""
    words = progress["task"]
    if progress["total"] and not words.startswith("stage"):  # a stage counts steps, shown anyway
        words += f" {progress['done']:,}/{progress['total']:,}"
    if (latest := summary.get("latest")) and latest["level"]:
        words = f"level {latest['level']}, step {latest['step']}, {words}"
    if progress["age"] > _STALE_SECONDS:
        words += f", as of {layout.duration(progress['age'])} ago"
    return words


def trouble(summary: Summary) -> list[str]:
    signs = [] if summary["results"] else list((summary.get("latest") or {}).get("trouble", ()))
    if summary.get("progress", {}).get("is_silent"):
        signs.append("it has not ended a step for long, and may be frozen")
    return signs


def rows(summary: Summary) -> list[list[str]]:
    """For `show`."""
    cells = figures(summary)
    found = [["doing", doing(summary)], ["time left", cells["left"]]]
    found += [["latest E/N", cells["E/N"]], ["variance", cells["var"]]]
    found += [["acceptance", cells["acc"]], ["effective samples", cells["ess"]]]
    found += [["E/N so far", curve(summary) if cells["E/N"] else ""]]
    found += [["TROUBLE", sign] for sign in trouble(summary)]
    return [row for row in found if row[1]]
