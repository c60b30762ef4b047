"""The commands that take numbers out of a finished sweep."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from hpcnqs.cli import text
from hpcnqs.cli.app import Json, emit

Sweep = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's or a run's folder.")]
ExportFile = Annotated[Path, typer.Argument(metavar="FILE", help="The HDF5 file to write.")]
Points = Annotated[
    list[str] | None, typer.Option("--point", metavar="NAME", help="Only the points so named.")
]


def export(sweep: Sweep, file: ExportFile, points: Points = None, as_json: Json = False) -> None:
    """Results, correlations, histories, configs and versions in one HDF5 file for xarray."""
    from hpcnqs.reports.export import export
    from hpcnqs.store.campaign import Campaign

    gc.disable()  # it would search thousands of summaries for cycles, again and again
    emit(export(Campaign(sweep), file, points), as_json, text.collected)
