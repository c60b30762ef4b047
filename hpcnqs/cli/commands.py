"""The commands that train, measure and set up."""

import functools
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    picked,
)
from hpcnqs.errors import InputError, RunError, Stopped, choices, say
from hpcnqs.parallel import comm
from hpcnqs.runner.stop import Stop
from hpcnqs.store.retry import explaining

if TYPE_CHECKING:
    from hpcnqs.cluster.target import Work


def _compute(context: typer.Context, as_json: bool, work: Callable[..., Any]) -> None:
    from hpcnqs.cli import text
    from hpcnqs.runner import progress
    from hpcnqs.store import spent
    from hpcnqs.store.digest import describe

    with progress.on_stderr() as watcher:
        summary = describe(work(watcher, context.ensure_object(Stop)))
    if comm.world().rank == 0:
        emit(summary | spent.hours(summary), as_json, text.run)


def _work_through(context: typer.Context, work: "Work", as_json: bool) -> None:
    from hpcnqs.cli import campaigns, sweeps, text
    from hpcnqs.cluster.status import of_run
    from hpcnqs.runner import progress

    with progress.on_stderr() as watcher:
        unfinished = sweeps.run_all(work, watcher, context.ensure_object(Stop))
    if comm.world().rank == 0 and work.only:
        emit(of_run(work.campaign.path / work.only, say), as_json, text.run)
    elif comm.world().rank == 0:
        emit(campaigns.looking_at(work.campaign.path, None, as_json)(), as_json, text.status)
    for runs, ending, words in [
        (unfinished.failed, RunError, "failed"),
        (unfinished.left, Stopped, "are left to other processes or jobs"),
    ]:
        if runs:
            reasons = "".join(f"\n  {name}: {reason}" for name, reason in runs.items())
            raise comm.shared(ending(f"{len(runs)} run(s) {words}:{reasons}"))


@app.command()
def run(
    context: typer.Context,
    config: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's or sweep's folder.")],
    overrides: Overrides = None,
    conditions: Conditions = None,
    as_json: Json = False,
) -> None:
    """Optimise, then measure; alone or under mpirun or srun. Running it again resumes it."""
    context.ensure_object(Stop).install()
    from hpcnqs.config import read
    from hpcnqs.solver import run as solver

    request = comm.world().agree(lambda: read(config, overrides or ()))
    if "sweep" not in request.given:
        if conditions:
            raise comm.shared(InputError(f"--where: {config} has no [sweep] to pick points from"))
        _compute(context, as_json, lambda *rest: solver.run(request, out, *rest))
        return
    from hpcnqs.cluster.target import Target
    from hpcnqs.sweeps.where import Where

    target = comm.world().on_root(lambda: Target(request, out, Where(conditions)))
    _work_through(context, target, as_json)


@app.command()
def measure(
    context: typer.Context,
    run: RunFolder,
    samples: Annotated[int | None, typer.Option(help="Samples in all, with those it has.")] = None,
    observables: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="To add: spin, plaquette, module:Class and so on."),
    ] = None,
    hidden: Annotated[int, typer.Option(help="Store this many hidden vectors.")] = 0,
    lanczos: Annotated[
        bool, typer.Option("--lanczos", help="Add the Lanczos step and the limits, and no more.")
    ] = False,
    conditions: Conditions = None,
    config: Classes = None,
    site: OnSlurm = None,
    script_only: ScriptOnly = False,
    as_json: Json = False,
) -> None:
    """Add samples or observables to finished runs. With no option, double their samples."""
    if not (site or script_only):
        context.ensure_object(Stop).install()
    from hpcnqs.calculation.measuring import More
    from hpcnqs.cluster.target import Measuring
    from hpcnqs.config import read
    from hpcnqs.store.campaign import Campaign
    from hpcnqs.sweeps.where import Where

    names = [name for listed in observables or () for name in listed.split(",")]
    more = More(samples, names, hidden, lanczos)
    if site or script_only:
        from hpcnqs.cluster.site import read_site
        from hpcnqs.cluster.submit import submit_work

        work = Measuring(run, Where(conditions), more, read(config or {}).code)
        submit_work(work, read_site(site), None if script_only else "sbatch", print)
        return
    from hpcnqs.solver import run as solver

    world = comm.world()
    code = world.agree(lambda: read(config or {})).code
    if world.on_root(Campaign(run).is_a_sweep):
        work = world.on_root(lambda: Measuring(run, Where(conditions), more, code))
        _work_through(context, work, as_json)
    else:
        world.on_root(lambda: picked(run, conditions))
        one = functools.partial(solver.measure, run, samples, names, hidden, lanczos, code)
        _compute(context, as_json, one)


@app.command()
def bench(
    config: ConfigFile,
    overrides: Overrides = None,
    conditions: Conditions = None,
    steps: Annotated[int, typer.Option(min=1, help="Steps to time, after compiling.")] = 5,
    as_json: Json = False,
) -> None:
    """Time the last stage's step with every listed symmetry on. Writes nothing."""
    from hpcnqs.calculation.planning import plan
    from hpcnqs.cli import text
    from hpcnqs.config import read
    from hpcnqs.sweeps import points
    from hpcnqs.sweeps.where import Where

    def one_point() -> Any:
        return plan(points.only(Where(conditions).points(read(config, overrides or ()))), None)

    world = comm.world()
    with world.ending_together():
        planned = world.agree(one_point)
        from hpcnqs.solver import bench as timing

        document = timing.bench(planned, world, steps)
    if world.rank == 0:
        emit(document, as_json, text.bench)


@app.command()
def init(name: Annotated[str, typer.Argument(help="A workflow, such as quickstart.")]) -> None:
    """Write a shipped workflow, commented, into the current folder."""
    shipped = {
        file.name.removesuffix(".toml"): file
        for file in resources.files("hpcnqs.workflows").iterdir()
        if file.name.endswith(".toml")
    }
    name = name.lower().removesuffix(".toml")
    if name not in shipped:
        raise InputError(f"unknown workflow {name!r}; {choices(name, sorted(shipped))}")
    path = Path(f"{name}.toml")
    with explaining(f"cannot write {path}"):
        path.touch(exist_ok=False)
        try:
            path.write_bytes(shipped[name].read_bytes())
        except OSError:
            path.unlink()  # half a config may still be valid
            raise
    print(f"wrote {name}.toml; its first lines say how to use it")


@app.command()
def doctor(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Option(metavar="DIR", help="On the file system that runs will use.")
    ] = Path(),
    quick: Annotated[bool, typer.Option("--quick", help="Leave out the runs and timing.")] = False,
    as_json: Json = False,
) -> None:
    """Test a machine under its launcher: ranks, GPUs, collectives, files, a run and resuming."""
    (stop := context.ensure_object(Stop)).install()
    from hpcnqs.cli import text
    from hpcnqs.runner.progress import LogLines
    from hpcnqs.runner.watcher import Watcher

    world = comm.world()
    with world.ending_together():
        from hpcnqs.solver.doctor import doctor

        document = doctor(world, folder, quick, Watcher() if world.rank else LogLines(), stop)
    if world.rank == 0:
        emit(document, as_json, text.doctor)
    if failed := [f"{name}: {fault}" for name, fault in document["checks"].items() if fault]:
        raise comm.shared(RunError("; ".join(failed)))
