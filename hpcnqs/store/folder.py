"""A run's folder: its last two checkpoints, its result, and what it is doing now.

One such file, under any name, can be read in place of a folder. It then stands for itself alone.
"""

import contextlib
import errno
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpcnqs.errors import DamagedFileError, HpcnqsError, InputError, RunError
from hpcnqs.store import digest, files, lock
from hpcnqs.store.records import Record

_RESULT = "result.h5"


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.result = self.path / _RESULT
        self.status_file = self.path / "status.json"
        self._lock = lock.Lock(self.path / "lock")

    @classmethod
    def for_writing(cls, path: str | os.PathLike[str]) -> "Folder":
        """A result.h5 stands for its folder, unless writing there could touch unrelated files."""
        given = cls(path)
        if not given._is_one_file():
            return given
        around = cls(given.path.parent)
        with around._reading():
            alone = files.listing(around.path) == [given.path]
            is_runs_own = alone or files.exists(around._lock.path) or around.checkpoints()
        if given.path.name == _RESULT and is_runs_own:
            return around
        raise InputError(
            f"cannot use {path} as a folder. To continue the run in such a file, give the folder "
            f"that it came from, or copy it into an empty one as {_RESULT}."
        )

    def _is_one_file(self) -> bool:
        with self._reading():
            return files.is_file(self.path)

    def _reading(self) -> contextlib.AbstractContextManager[None]:
        return files.explaining(f"cannot read {self.path}")

    def checkpoints(self) -> dict[int, Path]:
        """By serial number, newest first."""
        with self._reading():
            entries = files.listing(self.path)
        names = (re.fullmatch(r"checkpoint-(\d+)\.h5", entry.name) for entry in entries)
        return dict(sorted(((int(n[1]), self.path / n[0]) for n in names if n), reverse=True))

    def saved(self) -> list[Path]:
        if self._is_one_file():
            return [self.path]
        with self._reading():
            result = [self.result] if files.exists(self.result) else []
        return [*result, *self.checkpoints().values()]

    def newest(self) -> tuple[Record | None, list[str]]:
        """The latest whole record, and a note on each damaged file that it stands in for."""
        with self._reading():
            if self._is_one_file():
                return self._one_record(), []
            try:
                return self._newest()
            except FileNotFoundError:  # a live run has just replaced the checkpoint
                return self._newest()

    def _one_record(self) -> Record:
        with contextlib.suppress(DamagedFileError):
            if "state" in (tree := files.read(self.path)):
                return Record.from_tree(tree)
        raise InputError(f"{self.path} is damaged, or is not a run's result or checkpoint")

    def _newest(self) -> tuple[Record | None, list[str]]:
        damaged: list[str] = []

        def opened(path: Path) -> Record | None:
            try:
                return Record.from_tree(files.read(path))
            except DamagedFileError:
                damaged.append(path.name)
                return None

        record = opened(self.result) if files.exists(self.result) else None
        for serial, path in self.checkpoints().items():
            if record is not None and record.serial >= serial:
                break
            record = opened(path) or record
        if record is None and damaged:
            raise DamagedFileError(
                f"every saved state in {self.path} is damaged ({', '.join(damaged)}). "
                "Restore one from a backup, or start again in another folder."
            )
        step = record.state.step if record else 0
        return record, [f"{name} is damaged; falling back to step {step}" for name in damaged]

    def last_result(self) -> Record | None:
        """It stays while the run is extended or measured further."""
        with self._reading(), contextlib.suppress(DamagedFileError):
            path = self.path if self._is_one_file() else self.result
            if files.exists(path) and (record := Record.from_tree(files.read(path))).outcome:
                return record
        return None

    def is_running(self) -> bool:
        with self._reading():
            return lock.is_held(self._lock.path)

    def exists(self) -> bool:
        with self._reading():
            begun = files.exists(self._lock.path) or files.exists(self.status_file)
        return begun or bool(self.saved())

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with files.explaining(f"cannot use {self.path} as a folder"):
                files.make_folder(self.path)
                stack.enter_context(self._lock.held())
                for name in ("checkpoint-*", self.result.name, self.status_file.name, digest.NAME):
                    for partial in files.listing(self.path, f".{name}.*.partial"):
                        files.remove(partial)
            yield

    def save(self, record: Record) -> None:
        """Write a checkpoint, and only then drop all but the one that the record came from."""
        previous, existing = record.serial, self.checkpoints()
        record.serial = max([previous, *existing]) + 1
        older = [path for serial, path in existing.items() if serial != previous]
        self._write(self.path / f"checkpoint-{record.serial:06d}.h5", record, older)

    def save_result(self, record: Record) -> None:
        self._write(self.result, record, [])

    def _write(self, path: Path, record: Record, superseded: list[Path]) -> None:
        try:
            self._lock.check()
            checksum = files.write(path, record.to_tree())
            for each in superseded:
                files.remove(each)
        except OSError as error:
            failure = RunError(
                f"cannot write {path}: {error.strerror}. Everything saved before is whole; "
                "run again to resume."
            )
            # The folder was writable when it was claimed, so even a refusal may pass.
            failure.transient = error.errno not in (errno.ENOSPC, errno.EDQUOT)
            raise failure from None
        with contextlib.suppress(OSError, HpcnqsError):  # readers notice an outdated digest
            digest.write(record, path, checksum, self.saved())

    def report(self, **status: Any) -> None:
        """Tell readers what is going on. Nothing depends on it, so a failure stops nothing."""
        with contextlib.suppress(OSError):
            files.replace(self.status_file, json.dumps(status).encode(), durable=False)

    def status(self) -> dict[str, Any]:
        with self._reading():
            content = files.read_if_there(self.status_file)
        try:
            return json.loads(content or "{}")
        except ValueError:  # it is not synced, so a node's crash may garble it
            return {}
