"""Runs and sweeps never lie inside each other, except for a run directly in its sweep."""

import contextlib
from pathlib import Path

from hpcnqs.errors import DamagedFileError, InputError
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign


def kinds(path: Path) -> set[str]:
    """Whether a folder is a "run" or a "sweep". Other people's files may have the names of ours."""
    campaign, found = Campaign(path), set()
    with contextlib.suppress(InputError, DamagedFileError, KeyError):
        with files.explaining(f"cannot read {path}"):
            has_worked = files.exists(path / "lock")  # a result.h5 may only have been put there
        if has_worked and campaign.folder(".").saved():
            found.add("run")
        found |= {"run" if name == "." else "sweep" for name in campaign.points()}
    return found


def check(out: Path, kind: str) -> None:
    """Refuse to begin a "run" or a "sweep" where it would nest. One that is there may go on."""
    with files.explaining(f"cannot read {out}"):
        path = out.resolve()
        inside = files.listing(path)
    here = kinds(path) | ({"run"} if Campaign(path).folder(".").saved() else set())
    if kind in here:
        return

    def refuse(place: Path, found: set[str], relation: str) -> None:
        for other in found:
            raise InputError(
                f"--out: a {kind} cannot lie {relation} the {other} {place}. Choose another folder."
            )

    refuse(path, here, "in the folder of")
    if kind == "run" and path.name != "jobs" and "sweep" in kinds(path.parent):
        return
    for parent in path.parents:
        refuse(parent, kinds(parent), "inside")
    for child in inside:
        refuse(child, kinds(child) - ({"run"} if kind == "sweep" else set()), "around")
