"""The commands of a login node. Only `fidelity` imports JAX or MPI."""

import gc
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from hpcnqs.cli import results, text
from hpcnqs.cli.app import (
    Classes,
    Conditions,
    ConfigFile,
    Json,
    OnSlurm,
    Overrides,
    ScriptOnly,
    app,
    emit,
    is_sent_to_slurm,
    picked,
)
from hpcnqs.errors import say

SweepFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder.")]
SiteFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A site file.")]


class Launcher(StrEnum):
    submitit = "submitit"
    sbatch = "sbatch"


@app.command()
def plan(
    config: ConfigFile,
    site: SiteFile = None,
    card: Annotated[
        str | None, typer.Option(metavar="NAME", help="The GPU, such as a100-80 or h100.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Cost only what this sweep has yet to do.")
    ] = None,
    every_run: Annotated[bool, typer.Option("--runs", help="List each run too.")] = False,
    overrides: Overrides = None,
    conditions: Conditions = None,
    as_json: Json = False,
) -> None:
    """What to ask for in an allocation: hours, memory and disk, by size. Starts nothing."""
    from hpcnqs.cli import allocation
    from hpcnqs.cluster.estimate import estimate
    from hpcnqs.cluster.site import read_site
    from hpcnqs.config import read
    from hpcnqs.sweeps.where import Where

    gc.disable()  # it would search thousands of configs for cycles, again and again
    resources = read_site(site).on_card(card) if card else read_site(site)
    document = estimate(read(config, overrides or ()), resources, out, Where(conditions))
    emit(document, as_json, lambda found: allocation.plan(found, every_run))


@app.command()
def submit(
    config: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The sweep's folder.")],
    site: SiteFile = None,
    overrides: Overrides = None,
    conditions: Conditions = None,
    via: Annotated[Launcher, typer.Option(case_sensitive=False)] = Launcher.sbatch,
    script_only: ScriptOnly = False,
) -> None:
    """Submit to Slurm every run that is neither finished nor queued."""
    from hpcnqs.cluster.site import read_site
    from hpcnqs.cluster.submit import submit_work
    from hpcnqs.cluster.target import Target
    from hpcnqs.config import read
    from hpcnqs.sweeps.where import Where

    target = Target(read(config, overrides or ()), out, Where(conditions))
    submit_work(target, read_site(site), None if script_only else via.value, print)


@app.command()
def status(
    sweep: SweepFolder,
    conditions: Conditions = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Follow it, with a curve for each run, until it ends.")
    ] = False,
    every: Annotated[float, typer.Option(min=0.1, help="Seconds between the looks.")] = 2,
    as_json: Json = False,
) -> None:
    """Every run of a sweep: how it is going, what it has spent, and why it waits or failed."""
    look = looking_at(sweep, conditions, as_json)
    if watch:
        from hpcnqs.cli import watch as watching

        watching.watch(look, every, as_json)
    else:
        gc.disable()
        emit(look(), as_json, text.status)


def looking_at(
    sweep: Path, conditions: list[str] | None, as_json: bool
) -> Callable[[], list[dict[str, Any]]]:
    """It reads the points that are not picked too, since they may cast doubt on the others."""
    from hpcnqs.cluster.status import Follower
    from hpcnqs.store.campaign import Campaign

    names = picked(sweep, conditions)
    follower = Follower(Campaign(sweep), say, None, "text" if as_json else False)
    wanted = set(names or ())
    return lambda: [row for row in follower.look() if names is None or row["name"] in wanted]


@app.command()
def cancel(
    sweep: SweepFolder,
    conditions: Conditions = None,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to give running jobs to save.")] = 900,
) -> None:
    """Stop a sweep's jobs, each after it has saved. Submitting again resumes them."""
    from hpcnqs.cluster.cancel import cancel
    from hpcnqs.store.campaign import Campaign
    from hpcnqs.sweeps.where import Where

    cancel(Campaign(sweep), wait, say, Where(conditions))


@app.command()
def collect(
    sweep: SweepFolder,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as CSV too.")] = None,
    conditions: Conditions = None,
    as_json: Json = False,
) -> None:
    """Put the finished runs into one table, DIR/results.h5, and list the others."""
    from hpcnqs.reports.collect import collect
    from hpcnqs.store.campaign import Campaign

    emit(collect(Campaign(sweep), csv, picked(sweep, conditions)), as_json, text.collected)


@app.command()
def report(
    source: Annotated[
        Path,
        typer.Argument(metavar="DIR_OR_TABLE", help="A sweep, a run, an HDF5 file or a CSV table."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The report's folder.")],
    umap: Annotated[bool, typer.Option(help="Embed hidden vectors, which takes a minute.")] = True,
    conditions: Conditions = None,
    as_json: Json = False,
) -> None:
    """Fits, figures, Table 1 and one index.html, from whatever has finished."""
    from hpcnqs.reports.report import report

    made = report(source, out, umap=umap, points=picked(source, conditions))
    emit(made, as_json, text.reported)


@app.command(help=results.export.__doc__)
def export(
    sweep: SweepFolder,
    file: results.ExportFile,
    conditions: Conditions = None,
    as_json: Json = False,
) -> None:
    results.export(sweep, file, picked(sweep, conditions), as_json)


@app.command(help=results.fidelity.__doc__)
def fidelity(
    context: typer.Context,
    sweep: SweepFolder,
    samples: Annotated[
        int | None, typer.Option(min=1, help="Of each state; 4096 if not given.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Diagonalise, and compare.")] = False,
    conditions: Conditions = None,
    config: Classes = None,
    site: OnSlurm = None,
    script_only: ScriptOnly = False,
    as_json: Json = False,
) -> None:
    names = picked(sweep, conditions)
    if not is_sent_to_slurm(context):
        results.fidelity(sweep, samples, exact, names, config, as_json)
