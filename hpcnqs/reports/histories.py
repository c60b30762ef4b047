"""The training histories of thousands of results, read without the rest of their files."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from h5py import h5d, h5f, h5g, h5p, h5s, h5t

from hpcnqs.errors import DamagedFileError
from hpcnqs.store import files
from hpcnqs.store.records import HISTORY


def histories(results: Sequence[Path]) -> Iterator[tuple[str, np.ndarray]]:
    """Each column as [run, step], padded with NaN. A further level's ends in its number."""
    read = []
    for path in results:
        with files.explaining(f"cannot read {path}"):
            read.append(files.patiently(functools.partial(_levels, path)))
    for level in range(max(map(len, read))):
        blocks = {run: levels[level] for run, levels in enumerate(read) if level < len(levels)}
        steps = max(block.shape[1] for block in blocks.values())
        padded = np.full((len(HISTORY), len(results), steps), np.nan)
        for run, block in blocks.items():
            padded[:, run, : block.shape[1]] = block
        for name, values in zip(HISTORY, padded, strict=True):
            yield f"{name}_{level}" if level else name, values


def _levels(path: Path) -> list[np.ndarray]:
    """HDF5's own checksums guard all that this reads. h5py's classes would take thrice as long."""
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_file_locking(False, True)
    found = []
    try:
        file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, access)
        for level in itertools.count():
            where = (f"further/{level}/" if level else "") + "state/history"
            if level and where.encode() not in h5g.open(file, b"/"):
                break
            found.append(_columns(h5g.open(file, where.encode())))
    except (OSError, KeyError, RuntimeError) as error:
        if getattr(error, "errno", None):
            raise
        raise DamagedFileError(f"{path} is damaged: its history cannot be read") from None
    return found


def _columns(group: h5g.GroupID) -> np.ndarray:
    """As [column, step]. An older file lacks some."""
    block = np.full((len(HISTORY), *h5d.open(group, b"energy").shape), np.nan)
    for name, column in zip(HISTORY, block, strict=True):
        if group.links.exists(name.encode()):
            room = h5s.create_simple(column.shape)
            h5d.open(group, name.encode()).read(room, h5s.ALL, column, h5t.NATIVE_DOUBLE)
    return block
