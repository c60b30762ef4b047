"""The commands that look at runs, or at their exact answers, and change nothing."""

import functools
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hpcnqs.cli.app import (
    Classes,
    Conditions,
    ConfigFile,
    Json,
    OnSlurm,
    Overrides,
    RunFolder,
    ScriptOnly,
    app,
    emit,
    is_sent_to_slurm,
    picked,
)
from hpcnqs.errors import InputError, say


def _names(path: Path, conditions: list[str] | None) -> list[str] | None:
    """The picked points of a sweep. One run gives None, if it fits."""
    from hpcnqs.store.campaign import Campaign

    names, campaign = picked(path, conditions), Campaign(path)
    return names or campaign.names() if campaign.is_a_sweep() else None


@app.command()
def show(
    context: typer.Context,
    run: RunFolder,
    exact: Annotated[bool, typer.Option("--exact", help="Diagonalise, and compare.")] = False,
    conditions: Conditions = None,
    site: OnSlurm = None,
    script_only: ScriptOnly = False,
    as_json: Json = False,
) -> None:
    """Print how a run is going, or its results; or that for each point of a sweep."""
    from hpcnqs.cli import campaigns, text
    from hpcnqs.cluster.status import of_run

    is_a_sweep = _names(run, conditions) is not None
    summaries = (
        campaigns.looking_at(run, conditions, as_json)() if is_a_sweep else [of_run(run, say)]
    )
    if is_sent_to_slurm(context):
        return
    if exact:
        from hpcnqs.solver.exact import of_stored

        diagonalised = functools.cache(lambda config: of_stored(json.loads(config)))
        for summary in filter(lambda each: each["config"], summaries):
            system = {name: summary["config"][name] for name in ("model", "sector", "measure")}
            summary["exact"] = diagonalised(json.dumps(system))

    def one(summary: dict[str, Any]) -> str:
        return text.run(summary, summary.get("exact"))

    if is_a_sweep:
        emit(summaries, as_json, lambda every: text.each_of(every, one))
    else:
        emit(summaries[0], as_json, one)


@app.command()
def exact(
    context: typer.Context,
    config: ConfigFile,
    overrides: Overrides = None,
    order: Annotated[int | None, typer.Option(help="Keep correlators up to this order.")] = None,
    parity: Annotated[
        str, typer.Option(help="Keep even, odd or constant-plus-odd orders.")
    ] = "all",
    tree: Annotated[
        str | None, typer.Option(help="Keep the links outside a spanning tree: comb or snake.")
    ] = None,
    conditions: Conditions = None,
    site: OnSlurm = None,
    script_only: ScriptOnly = False,
    as_json: Json = False,
) -> None:
    """The same results by exact diagonalisation, for sectors of up to 2^20 states."""
    from hpcnqs.calculation import checks
    from hpcnqs.calculation.resolve import resolve
    from hpcnqs.cli import text
    from hpcnqs.config import read
    from hpcnqs.config.table import word
    from hpcnqs.solver.exact import exact as diagonalise
    from hpcnqs.sweeps import points
    from hpcnqs.sweeps.where import Where

    request = read(config, overrides or ())
    wanted = Where(conditions).points(request)
    for point in wanted:  # before any takes its time
        with points.blaming(point.name):
            point.request.given.pop("start", None)
            checks.enumerable(resolve(point.request), "exact")
    if is_sent_to_slurm(context):
        return
    found = []
    for point in wanted:
        with points.blaming(point.name):
            found.append(diagonalise(point.request, order, word(parity), word(tree)))
    if len(wanted) == 1 and not conditions:
        emit(found[0], as_json, text.exact)
    else:
        named = [{"name": point.name} | each for point, each in zip(wanted, found, strict=True)]
        emit(named, as_json, text.exact_sweep)


@app.command()
def fourier(
    context: typer.Context,
    run: RunFolder,
    top: Annotated[int, typer.Option(min=0, help="Largest coefficients to list.")] = 10,
    conditions: Conditions = None,
    config: Classes = None,
    site: OnSlurm = None,
    script_only: ScriptOnly = False,
    as_json: Json = False,
) -> None:
    """A stored state's Walsh-Hadamard weight by order, in its own basis and in others."""
    from hpcnqs.cli import text
    from hpcnqs.store.folder import Folder
    from hpcnqs.sweeps import points

    names = _names(run, conditions)
    saved = [name for name in names or ["."] if Folder(run / name).saved()]
    if not saved:
        raise InputError(f"{run} holds no run that has saved a state")
    if is_sent_to_slurm(context):
        return
    from hpcnqs import api
    from hpcnqs.solver.run import forget_compiled

    if names is None:
        return emit(api.load(run, config=config).fourier(top), as_json, text.fourier)
    if len(saved) < len(names):
        say(f"{len(names) - len(saved)} run(s) have saved nothing yet")
    found = []
    for name in saved:
        with points.blaming(name):
            found.append({"name": name} | api.load(run / name, config=config).fourier(top))
        forget_compiled()
    emit(found, as_json, lambda every: text.each_of(every, text.fourier))
