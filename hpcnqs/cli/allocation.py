"""What `plan` prints."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from hpcnqs.cli import layout


def _range(ends: Sequence[float]) -> str:
    return " to ".join(map(layout.rounded, ends)) if ends[1] else "0"


def _gigabytes(size: float) -> str:
    return layout.rounded(size / 1e9)


def plan(document: Mapping[str, Any], every_run: bool) -> str:
    has_gpus = document["devices"] != ["cpu"]
    kinds = {"gpu_hours": "GPU-hours"} if has_gpus else {}
    kinds |= {"core_hours": "core-hours"} if "cpu" in document["devices"] else {}
    kinds |= {"node_hours": "node-hours"}
    memories = {"memory_bytes": "GB a GPU" if has_gpus else "GB a rank"}
    memories |= {"host_memory_bytes": "host GB a node", "disk_bytes": "disk GB"}

    def costs(each: Mapping[str, Any]) -> list[str]:
        hours = (_range(each[f"{kind}_range"]) for kind in kinds)
        return [str(each["ranks"]), *hours, *(_gigabytes(each[key]) for key in memories)]

    def subtotal(label: str, each: Mapping[str, Any]) -> list[str]:
        counts = str(each["count"]), str(each["finished"] or "")
        return [label, *counts, *costs(each), layout.rounded(each["longest_hours"])]

    headings = ["ranks", *kinds.values(), *memories.values()]
    sizes = [["sites", "runs", "finished", *headings, "longest run, hours"]]
    sizes += [subtotal(str(each["sites"]), each) for each in document["sizes"]]
    parts = [layout.table(layout.without_empty_columns([*sizes, subtotal("all", document)]))]
    if every_run:
        rows = [["run", "parameters", *headings, "grows from"]]
        rows += [
            [each["name"], f"{each['parameters']:,}", *costs(each), each["after"] or ""]
            for each in document["runs"]
        ]
        parts.insert(0, layout.table(layout.without_empty_columns(rows)))
    notes = _request(document, kinds), document["method"]
    return "\n\n".join([*parts, *(textwrap.fill(note, 100) for note in notes)])


def _request(document: Mapping[str, Any], kinds: Mapping[str, str]) -> str:
    spent = document["spent"] and layout.spent(document["spent"])
    so_far = f" Spent so far: {spent}." if spent else ""
    if not (left := document["count"] - document["finished"]):
        return f"All {document['count']} run(s) have finished.{so_far}"
    hours = ", ".join(f"{_range(document[f'{kind}_range'])} {kinds[kind]}" for kind in kinds)
    devices = " and ".join(document["devices"]).upper()
    return (
        f"{left} run(s) on {devices}: {hours}, {_gigabytes(document['host_memory_bytes'])} GB of "
        f"host memory a node, and {_gigabytes(document['disk_bytes'])} GB of disk.{so_far} "
        f"The rate is that of {'; '.join(document['rates_from'])}."
    )
