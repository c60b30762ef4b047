"""A file system that fails at a chosen call, as NFS and Lustre do now and then."""

import contextlib
import errno
import fcntl
import io
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from hpcnqs.store import retry

BY_PATH = ("stat", "lstat", "listdir", "scandir", "mkdir", "open", "replace", "unlink")


class Call(NamedTuple):
    operation: str
    file: str  # without its serial number or random part
    place: tuple  # the lines of hpcnqs that led to it


class Disk:
    """Lists the calls under `root`, and fails the one with the index `failing`.

    `lasting` is "once", "always" for that operation on that file, or "outage" for every later call.
    """

    def __init__(self, root, failing=None, lasting="once"):
        self.root, self.failing, self.lasting = str(root), failing, lasting
        self.calls, self.failures = [], 0

    def meet(self, operation, path):
        if not str(path).startswith(self.root):
            return
        file = re.sub(r"\d{6}\.h5|[0-9a-f]{32}", "N", str(path).removeprefix(self.root))
        self.calls.append(Call(operation, file, _place()))
        if self._is_due():
            self.failures += 1
            number = errno.EIO if self.failing % 2 else errno.ESTALE
            raise OSError(number, os.strerror(number), str(path))

    def _is_due(self):
        if self.failing is None or len(self.calls) <= self.failing:
            return False
        first, last = self.calls[self.failing], self.calls[-1]
        same = (first.operation, first.file) == (last.operation, last.file)
        return {"once": not self.failures, "always": same, "outage": True}[self.lasting]

    def _before(self, operation, function, path_of=lambda path: path):
        def call(target, *arguments, **options):
            self.meet(operation, path_of(target))
            return function(target, *arguments, **options)

        return call

    @contextlib.contextmanager
    def mounted(self):
        real_open = self._before("open", io.open)

        def opening(path, *arguments, **options):
            file = real_open(path, *arguments, **options)
            return _File(self, file) if str(path).startswith(self.root) else file

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(retry, "PAUSES", (0, 0))
            patch.setattr(io, "open", opening)
            for name in BY_PATH:
                patch.setattr(os, name, self._before(name, getattr(os, name)))
            patch.setattr(os, "fsync", self._before("fsync", os.fsync, _path_of))
            patch.setattr(fcntl, "flock", self._before("flock", fcntl.flock, lambda f: f.name))
            yield self


class _File:
    def __init__(self, disk, file):
        self._disk, self._file = disk, file

    def __getattr__(self, name):
        if name in ("read", "write", "flush", "truncate"):
            self._disk.meet(name, self._file.name)
        return getattr(self._file, name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._file.close()
        self._disk.meet("close", self._file.name)


def _path_of(descriptor):
    return Path(f"/proc/self/fd/{descriptor}").readlink()


def _place():
    """Down from the runner's own call, since all its saves are alike below that."""
    frame, lines = sys._getframe(), []
    while frame and not (
        lines and frame.f_globals["__name__"].startswith(("hpcnqs.runner", "hpcnqs.solver"))
    ):
        if frame.f_globals["__name__"].startswith("hpcnqs"):
            lines.append((frame.f_code.co_name, frame.f_lineno))
        frame = frame.f_back
    return tuple(lines)
