"""A live run's link to the outside: progress, checkpoints and the request to stop."""

import time
from typing import Any, Protocol

from hpcnqs.errors import Stopped
from hpcnqs.parallel.comm import Comm, shared
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Remembering, Watcher
from hpcnqs.store import live, spent
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record

_REPORT_SECONDS = 2.0
_NOTES = 20  # the latest ones are reported


class Saving(Protocol):
    every_seconds: float

    def before_saving(self, record: Record) -> None: ...


class Session:
    """Every rank holds the whole record and makes the same calls. Rank 0 writes and speaks."""

    def __init__(
        self,
        saving: Saving,
        comm: Comm,
        record: Record,
        folder: Folder,
        watcher: Watcher,
        stop: Stop,
    ) -> None:
        self.comm, self.record, self.folder = comm, record, folder
        self._saving, self._stop = saving, stop
        self.watcher = Remembering(watcher if comm.rank == 0 else Watcher())
        self._saved = self._counted = time.monotonic()
        self._reported, self._reported_task = time.monotonic(), ""

    def note(self, text: str) -> None:
        """Say something now, and keep it for `show`."""
        self.record.notes.append(f"step {self.record.state.step}: {text}")
        self.watcher.say(self.record.notes[-1])

    def report(self, state: str, **details: Any) -> None:
        if self.comm.rank == 0:
            if state == "running":
                details |= {"live": self._live()}
            if state != "finished":  # or else the result has it all
                details |= {"spent": self._spent()}
            self.folder.report(state=state, step=self.record.state.step, **details)
        self._reported, self._reported_task = time.monotonic(), self.watcher.latest["task"]

    def fail(self, reason: str) -> None:
        """Any rank may be the only one to know."""
        self.folder.report(state="failed", reason=reason, spent=self._spent())

    def _live(self) -> dict[str, Any]:
        """What has moved on since the last checkpoint, under the keys of a summary."""
        state = live.at_work(self.record)[1].state
        when = {"time": time.time(), "interval": time.monotonic() - self._reported}
        return {
            "latest": live.figures(self.record),
            "progress": self.watcher.latest | when,
            "prior": state.prior,
            "characters": state.characters,
            "left_out": state.left_out,
            "notes": self.record.notes[-_NOTES:],
        }

    def _spent(self) -> dict[str, Any]:
        record, more = self.record, time.monotonic() - self._counted
        now = spent.devices(record.versions, self.comm.threads)
        devices = spent.mean_devices(record.devices or now, record.seconds, now, more)
        return {"seconds": record.seconds + more, "devices": devices}

    def save(self) -> None:
        self._saving.before_saving(self.record)
        self.record.seconds, self.record.devices = self._spent().values()
        self._counted = time.monotonic()
        self.comm.on_root(lambda: self.folder.save(self.record))
        self._saved = time.monotonic()

    def pause(self) -> None:
        """Called wherever the record is whole. Saves when due, and stops if any rank was told."""
        now = time.monotonic()
        due = now - self._saved >= self._saving.every_seconds
        votes = self.comm.collect((due, self._stop.signal))
        if self._stop.watchdog:
            self._stop.watchdog.beat()
        signal = next((signal for _, signal in votes if signal), None)
        if votes[0][0] or signal:
            self.save()
        if signal:
            step = self.record.state.step
            raise shared(Stopped(f"{signal} at step {step}; saved. Run again to resume."))
        is_news = self.watcher.latest["task"] != self._reported_task
        if is_news or now - self._reported >= _REPORT_SECONDS:
            self.report("running")
