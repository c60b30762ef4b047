"""`summary.json`: what `show` says of a run's newest file, so that thousands are read in seconds.

It is a cache. Where it is absent, damaged or out of date, readers open the HDF5 file.
"""

import contextlib
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic_core

from hpcnqs.store import files, live
from hpcnqs.store.records import Record

NAME = "summary.json"
_LAYOUT = 3  # raise it when a key of `describe` changes its meaning, and older digests go unused
_SEAL, _CORRELATIONS = b', "sha256": "', ', "correlations": '
# Whether a summary has them. As "text" they are only for `as_json`, which then need not redo them.
Correlations = bool | Literal["text"]


class _Text(str):
    """A value that is JSON already."""


def _every_stage(config: dict[str, Any]) -> list[dict[str, Any]]:
    return [*config["stages"], *config.get("target", {}).get("stages", [])]


def most_steps(config: dict[str, Any]) -> int:
    capped = config.get("target", {}).get("max_steps")
    return capped or sum(stage["steps"] for stage in _every_stage(config))


def _measured(record: Record) -> int:
    if (data := record.measurement) is None:
        return 0
    return max((each.samples for each in data.bins.values()), default=0) + data.moments_taken


def describe(record: Record | None) -> dict[str, Any]:
    summary: dict[str, Any] = {"state": "pending", "reason": None, "step": 0, "config": {}}
    summary |= {"results": {}, "correlations": {}, "diagnostics": {}, "warnings": [], "notes": []}
    if record is None:
        return summary
    state, outcome, sites = record.state, record.outcome, record.state.sites
    levels = record.levels
    summary |= {
        "state": "finished" if outcome else "stopped",
        "step": state.step,
        "saved_step": state.position,
        "steps": most_steps(record.config),
        "measured": sum(map(_measured, levels)),
        "further_steps": [each.state.step for each in levels[1:]],
        "sites": sites,
        "parameters": record.parameter_count,
        "config": record.config,
        "trained_with": _every_stage(record.config)[state.shape].get("ansatz", {}),
        "prior": state.prior,
        "trials": record.trials,
        "characters": state.characters,
        "left_out": state.left_out,
        "origin": record.origin if state.grown else None,
        "last_energy_per_site": float(state.history["energy"][-1]) / sites if state.step else None,
        "latest": live.figures(record),
        "changes": record.changes,
        "seconds": record.seconds,
        "devices": record.devices,
        "flops": record.flops and sum(each.flops or 0 for each in levels),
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


def as_json(document: Any, indent: int | None = None) -> str:
    def plain(array: np.ndarray) -> Any:
        return np.ma.masked_invalid(array).tolist()  # null where not finite

    def one(tree: Any) -> str:
        if not (isinstance(tree, dict) and isinstance(tree.get("correlations"), _Text)):
            return json.dumps(tree, indent=indent, default=plain, allow_nan=False)
        others = {key: value for key, value in tree.items() if key != "correlations"}
        return f"{one(others)[:-1]}{_CORRELATIONS}{tree['correlations']}}}"

    is_a_listing = isinstance(document, list) and indent is None
    return f"[{', '.join(map(one, document))}]" if is_a_listing else one(document)


def _stamp(path: Path) -> list[int]:
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns]


def _sealed(unclosed: bytes) -> bytes:
    """A JSON object that lacks its last brace, with its checksum as the last key."""
    checksum = hashlib.sha256(b"[%d, %b}]" % (_LAYOUT, unclosed)).hexdigest()
    return b'%b%b%b"}' % (unclosed, _SEAL, checksum.encode())


def write(record: Record, path: Path, checksum: str, saved: Sequence[Path]) -> None:
    """`path` holds the record and has this checksum; `saved` are all the run's files."""
    summary = describe(record)
    content = {
        "file": path.name,
        "checksum": checksum,
        "stamp": _stamp(path),
        "beside": [each.name for each in saved],
        "summary": summary | {"correlations": {}},
    }
    # They are most of the file, so they get a line of their own, which a reader can skip.
    text = f"{as_json(content)[:-1]}\n{_CORRELATIONS}{as_json(summary['correlations'])}\n"
    files.replace(path.with_name(NAME), _sealed(text.encode()), durable=False)


def read(
    folder: Path, saved: Sequence[Path], correlations: Correlations = True
) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        text = (folder / NAME).read_bytes()
        if text != _sealed(text.rpartition(_SEAL)[0]):
            return None
        lines = text.split(b"\n")
        content = pydantic_core.from_json(text if correlations is True else b"".join(lines[::2]))
        path = folder / content["file"]
        if content["beside"] == [each.name for each in saved] and (
            # A copy has another time, so there the contents decide.
            _stamp(path) == content["stamp"] or files.verified_checksum(path) == content["checksum"]
        ):
            content["summary"]["correlations"] |= content.get("correlations", {})
            if correlations == "text" and len(lines) > 1:
                own = lines[1].decode().removeprefix(_CORRELATIONS)
                content["summary"]["correlations"] = _Text(own)
            return content["summary"]
    return None
