"""One live writer to a folder.

flock settles it at once and ends with its process. Cluster file systems may keep flock within a
node or refuse it, so the holder also signs the file and keeps touching it.
"""

import contextlib
import errno
import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from hpcnqs.errors import HpcnqsError, InputError, transient
from hpcnqs.store import files

BEAT_SECONDS = 5.0
_SILENT_BEATS = 6  # after which a holder on another host counts as dead
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)  # the last from Cray's DVS


def _flock(file: IO[str], mode: int) -> bool | None:
    """Whether the lock was granted; None where the file system has no locks."""
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return None
    return True


def _beyond_flock(signature: str, granted: bool | None) -> bool:
    """Whether the file is signed by a process that flock may not have told us about."""
    return bool(signature) and (granted is None or signature.split()[-1] != socket.gethostname())


def is_held(path: Path) -> bool:
    return files.exists(path) and files.patiently(lambda: _is_held(path))


def _is_held(path: Path) -> bool:
    with path.open() as file:
        granted = _flock(file, fcntl.LOCK_SH)
        recent = time.time() - path.stat().st_mtime < _SILENT_BEATS * BEAT_SECONDS
        return granted is False or (_beyond_flock(file.read(), granted) and recent)


class Lock:
    def __init__(self, path: Path, patience: float = 2.0) -> None:
        """Some patience is always needed, since `show` takes the lock for an instant."""
        self.path, self._patience = path, patience
        self.signature = f"process {os.getpid()} on {socket.gethostname()}"

    def _busy(self, signature: str) -> HpcnqsError:
        holder = signature or "another process"
        return transient(
            InputError(f"{self.path.parent} is in use by {holder}. Stop it, or change --out.")
        )

    def _acquire(self, file: IO[str]) -> None:
        deadline = time.monotonic() + self._patience
        while (granted := _flock(file, fcntl.LOCK_EX)) is False:
            if time.monotonic() > deadline:
                raise self._busy(self.path.read_text())
            time.sleep(0.05)
        if _beyond_flock(self.path.read_text(), granted):
            # Watch for a beat and ignore its age: the clocks of two hosts may disagree.
            seen = self.path.stat().st_mtime_ns
            for _ in range(_SILENT_BEATS):
                time.sleep(BEAT_SECONDS)
                if (holder := self.path.read_text()) and self.path.stat().st_mtime_ns != seen:
                    raise self._busy(holder)

    def _take(self) -> IO[str]:
        """The locked and signed file. Each try opens it anew, since a stale handle stays stale."""
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(self.path.open("a+"))
            self._acquire(file)
            self.path.write_text(self.signature)
            on_failure.pop_all()
        return file

    def check(self) -> None:
        """Raise if another process has taken the folder over."""
        if (holder := files.patiently(self.path.read_text)) != self.signature:
            raise self._busy(holder)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        released = threading.Event()

        def beat() -> None:
            while not released.wait(BEAT_SECONDS):
                with contextlib.suppress(OSError):
                    os.utime(self.path)

        file = files.patiently(self._take)
        try:
            threading.Thread(target=beat, daemon=True).start()
            yield
        finally:
            released.set()
            # A signature left behind only makes the next holder wait.
            with contextlib.suppress(OSError, InputError), file:
                self.check()
                file.truncate(0)
