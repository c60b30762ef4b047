"""Files that are whole or absent, and that show any later damage.

Every call here repeats after a passing error, and none takes an error for an absent file.
"""

import contextlib
import hashlib
import io
import json
import os
import uuid
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any

import h5py
import numpy as np

from hpcnqs.errors import DamagedFileError, InputError
from hpcnqs.store import migrations
from hpcnqs.store.retry import explaining, patiently

FORMAT_VERSION = 5
_USER_BLOCK = 512  # HDF5 skips these bytes, so they can hold the checksum of all the others
_ABSENT = (FileNotFoundError, NotADirectoryError, ValueError)  # the last for an impossible name


def stat(path: Path) -> os.stat_result | None:
    """None only if nothing is there. pathlib's own checks also take some errors for absence."""
    try:
        return patiently(path.stat)
    except _ABSENT:
        return None


def exists(path: Path) -> bool:
    return stat(path) is not None


def is_folder(path: Path) -> bool:
    found = stat(path)
    return found is not None and S_ISDIR(found.st_mode)


def is_file(path: Path) -> bool:
    found = stat(path)
    return found is not None and S_ISREG(found.st_mode)


def listing(folder: Path, pattern: str = "*") -> list[Path]:
    """The matching entries, sorted. Unlike `Path.glob`, it raises if the folder cannot be read."""
    try:
        entries = patiently(lambda: list(folder.iterdir()))
    except _ABSENT:
        return []
    return sorted(entry for entry in entries if fnmatchcase(entry.name, pattern))


def read_bytes(path: Path) -> bytes:
    return patiently(path.read_bytes)


def read_if_there(path: Path) -> bytes | None:
    try:
        return read_bytes(path)
    except _ABSENT:
        return None


def make_folder(path: Path) -> None:
    patiently(lambda: path.mkdir(parents=True, exist_ok=True))


def remove(path: Path) -> None:
    patiently(lambda: path.unlink(missing_ok=True))


def replace(path: Path, content: bytes, durable: bool = True) -> None:
    """Put content under a name in one step. A failure leaves the old file as it was."""
    # From the start each time: after a failed fsync, a second one succeeds without the data.
    patiently(lambda: _replace(path, content, durable))


def _replace(path: Path, content: bytes, durable: bool) -> None:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):  # it would hide the error that matters
            partial.unlink()
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(memoryview(content)[_USER_BLOCK:]).hexdigest()


def _header(checksum: str) -> bytes:
    return f"hpcnqs sha256 {checksum}\n".encode().ljust(_USER_BLOCK, b"\0")


def verified_checksum(path: Path) -> str | None:
    """The checksum of a whole file, and None for a damaged one."""
    checksum = _checksum(content := read_bytes(path))
    return checksum if content[:_USER_BLOCK] == _header(checksum) else None


def write(path: Path, tree: Mapping[str, Any]) -> str:
    """Mappings become groups, arrays datasets, and other values attributes in JSON.

    The file is built in memory, so the HDF5 library never meets a full disk or a lock.
    Returns its checksum.
    """
    checksum = _checksum(content := _to_hdf5(tree))
    replace(path, _header(checksum) + content[_USER_BLOCK:])
    return checksum


def _to_hdf5(tree: Mapping[str, Any]) -> bytes:
    image = io.BytesIO()
    with h5py.File(image, "w", userblock_size=_USER_BLOCK, libver="v110", track_order=True) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        _put(file, tree)
    return image.getvalue()


def _put(group: h5py.Group, tree: Mapping[str, Any]) -> None:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            _put(group.create_group(name, track_order=True), value)
        elif isinstance(value, np.ndarray):
            group.create_dataset(name, data=value, fletcher32=value.ndim > 0 and value.size > 0)
        else:
            group.attrs[name] = json.dumps(value)


def read(path: Path) -> dict[str, Any]:
    content = read_bytes(path)
    if content[:_USER_BLOCK] != _header(_checksum(content)):
        raise DamagedFileError(f"{path} is damaged: it does not match its checksum")
    return _from_hdf5(path, content)


def _from_hdf5(path: Path, content: bytes) -> dict[str, Any]:
    with h5py.File(io.BytesIO(content), "r") as file:
        _check_version(path, version := file.attrs["format_version"])
        migrations.upgrade(tree := _get(file), version)
        return tree


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade hpcnqs."
        )


def write_json(path: Path, tree: Mapping[str, Any]) -> None:
    replace(path, json.dumps({"format_version": FORMAT_VERSION, **tree}).encode())


def read_json(path: Path) -> dict[str, Any]:
    with explaining(f"cannot read {path}"):
        content = read_bytes(path)
    try:
        tree = json.loads(content)
        _check_version(path, tree["format_version"])
        migrations.upgrade(tree, tree["format_version"])
    except (ValueError, KeyError, TypeError):
        raise DamagedFileError(f"{path} is damaged. Delete it; the runs do not need it.") from None
    return tree


def _get(group: h5py.Group) -> dict[str, Any]:
    tree = {name: json.loads(text) for name, text in group.attrs.items() if isinstance(text, str)}
    for name, item in group.items():
        tree[name] = _get(item) if isinstance(item, h5py.Group) else item[...]
    return tree
