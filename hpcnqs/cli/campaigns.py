"""The commands of a login node. None imports JAX or MPI."""

import gc
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hpcnqs.cli import text
from hpcnqs.cli.app import ConfigFile, Json, Overrides, app, emit
from hpcnqs.errors import say

SweepFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder.")]
SiteFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A site file.")]


class Launcher(StrEnum):
    submitit = "submitit"
    sbatch = "sbatch"


@app.command()
def plan(
    config: ConfigFile, site: SiteFile = None, overrides: Overrides = None, as_json: Json = False
) -> None:
    """List the runs with their parameters, memory and estimated time. Starts nothing."""
    from hpcnqs.cluster.estimate import estimate
    from hpcnqs.cluster.site import read_site
    from hpcnqs.config import read

    gc.disable()  # it would search thousands of configs for cycles, again and again
    emit(estimate(read(config, overrides or ()), read_site(site)), as_json, text.plan)


@app.command()
def submit(
    config: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The sweep's folder.")],
    site: SiteFile = None,
    overrides: Overrides = None,
    via: Annotated[Launcher, typer.Option(case_sensitive=False)] = Launcher.sbatch,
    script_only: Annotated[
        bool, typer.Option("--script-only", help="Write sbatch scripts, and print how to submit.")
    ] = False,
) -> None:
    """Submit to Slurm every run that is neither finished nor queued."""
    from hpcnqs.cluster.site import read_site
    from hpcnqs.cluster.submit import submit
    from hpcnqs.config import read

    request = read(config, overrides or ())
    submit(request, read_site(site), out, None if script_only else via.value, print)


@app.command()
def status(sweep: SweepFolder, as_json: Json = False) -> None:
    """Every run of a sweep: state, progress, energy, and why it waits or failed."""
    from hpcnqs.cluster.status import status
    from hpcnqs.store.campaign import Campaign

    emit(status(Campaign(sweep), say), as_json, text.status)


@app.command()
def cancel(
    sweep: SweepFolder,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to give running jobs to save.")] = 900,
) -> None:
    """Stop a sweep's jobs, each after it has saved. Submitting again resumes them."""
    from hpcnqs.cluster.cancel import cancel
    from hpcnqs.store.campaign import Campaign

    cancel(Campaign(sweep), wait, say)


@app.command()
def collect(
    sweep: SweepFolder,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as CSV too.")] = None,
    as_json: Json = False,
) -> None:
    """Put the finished runs into one table, DIR/results.h5, and list the others."""
    from hpcnqs.reports.collect import collect
    from hpcnqs.store.campaign import Campaign

    emit(collect(Campaign(sweep), csv), as_json, text.collected)


@app.command()
def report(
    source: Annotated[
        Path,
        typer.Argument(metavar="DIR_OR_TABLE", help="A sweep, a run, an HDF5 file or a CSV table."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The report's folder.")],
    umap: Annotated[bool, typer.Option(help="Embed hidden vectors, which takes a minute.")] = True,
    as_json: Json = False,
) -> None:
    """Fits, figures, Table 1 and one index.html, from whatever has finished."""
    from hpcnqs.reports.report import report

    emit(report(source, out, umap=umap), as_json, text.reported)
