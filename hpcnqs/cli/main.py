"""The entry point: expected ends become a message and an exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hpcnqs.errors import HpcnqsError, Stopped, say
from hpcnqs.parallel import comm


@contextmanager
def exit_status() -> Iterator[None]:
    try:
        yield
    except HpcnqsError as error:
        if not error.on_every_rank or comm.rank() == 0:
            say(f"{'stopped' if isinstance(error, Stopped) else 'error'}: {error}")
        sys.exit(error.status)


def main() -> None:
    from hpcnqs.cli import commands  # noqa: F401, I001  (each adds to `app`, in this order)
    from hpcnqs.cli import looking  # noqa: F401
    from hpcnqs.cli import campaigns  # noqa: F401
    from hpcnqs.cli.app import app

    with exit_status():
        app(prog_name="hpcnqs")
