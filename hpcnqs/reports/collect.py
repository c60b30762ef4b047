"""One table of a sweep's finished runs."""

import contextlib
import gc
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcnqs.calculation import planning
from hpcnqs.calculation.compare import flatten, with_later_keys
from hpcnqs.errors import InputError, RunError, choices
from hpcnqs.reports import output
from hpcnqs.reports.gap_columns import GROUND_RUN, gap_columns
from hpcnqs.reports.rows import Row, along_the_sweep, row
from hpcnqs.reports.spreadsheet import as_csv
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.digest import describe
from hpcnqs.sweeps.neighbours import with_their_doubts

Summaries = Mapping[str, Mapping[str, Any]]
_FACTS = ("sites", "parameters", "steps", "prior", "trusted", "characters", "warnings")


@contextlib.contextmanager
def without_collecting_garbage() -> Iterator[None]:
    """Python would search thousands of summaries for cycles, again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_collecting_garbage()
def collect(
    campaign: Campaign, csv_file: Path | None, points: Sequence[str] | None = None
) -> dict[str, Any]:
    """Write `results.h5`, and return what it holds and lacks. Runs may be writing meanwhile."""
    every = summaries(campaign, correlations=False)
    runs = picked(every, points)
    # A picked run keeps its gap where its ground state is not picked.
    rows = [cells for each, cells in tabulated(every).items() if each.name in runs]
    missing = unfinished(runs)
    table, by_column = campaign.path / "results.h5", transposed(rows)
    arrays = {name: as_array(values) for name, values in by_column.items()}
    with output.together() as stage:
        if csv_file:
            lines = [list(by_column), *zip(*by_column.values(), strict=True)]
            files.replace(stage(csv_file.resolve()), as_csv(lines))
        files.write(stage(table), {"table": arrays, "missing": list(missing.items())})
    return {"table": str(table)} | overview(runs)


def overview(runs: Summaries) -> dict[str, Any]:
    return {
        "rows": sum(bool(run["results"]) for run in runs.values()),
        "missing": unfinished(runs),
        "untrusted": [name for name, run in runs.items() if run["results"] and not run["trusted"]],
        "measuring": [name for name, run in runs.items() if run.get("measuring")],
    }


class _Arrays:
    """Turns correlations into arrays as they are read, which take a quarter of the room."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Any, Any]] = {}

    def __call__(self, correlations: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: {part: self._array(part, values) for part, values in entry.items()}
            for name, entry in correlations.items()
        }

    def _array(self, part: str, values: Any) -> Any:
        """The geometry repeats from run to run, and comparing is quicker than converting."""
        if type(values) is not list:
            return values
        if part not in self._last or self._last[part][0] != values:
            self._last[part] = values, np.array(values, float)
        return self._last[part][1]


def summaries(campaign: Campaign, correlations: bool = True) -> dict[str, dict[str, Any]]:
    """A run keeps its result while it is only being measured further."""
    points = campaign.points()
    found, as_arrays = {}, _Arrays()
    for name in campaign.names():
        entry = points.get(name)
        summary = campaign.summary(name, entry, correlations)
        found[name] = summary | {"correlations": as_arrays(summary["correlations"])}
        if summary.get("passing"):  # a table without it must not replace one that has it
            raise RunError(summary["reason"])
        if "earlier" in summary:
            asked = [summary["config"]]
            if entry:
                asked.append(entry["config"])
            results = [planning.standing_result(campaign.folder(name), each) for each in asked]
            if all(results):
                found[name] = describe(results[0]) | {"measuring": True}
    return with_their_doubts(found)


def unfinished(runs: Summaries) -> dict[str, str]:
    """The state of each run that has no result, and the cause."""

    def why(summary: Mapping[str, Any]) -> str:
        causes = [summary["reason"], *(note for note in summary["notes"] if "is damaged" in note)]
        return "; ".join([summary["state"], *filter(None, causes)])

    return {name: why(run) for name, run in runs.items() if not run["results"]}


def picked(runs: Summaries, points: Sequence[str] | None) -> Summaries:
    for name in points or ():
        if name not in runs:
            raise InputError(f"the sweep has no point {name!r}; {choices(name, list(runs)[:20])}")
    return runs if points is None else {name: runs[name] for name in points}


def tabulated(runs: Summaries) -> dict[Row, dict[str, Any]]:
    """The cells of each finished run, with its gaps, in order of the settings' values."""
    cells = {name: columns(name, run) for name, run in runs.items() if run["results"]}
    rows = along_the_sweep([row(each, name) for name, each in cells.items()])
    rows.sort(key=Row.sort_key)
    pairs = zip(rows, gap_columns(rows), strict=True)
    return {each: cells[each.name] | gaps for each, gaps in pairs}


def transposed(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    return {name: [cells.get(name) for cells in rows] for name in names}


def columns(name: str, summary: Mapping[str, Any]) -> dict[str, Any]:
    config = flatten(summary["config"] and with_later_keys(summary["config"]))
    cells = {"path": name} | config | {key: summary.get(key) for key in _FACTS}
    if summary["results"]:  # a target may have ended on a plainer or a richer state
        cells |= flatten({"ansatz": summary["trained_with"]})
    cells |= {key: json.dumps(value) for key, value in cells.items() if type(value) in (list, dict)}
    for key, result in summary["results"].items():
        cells[key], cells[f"{key}_error"] = result["mean"], result["error"]
    return cells


def is_bookkeeping(column: str) -> bool:
    """`collect` writes these and no fit reads them, which needs no warning."""
    others = ("start.", "measure.", "checkpoint.", "v_score", "variance_lanczos", "r_plaquette_")
    return column in (*_FACTS, GROUND_RUN) or column.startswith(others)


def as_array(values: Sequence[Any]) -> np.ndarray:
    """What a run lacks is NaN among numbers, and empty among texts."""
    if str in set(map(type, values)):
        texts = np.array([b"" if value is None else str(value).encode() for value in values])
        return texts.astype(h5py.string_dtype("utf-8", texts.itemsize))
    return np.array([np.nan if value is None else value for value in values])
