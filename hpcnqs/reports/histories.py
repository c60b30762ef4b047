"""The training histories of thousands of results, read without the rest of their files."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from h5py import h5d, h5f, h5g, h5p, h5s, h5t

from hpcnqs.errors import DamagedFileError, RunError, transient
from hpcnqs.store import files
from hpcnqs.store.records import HISTORY


def histories(results: Sequence[Path], steps: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each column as [run, step], padded with NaN. A further level's ends in its number."""
    shape = len(HISTORY), len(results), steps
    levels: dict[int, np.ndarray] = defaultdict(lambda: np.full(shape, np.nan))

    def read(run: int, path: Path) -> None:
        try:
            for level, group in _groups(path).items():
                _fill(levels[level][:, run], group)
        except (OSError, KeyError, RuntimeError) as error:
            if getattr(error, "errno", None):
                raise
            raise DamagedFileError(f"{path} is damaged: its history cannot be read") from None

    for run, path in enumerate(results):
        with files.explaining(f"cannot read {path}"):
            files.patiently(functools.partial(read, run, path))
    for level in sorted(levels):
        for name, values in zip(HISTORY, levels[level], strict=True):
            yield f"{name}_{level}" if level else name, values


@functools.cache
def _access() -> h5p.PropFAID:
    """Without locks, which a cluster may refuse, and without a cache for what is read once."""
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_file_locking(False, True)
    access.set_cache(0, 0, 0, 0)
    return access


def _groups(path: Path) -> dict[int, h5g.GroupID]:
    """By level. HDF5's own checksums guard what is read. h5py's classes take thrice as long."""
    root = h5g.open(h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _access()), b"/")
    further = h5g.open(root, b"further") if root.links.exists(b"further") else ()
    starts = {0: b""} | {int(name): b"further/%b/" % name for name in further}
    return {level: h5g.open(root, start + b"state/history") for level, start in starts.items()}


def _fill(columns: np.ndarray, group: h5g.GroupID) -> None:
    room = None
    for name, column in zip(HISTORY, columns, strict=True):
        try:
            dataset = h5d.open(group, name.encode())
        except KeyError:
            if group.links.exists(name.encode()):
                raise
            continue  # an older file lacks some
        if room is None and (room := dataset.get_space()).shape[0] > len(column):
            raise transient(RunError("a run has finished anew meanwhile; export again"))
        dataset.read(room, h5s.ALL, column, h5t.NATIVE_DOUBLE)
