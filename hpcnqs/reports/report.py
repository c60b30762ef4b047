"""From a sweep or a table to a folder of fits, figures, tables and one page."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hpcnqs.errors import InputError
from hpcnqs.reports import export as exporting
from hpcnqs.reports import output
from hpcnqs.reports import source as sources
from hpcnqs.reports.energies import energies
from hpcnqs.reports.fits import analyse
from hpcnqs.reports.source import Location
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign

_LEDGER = ".hpcnqs-report.json"  # the files that are ours to replace


def table(source: Location) -> list[dict[str, Any]]:
    """Each finished run as a mapping from column to value, trusted or not."""
    return list(sources.read(source).cells.values())


def export(sweep: Location, file: Location, points: Sequence[str] | None = None) -> dict[str, Any]:
    """Write the finished runs, or those named in `points`, into one HDF5 file for xarray."""
    return exporting.export(Campaign(sweep), Path(file), points)


def fits(source: Location) -> list[dict[str, Any]]:
    """What fits.json holds, without drawing anything."""
    return [fit.as_dict() for fit in analyse(sources.read(source).rows).fits]


def report(
    source: Location, out: Location, *, umap: bool = True, points: Sequence[str] | None = None
) -> dict[str, Any]:
    """Write the report into the folder `out`, and return what it holds and lacks."""
    data = sources.read(source, points)
    folder = Path(out).resolve()
    analysis = analyse(data.rows)
    ground = energies(analysis)
    entries = [fit.as_dict() for fit in analysis.fits]
    contents = {"fits.json": json.dumps(entries, indent=1, allow_nan=False).encode()}
    if ground.lines:
        contents |= {"table1.csv": ground.csv(), "table1.tex": ground.latex()}
    _replaceable_files(folder, [*contents, "index.html"])  # before the slow part
    from hpcnqs.reports.figures import drawings
    from hpcnqs.reports.page import page

    drawn = list(drawings(analysis, data, [] if umap else ["hidden-vectors"]))
    for each in drawn:
        contents |= {f"figures/{each.name}.{kind}": image for kind, image in each.images.items()}
    _write(folder, contents | {"index.html": page(data, analysis, ground, drawn)})
    return {
        "page": str(folder / "index.html"),
        "runs": sum(len(state.rows) for state in analysis.states),
        "fits": sum(fit.value is not None for fit in analysis.fits),
        "figures": [each.name for each in drawn if each.images],
        "left_out": [{"name": name, "reason": reason} for name, reason in analysis.left_out],
        "unfinished": data.unfinished,
        "unused_columns": data.unused,
    }


def _replaceable_files(folder: Path, wanted: list[str]) -> list[str]:
    """The files of an earlier report. Anyone else's file under a wanted name is refused."""
    ledger = folder / _LEDGER
    with files.explaining(f"cannot read {folder}"):
        known = files.read_json(ledger)["files"] if files.exists(ledger) else []
        if files.exists(folder) and not files.is_folder(folder):
            raise InputError(f"cannot use {folder} as a folder: it is a file")
        for name in wanted:
            if name not in known and files.exists(folder / name):
                raise InputError(
                    f"{folder / name} is not from a report; move it, or choose another --out"
                )
    return [
        name for name in known if (folder / name).resolve().parent in (folder, folder / "figures")
    ]


def _write(folder: Path, contents: Mapping[str, bytes]) -> None:
    """An earlier report's figures go too, or they would pass for this one's."""
    stale = [
        folder / name for name in _replaceable_files(folder, list(contents)) if name not in contents
    ]
    with output.together(stale) as stage:
        files.make_folder(folder / "figures")
        for name, content in contents.items():
            files.replace(stage(folder / name), content, durable=False)
        files.write_json(stage(folder / _LEDGER), {"files": sorted(contents)})
