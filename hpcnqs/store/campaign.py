"""A sweep's folder: its runs, and `sweep.json`, which lists those that it should have."""

import contextlib
import itertools
import operator
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpcnqs.errors import HpcnqsError, InputError, RunError
from hpcnqs.store import files, lock
from hpcnqs.store.digest import Correlations, describe, most_steps
from hpcnqs.store.folder import Folder
from hpcnqs.store.summary import quick_summary

_PATIENCE_SECONDS = 300.0


def _extent(config: dict[str, Any]) -> tuple[float, ...]:
    """Figures that rise when more is asked of a run. The first is its steps."""
    measure, error = config["measure"], config.get("target", {}).get("error", 1)
    observables = len(set(map(repr, measure["observables"])))
    return (
        most_steps(config),
        measure["samples"],
        observables,
        measure.get("lanczos", False),
        -error,
    )


def batch_number(folder: Path) -> int:
    return int("".join(itertools.takewhile(str.isdecimal, folder.name)))


class Campaign:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).resolve()

    @property
    def manifest(self) -> Path:
        return self.path / "sweep.json"

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return files.explaining(f"cannot read {self.path}")

    def points(self) -> dict[str, dict[str, Any]]:
        """By folder name: the effective `config`, its `given` keys, and what it grows `after`."""
        with self.reading():
            is_there = files.exists(self.manifest)
        return files.read_json(self.manifest)["points"] if is_there else {}

    def add(self, points: dict[str, dict[str, Any]]) -> None:
        files.write_json(self.manifest, {"points": self.points() | points})

    def runs(self) -> list[str]:
        """The listed points, then any other runs in the folder."""
        listed = self.points()
        with self.reading():
            inside = [".", *(path.name for path in files.listing(self.path))]
        return [*listed, *(n for n in inside if n not in listed and self._may_hold_a_run(n))]

    def names(self) -> list[str]:
        """`runs`, for the commands that need some."""
        if not (names := self.runs()):
            raise InputError(f"{self.path} holds no sweep and no run")
        return names

    def is_a_sweep(self) -> bool:
        """Or any other folder of runs, and not a run or a file of one."""
        with self.reading():
            if not files.is_folder(self.path) or self.folder(".").exists():
                return False
        return bool(set(self.runs()) - {"."})

    def _may_hold_a_run(self, name: str) -> bool:
        try:
            with self.reading():
                return files.is_folder(self.path / name) and self.folder(name).exists()
        except InputError:  # it is closed to this user, as its row will say
            return True

    def summary(
        self, name: str, entry: dict[str, Any] | None, correlations: Correlations = True
    ) -> dict[str, Any]:
        """A run beside its entry in `points`: finished only if it has done all that is asked."""
        try:
            folder = self.folder(name)
            return self._beside(folder, quick_summary(folder, correlations), entry)
        except HpcnqsError as error:
            cause = {"reason": str(error), "passing": error.transient}
            return describe(None) | {"state": "unreadable"} | cause

    def _beside(
        self, folder: Folder, summary: dict[str, Any], entry: dict[str, Any] | None
    ) -> dict[str, Any]:
        if entry is None:
            return summary
        asked = entry["config"]
        if not summary["config"]:
            return summary | {"config": asked, "steps": _extent(asked)[0]}
        is_more = entry.get("changes", 0) > len(summary.get("changes", ()))
        is_more |= any(map(operator.gt, _extent(asked), _extent(summary["config"])))
        if summary["results"] and is_more:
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
        with self.reading():
            found = files.listing(self.path / "jobs", "[0-9]*-*")
            return sorted((p for p in found if files.exists(p / "tasks.json")), key=batch_number)

    def folder(self, name: str) -> Folder:
        return Folder(self.path / name)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """One command at a time changes a sweep; the next waits."""
        with contextlib.ExitStack() as stack:
            with files.explaining(f"cannot use {self.path} as a folder"):
                files.make_folder(self.path)
                stack.enter_context(lock.Lock(self.path / "sweep.lock", _PATIENCE_SECONDS).held())
            with files.explaining(f"cannot write in {self.path}", lasting=RunError):
                yield

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        """Work from inside the folder, by relative paths, which stay right if it is renamed."""
        with self.reading():
            before, path = Path.cwd(), self.path
            files.patiently(lambda: os.chdir(path))
        self.path = Path()
        try:
            yield
        finally:
            self.path = path
            with contextlib.suppress(OSError):  # either folder may be gone
                self.path = Path.cwd()
                os.chdir(before)
