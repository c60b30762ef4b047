"""The entry point: expected ends become a message and an exit status."""

import sys

from hpcnqs import comm
from hpcnqs.cli.commands import app
from hpcnqs.errors import HpcnqsError, Stopped


def main() -> None:
    try:
        app(prog_name="hpcnqs")
    except HpcnqsError as error:
        if not error.on_every_rank or comm.rank() == 0:
            label = "stopped" if isinstance(error, Stopped) else "error"
            print(f"{label}: {error}", file=sys.stderr, flush=True)
        sys.exit(error.status)
