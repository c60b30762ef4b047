"""Carry out a piece of work: from claiming its folder to writing its result."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

from hpcnqs.errors import HpcnqsError, InputError, Stopped, transient
from hpcnqs.parallel.comm import Comm
from hpcnqs.runner.session import Saving, Session
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Watcher
from hpcnqs.store import spent
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Outcome, Record


class Resumable(Saving, Protocol):
    def is_done(self, stored: Record) -> bool: ...

    def record(self, stored: Record | None) -> Record:
        """The one to go on from. Only rank 0 is asked."""

    def run(self, session: Session) -> Outcome:
        """Calls `session.pause` wherever the session's record is whole."""


def execute(
    work: Resumable,
    comm: Comm,
    folder: Folder,
    stored: Record | None,
    damage: list[str],
    watcher: Watcher,
    stop: Stop,
) -> Record:
    if stored is not None and work.is_done(stored):
        return stored
    with contextlib.ExitStack() as stack:
        comm.on_root(lambda: _claim(folder, stored, stack))
        record = comm.on_root(lambda: _with_time_lost(work.record(stored), folder))
        session = Session(work, comm, record, folder, watcher, stop)
        with _reporting(session):
            for text in damage:
                session.note(text)
            outcome = work.run(session)
            session.save()  # without the outcome, so that it can rebuild a lost result
            record.outcome = outcome
            comm.on_root(lambda: folder.save_result(record))
    return record


def _claim(folder: Folder, stored: Record | None, stack: contextlib.ExitStack) -> None:
    stack.enter_context(folder.claimed())
    now = folder.newest()[0]
    if (now and now.serial) != (stored and stored.serial):
        raise transient(InputError(f"another process has just written to {folder.path}; run again"))


def _with_time_lost(record: Record, folder: Folder) -> Record:
    """A kill loses the work since the last checkpoint, but its time has been spent."""
    reported = folder.status().get("spent")
    if record.serial and reported and reported["seconds"] > record.seconds:
        record.seconds, record.devices = reported["seconds"], reported["devices"]
    record.devices = record.devices or (spent.devices(record.versions) if record.seconds else {})
    return record


@contextlib.contextmanager
def _reporting(session: Session) -> Iterator[None]:
    """Leave in the folder how the run ended."""
    session.report("running")
    try:
        yield
    except Stopped:
        session.report("stopped")
        raise
    except Exception as error:
        expected = isinstance(error, HpcnqsError)
        if session.comm.rank == 0 or not getattr(error, "on_every_rank", False):
            reason = str(error) if expected else f"{type(error).__name__}: {error}"
            session.fail(reason)
        raise
    session.report("finished")
