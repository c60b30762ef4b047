"""A sweep's folder: its runs, and `sweep.json`, which lists those that it should have."""

import contextlib
import itertools
import operator
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpcnqs.errors import InputError, RunError
from hpcnqs.store import files, lock
from hpcnqs.store.folder import Folder
from hpcnqs.store.summary import glance

_PATIENCE_SECONDS = 300.0


def _extent(config: dict[str, Any]) -> tuple[int, int, int]:
    steps, measure = sum(stage["steps"] for stage in config["stages"]), config["measure"]
    return steps, measure["samples"], len(set(measure["observables"]))


def batch_number(folder: Path) -> int:
    return int("".join(itertools.takewhile(str.isdecimal, folder.name)))


class Campaign:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).resolve()
        self.manifest = self.path / "sweep.json"

    def points(self) -> dict[str, dict[str, Any]]:
        """By folder name: the effective `config`, its `given` keys, and what it grows `after`."""
        return files.read_json(self.manifest)["points"] if self.manifest.exists() else {}

    def add(self, points: dict[str, dict[str, Any]]) -> None:
        files.write_json(self.manifest, {"points": self.points() | points})

    def names(self) -> list[str]:
        """The listed points, then any other runs in the folder."""
        listed = self.points()
        inside = sorted(p.name for p in self.path.glob("*/") if os.access(p, os.R_OK | os.X_OK))
        others = [n for n in (".", *inside) if n not in listed and self.folder(n).exists()]
        if not listed and not others:
            raise InputError(f"{self.path} holds no sweep and no run")
        return [*listed, *others]

    def glance(self, name: str, entry: dict[str, Any] | None) -> dict[str, Any]:
        """A run beside its entry in `points`: finished only if it has done all that is asked."""
        summary = glance(folder := self.folder(name))
        if entry is None:
            return summary
        asked = entry["config"]
        if not summary["config"]:
            return summary | {"config": asked, "steps": _extent(asked)[0]}
        if summary["results"] and any(map(operator.gt, _extent(asked), _extent(summary["config"]))):
            earlier = {key: summary[key] for key in ("step", "results", "warnings")}
            summary |= {
                "earlier": earlier,
                "results": {},
                "correlations": {},
                "steps": _extent(asked)[0],
            }
            if summary["state"] == "finished":
                status = folder.status()
                state = "failed" if status.get("state") == "failed" else "stopped"
                summary |= {
                    "state": state,
                    "reason": status.get("reason", "more has been asked of it"),
                }
        return summary

    def batches(self) -> list[Path]:
        """The folders of its job arrays, oldest first."""
        with files.explaining(f"cannot read {self.path / 'jobs'}"):
            found = files.listing(self.path / "jobs", "[0-9]*-*")
            return sorted((p for p in found if files.exists(p / "tasks.json")), key=batch_number)

    def folder(self, name: str) -> Folder:
        return Folder(self.path / name)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """One command at a time changes a sweep; the next waits."""
        with contextlib.ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(lock.Lock(self.path / "sweep.lock", _PATIENCE_SECONDS).held())
            except OSError as error:
                raise InputError(f"cannot use {self.path} as a folder: {error.strerror}") from None
            try:
                yield
            except OSError as error:
                raise RunError(f"cannot write in {self.path}: {error.strerror}") from None
