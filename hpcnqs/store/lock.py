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

BEAT_SECONDS = 5.0
_SILENT_BEATS = 6  # after which a holder on another host counts as dead


def _flock(file: IO[str], mode: int) -> bool | None:
    """Whether the lock was granted; None where the file system has no locks."""
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        return None
    return True


def _beyond_flock(signature: str, granted: bool | None) -> bool:
    """Whether the file is signed by a process that flock may not have told us about."""
    return bool(signature) and (granted is None or signature.split()[-1] != socket.gethostname())


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open() as file:
        granted = _flock(file, fcntl.LOCK_SH)
        recent = time.time() - path.stat().st_mtime < _SILENT_BEATS * BEAT_SECONDS
        return granted is False or (_beyond_flock(file.read(), granted) and recent)


class Lock:
    def __init__(self, path: Path, patience: float = 2.0) -> None:
        """Some patience is always needed, since `show` takes the lock for an instant."""
        self.path, self._patience = path, patience
        self.signature = f"process {os.getpid()} on {socket.gethostname()}"

    def _busy(self) -> HpcnqsError:
        holder = self.path.read_text() or "another process"
        return transient(
            InputError(f"{self.path.parent} is in use by {holder}. Stop it, or change --out.")
        )

    def _acquire(self, file: IO[str]) -> None:
        deadline = time.monotonic() + self._patience
        while (granted := _flock(file, fcntl.LOCK_EX)) is False:
            if time.monotonic() > deadline:
                raise self._busy()
            time.sleep(0.05)
        if _beyond_flock(self.path.read_text(), granted):
            # Watch for a beat and ignore its age: the clocks of two hosts may disagree.
            seen = self.path.stat().st_mtime_ns
            for _ in range(_SILENT_BEATS):
                time.sleep(BEAT_SECONDS)
                if self.path.read_text() and self.path.stat().st_mtime_ns != seen:
                    raise self._busy()

    def check(self) -> None:
        """Raise if another process has taken the folder over."""
        if self.path.read_text() != self.signature:
            raise self._busy()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        released = threading.Event()

        def beat() -> None:
            while not released.wait(BEAT_SECONDS):
                with contextlib.suppress(OSError):
                    os.utime(self.path)

        with self.path.open("a+") as file:
            self._acquire(file)
            self.path.write_text(self.signature)
            threading.Thread(target=beat, daemon=True).start()
            try:
                yield
            finally:
                released.set()
                with contextlib.suppress(OSError, InputError):
                    self.check()
                    file.truncate(0)
