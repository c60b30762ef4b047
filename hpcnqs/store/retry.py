"""File errors that come and go: tried again, and never blamed on the input."""

import contextlib
import errno
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from hpcnqs.errors import HpcnqsError, InputError, RunError, transient

T = TypeVar("T")
PAUSES = (0.1, 0.5, 2.0, 5.0)  # seconds between the tries of a file call
_LASTING = {
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ELOOP, errno.ENAMETOOLONG),
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL),
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
}


def is_passing(error: OSError) -> bool:
    """Whether it may go away by itself, as EIO and ESTALE do on a cluster's file system."""
    return error.errno not in _LASTING


def patiently(call: Callable[[], T]) -> T:
    """Make a file call, which must be safe to repeat, until a passing error has passed."""
    for pause in PAUSES:
        try:
            return call()
        except OSError as error:
            if not is_passing(error):
                raise
        time.sleep(pause)
    return call()


@contextlib.contextmanager
def explaining(failure: str, lasting: type[HpcnqsError] = InputError) -> Iterator[None]:
    """Turn an OSError into a message. A passing one is no fault of the input, and requeues."""
    try:
        yield
    except OSError as error:
        message = f"{failure}: {error.strerror}"
        raise (transient(RunError(message)) if is_passing(error) else lasting(message)) from None
