"""What a report is made from: a sweep, a run or its result.h5, a results.h5 or a CSV table."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpcnqs.errors import DamagedFileError, InputError
from hpcnqs.reports import collect, spreadsheet
from hpcnqs.reports.rows import Row, row
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.store.summary import summarise

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class StoredRun:
    """A run whose folder is at hand, finished or not."""

    row: Row
    summary: dict[str, Any]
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

    def rows(self) -> list[Row]:
        return [row(cells, name) for name, cells in self.cells.items()]


def read(location: Location) -> Source:
    path = Path(location).resolve()
    with files.explaining(f"cannot read {location}"):
        if files.is_folder(path):
            return _folder(path)
        if path.suffix.lower() in (".h5", ".hdf5") or files.verified_checksum(path):
            return _hdf5(path)
        lines = spreadsheet.read(path)
    if not lines:
        raise InputError(f"{path} has a header and no rows")
    _, first_row = lines[0]
    unused = [name for name in spreadsheet.unused(first_row) if not collect.is_bookkeeping(name)]
    return Source(path, {f"row {n}": cells for n, (_, cells) in enumerate(lines, 1)}, unused=unused)


def _folder(path: Path) -> Source:
    campaign = Campaign(path)
    if files.exists(path / "results.h5") and not campaign.points() and not campaign.runs():
        return _hdf5(path / "results.h5")  # only the table was copied from the cluster
    return _runs(campaign, collect.summaries(campaign))


def _runs(campaign: Campaign, summaries: dict[str, dict[str, Any]]) -> Source:
    source = Source(campaign.path, {})
    for name, summary in summaries.items():
        label = campaign.path.name if name == "." else name
        if summary["results"]:
            source.cells[label] = collect.columns(label, summary)
        else:
            source.unfinished[label] = collect.why_missing(summary)
        if summary.get("last_energy_per_site") is not None or summary["results"]:
            described = row(collect.columns(label, summary), label)
            source.stored.append(StoredRun(described, summary, campaign.folder(name)))
    return source


def _hdf5(path: Path) -> Source:
    try:
        tree = files.read(path)
    except DamagedFileError as error:
        raise InputError(f"{error}, or hpcnqs did not write it") from None
    if "table" not in tree:  # a result or a checkpoint
        return _runs(Campaign(path), {".": summarise(Folder(path))[0]})
    columns = {name: values.tolist() for name, values in tree["table"].items()}
    cells = {
        f"row {n}": {
            name: value.decode() if isinstance(value, bytes) else value
            for name, value in zip(columns, values, strict=True)
        }
        for n, values in enumerate(zip(*columns.values(), strict=True), 1)
    }
    return Source(path, cells, dict(tree["missing"]))
