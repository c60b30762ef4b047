"""What a report is made from: a sweep, a run or its result.h5, a results.h5, an export or a CSV."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcnqs.errors import DamagedFileError, InputError
from hpcnqs.reports import collect, export, spreadsheet
from hpcnqs.reports.fidelities import Neighbours, neighbours
from hpcnqs.reports.gap_columns import GROUND_RUN
from hpcnqs.reports.rows import Row, along_the_sweep, row
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.store.summary import summarise

Location = str | os.PathLike[str]
_GAP = re.compile(r"gap(_\d+)?(_limit)?(_error)?")


@dataclass(frozen=True)
class StoredRun:
    """A run whose folder is at hand, finished or not."""

    row: Row
    summary: Mapping[str, Any]
    folder: Folder

    @property
    def has_history(self) -> bool:
        return self.summary["last_energy_per_site"] is not None


@dataclass
class Source:
    path: Path
    cells: dict[str, dict[str, Any]]  # by the name that a row has if it has no `path`
    unfinished: dict[str, str] = field(default_factory=dict)  # name: state and cause
    stored: list[StoredRun] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)  # columns of a user's table
    rows: list[Row] = field(init=False)
    neighbours: list[Neighbours] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        names = {cells.get("path") for cells in self.cells.values()}
        rows = [row(_as_measured(cells, names), name) for name, cells in self.cells.items()]
        rows = along_the_sweep([*rows, *(run.row for run in self.stored)])
        self.rows, of_stored = rows[: len(self.cells)], rows[len(self.cells) :]
        stored = (replace(run, row=new) for run, new in zip(self.stored, of_stored, strict=True))
        self.stored = sorted(stored, key=lambda run: run.row.sort_key())


def _as_measured(cells: dict[str, Any], names: set[Any]) -> dict[str, Any]:
    """Without the gaps that `collect` derived, since the fits pair the states after pooling."""
    if cells.get(GROUND_RUN) and cells[GROUND_RUN] in names:
        return {column: value for column, value in cells.items() if not _GAP.fullmatch(column)}
    return cells


def read(location: Location, points: Sequence[str] | None = None) -> Source:
    path = Path(location).resolve()
    with files.explaining(f"cannot read {location}"):
        if files.is_folder(path):
            return _folder(path, points)
        if path.suffix.lower() in (".h5", ".hdf5") or files.verified_checksum(path):
            return _hdf5(path)
        lines = spreadsheet.read(path)
    if not lines:
        raise InputError(f"{path} has a header and no rows")
    _, first_row = lines[0]
    unused = [name for name in spreadsheet.unused(first_row) if not collect.is_bookkeeping(name)]
    return Source(path, {f"row {n}": cells for n, (_, cells) in enumerate(lines, 1)}, unused=unused)


def _folder(path: Path, points: Sequence[str] | None) -> Source:
    campaign = Campaign(path)
    if files.exists(path / "results.h5") and not campaign.points() and not campaign.runs():
        return _hdf5(path / "results.h5")  # only the table was copied from the cluster
    return _runs(campaign, collect.picked(collect.summaries(campaign), points))


def _runs(campaign: Campaign, summaries: collect.Summaries) -> Source:
    labels = {name: campaign.path.name if name == "." else name for name in summaries}
    runs = {labels[name]: summary for name, summary in summaries.items()}
    stored = [
        StoredRun(row(collect.columns(labels[name], run), name), run, campaign.folder(name))
        for name, run in summaries.items()
        if run.get("last_energy_per_site") is not None or run["results"]
    ]
    cells = {each.name: its for each, its in collect.tabulated(runs).items()}
    source = Source(campaign.path, cells, collect.unfinished(runs), stored)
    source.neighbours = neighbours(campaign, source.rows, runs)
    return source


def _hdf5(path: Path) -> Source:
    if export.is_an_export(path):
        return _from_columns(path, *export.table(path))
    try:
        tree = files.read(path)
    except DamagedFileError as error:
        raise InputError(f"{error}, or hpcnqs did not write it") from None
    if "table" not in tree:  # a result or a checkpoint
        return _runs(Campaign(path), {".": summarise(Folder(path))[0]})
    return _from_columns(path, tree["table"], tree["missing"])


def _from_columns(path: Path, arrays: Mapping[str, np.ndarray], missing: Any) -> Source:
    columns = {name: values.tolist() for name, values in arrays.items()}
    cells = {
        f"row {n}": {
            name: value.decode() if isinstance(value, bytes) else value
            for name, value in zip(columns, values, strict=True)
        }
        for n, values in enumerate(zip(*columns.values(), strict=True), 1)
    }
    return Source(path, cells, dict(missing))
