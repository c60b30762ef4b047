"""The entry point: expected ends become a message and an exit status."""

import sys

from hpcnqs import comm
from hpcnqs.cli.commands import app
from hpcnqs.errors import HpcnqsError, Stopped, say


def main() -> None:
    try:
        app(prog_name="hpcnqs")
    except HpcnqsError as error:
        if not error.on_every_rank or comm.rank() == 0:
            label = "stopped" if isinstance(error, Stopped) else "error"
            say(f"{label}: {error}")
        sys.exit(error.status)
