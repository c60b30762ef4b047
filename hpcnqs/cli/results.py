"""The commands that take numbers out of a finished sweep."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from hpcnqs.cli import text
from hpcnqs.cli.app import Classes, Json, emit

Sweep = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's or a run's folder.")]
ExportFile = Annotated[Path, typer.Argument(metavar="FILE", help="The HDF5 file to write.")]
Points = Annotated[
    list[str] | None, typer.Option("--point", metavar="NAME", help="Only the points so named.")
]
_NAMES = {"fidelity": "F", "exact": "exact F", "susceptibility": "χ_F/N"}


def export(sweep: Sweep, file: ExportFile, points: Points = None, as_json: Json = False) -> None:
    """Results, correlations, histories, configs and versions in one HDF5 file for xarray."""
    from hpcnqs.reports.export import export
    from hpcnqs.store.campaign import Campaign

    emit(export(Campaign(sweep), file, points), as_json, text.collected)


def fidelity(
    sweep: Sweep,
    samples: Annotated[
        int | None, typer.Option(min=1, help="Of each state; 4096 if not given.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Diagonalise, and compare.")] = False,
    points: Points = None,
    config: Classes = None,
    as_json: Json = False,
) -> None:
    """The overlap of the states at neighbouring couplings, which `report` then draws."""
    from hpcnqs import api
    from hpcnqs.parallel import comm

    count = samples or api.FIDELITY_SAMPLES
    pairs = api.fidelity(sweep, count, exact=exact, points=points, config=config)
    if comm.world().rank == 0:
        emit(pairs, as_json, _fidelities)


def _fidelities(pairs: Sequence[Mapping[str, Any]]) -> str:
    from hpcnqs.reports.energies import concise
    from hpcnqs.reports.rows import Value

    lines = []
    for pair in pairs:
        found = [
            f"{_NAMES[key]} = {concise(Value(**pair[key]))}" for key in _NAMES if pair.get(key)
        ]
        found += ["no exact F, since a level is degenerate"] * (pair.get("exact", 0) is None)
        found += ["NOT TO BE TRUSTED"] * (not pair["trusted"])
        lines.append(f"{' and '.join(pair['runs'])}: {', '.join(found)}")
    return "\n".join(lines)
