"""What the commands share. Each imports the rest when it runs, so that errors come quickly."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from hpcnqs.errors import leave_closed_terminal

app = typer.Typer(
    help="Ground and excited states of frustrated magnets with neural wave functions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML file.")]
RunFolder = Annotated[
    Path, typer.Argument(metavar="RUN", help="A run's folder or result.h5, or a sweep's folder.")
]
Conditions = Annotated[
    list[str] | None,
    typer.Option("--where", metavar="KEY=VALUE", help="Only these points, as in J=0.76,0.8."),
]
OnSlurm = Annotated[
    Path | None,
    typer.Option("--site", metavar="FILE", help="Submit it to Slurm, with this site file."),
]
ScriptOnly = Annotated[
    bool, typer.Option("--script-only", help="Write sbatch scripts, and print how to submit.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting, as in model.J=0.76."),
]
Classes = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Names the run's classes, if they are your own."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def _version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(metadata.version("hpcnqs"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def emit(document: Any, as_json: bool, for_people: Callable[[Any], str]) -> None:
    from hpcnqs.store import digest

    # Indenting is slow, and a list may hold thousands of runs.
    indent = None if isinstance(document, list) else 2
    text = digest.as_json(document, indent) if as_json else for_people(document)
    leave_closed_terminal()  # a run that outlived its terminal has finished all the same
    print(text, flush=True)


def picked(sweep: Path, conditions: list[str] | None) -> list[str] | None:
    """The names of the runs that --where picks, or None for all."""
    if not conditions:
        return None
    from hpcnqs.store.campaign import Campaign
    from hpcnqs.sweeps.where import Where

    return Where(conditions).names(Campaign(sweep))


def is_sent_to_slurm(context: typer.Context) -> bool:
    """With --site or --script-only, the command itself becomes a job."""
    values = dict(context.params)
    site, script_only = values.pop("site"), values.pop("script_only")
    if not (site or script_only):
        return False
    from hpcnqs.cluster import errand
    from hpcnqs.cluster.site import read_site

    options, arguments = [], []
    for each in context.command.params:
        value = values.get(each.name or "")
        if each.param_type_name == "argument":
            arguments.append(str(value))
        elif isinstance(value, bool):
            options += each.opts[:1] * value
        elif value is not None:
            listed = value if isinstance(value, list | tuple) else [value]
            options += [f"{each.opts[0]}={item}" for item in listed]
    words = [str(context.info_name), *options, "--", *arguments]
    print(errand.submit(words, read_site(site and Path(site)), script_only))
    return True
