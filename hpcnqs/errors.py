"""The ways in which a command ends early, each with its exit status."""

import difflib
import errno
import io
import os
import sys
from collections.abc import Iterable


class HpcnqsError(Exception):
    """An expected end: shown as a message, without a traceback."""

    status = 1
    transient = False  # True where another try, or other nodes, may well succeed
    on_every_rank = False  # True once all ranks are known to raise it, so that none must abort


class InputError(HpcnqsError):
    """The config, the command line or the launch is wrong. Nothing has been changed."""

    status = 2


class RunError(HpcnqsError):
    """The calculation cannot go on. What was saved stays."""


class DamagedFileError(RunError):
    """A stored file does not match its checksum."""


class Stopped(HpcnqsError):
    """A signal asked the run to stop. It has saved, and running it again resumes it."""

    status = 75


def transient(error: HpcnqsError) -> HpcnqsError:
    error.transient = True
    return error


def say(text: str) -> None:
    """Print to stderr. A closed pipe or a full log must not end a run before it saves."""
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        sys.stderr = io.StringIO()  # or the flush at exit would fail too, and change the status


def leave_closed_terminal() -> None:
    """Once a terminal has hung up, every write to it fails. Send such output nowhere instead."""
    for descriptor in (1, 2):
        try:
            os.get_terminal_size(descriptor)
        except OSError as error:
            if error.errno == errno.EIO:  # a file or a pipe gives ENOTTY
                nowhere = os.open(os.devnull, os.O_WRONLY)
                os.dup2(nowhere, descriptor)
                os.close(nowhere)


def choices(word: str, valid: Iterable[str]) -> str:
    """The nearest match to a mistyped word, and everything that would have been right."""
    names = list(valid)
    near = difflib.get_close_matches(word.lower(), {n.lower(): n for n in names}, n=1, cutoff=0.5)
    guess = next((f"did you mean '{n}'? " for n in names if [n.lower()] == near), "")
    return f"{guess}Valid choices: {', '.join(names)}"
