"""Files that belong together replace their forerunners together, or not at all."""

import contextlib
import errno
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from hpcnqs.errors import InputError, RunError
from hpcnqs.store import files
from hpcnqs.store.retry import is_passing


@contextlib.contextmanager
def together(stale: Iterable[Path] = ()) -> Iterator[Callable[[Path], Path]]:
    """Yields a function that says where to write a file for now. The `stale` files go too."""
    staged: dict[Path, Path] = {}

    def stage(path: Path) -> Path:
        staged[path] = _hidden(path, "new")
        found = files.stat(path)
        if found and not stat.S_ISREG(found.st_mode):
            raise InputError(f"cannot write {path}: it is not a plain file")
        return staged[path]

    try:
        yield stage
        _swap(staged, list(stale))
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        failure = RunError if is_full or is_passing(error) else InputError
        place = Path(error.filename or [*staged][-1]).parent
        raise failure(f"cannot write in {place}: {error.strerror}. Nothing was replaced.") from None
    finally:
        _discard(staged.values())


def _swap(staged: dict[Path, Path], stale: list[Path]) -> None:
    """The old files step aside first, so that they can come back. The last needs no such step."""
    aside = {p: _hidden(p, "old") for p in [*stale, *staged][:-1] if files.exists(p)}
    done = []
    try:
        for source, target in [*aside.items(), *((new, path) for path, new in staged.items())]:
            _move(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            try:
                _move(target, source)
            except OSError as error:
                raise RunError(
                    f"cannot write in {source.parent}: {error.strerror}. Some files are missing "
                    "there; run the command again."
                ) from None
        raise
    _discard(aside.values())


def _move(source: Path, target: Path) -> None:
    files.patiently(lambda: source.replace(target))


def _hidden(path: Path, ending: str) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.{ending}")


def _discard(paths: Iterable[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # a hidden leftover does no harm
            files.remove(path)
