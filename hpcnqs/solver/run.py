"""The two ways into a run. Both refuse bad input before JAX is loaded or anything is written."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcnqs.calculation import planning
from hpcnqs.calculation.measuring import More
from hpcnqs.config import Request
from hpcnqs.config.registry import PASSED
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.parallel import comm as communicators
from hpcnqs.runner.execute import execute
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Watcher
from hpcnqs.store import nesting
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record

Location = str | os.PathLike[str]


def run(
    request: Request,
    out: Location,
    watcher: Watcher,
    stop: Stop,
    operators: Mapping[str, Any] | None = None,
) -> Record:
    """Optimise, then measure. Continues whatever the folder holds."""
    comm = communicators.world()
    with comm.ending_together():
        folder = _folder(comm, out)
        stored, damage = comm.on_root(folder.newest)
        promised = comm.on_root(lambda: planning.as_promised(folder, stored))
        planned = comm.agree(lambda: planning.plan(_with_passed_names(request), promised))
        if stored is None:
            comm.on_root(lambda: nesting.check(folder.path, "run"))
        from hpcnqs.solver.solve import Solve

        work = Solve(planned, request.code, operators or {}, comm, stored)
        return execute(work, comm, folder, stored, damage, watcher, stop)


def measure(
    out: Location,
    samples: int | None,
    observables: Sequence[Any],
    hidden: int,
    lanczos: bool,
    code: UserCode,
    watcher: Watcher,
    stop: Stop,
    operators: Mapping[str, Any] | None = None,
) -> Record:
    """Bring a finished run up to `samples` in all, and add observables and the Lanczos step."""
    comm, more = communicators.world(), More(samples, observables, hidden, lanczos)
    with comm.ending_together():
        folder = _folder(comm, out)
        stored, damage = comm.on_root(folder.newest)
        request = comm.agree(lambda: more.request(folder, stored, code, may_double=not operators))
        planned = comm.agree(lambda: planning.plan(_with_passed_names(request), stored))
        from hpcnqs.solver.solve import Solve

        work = Solve(planned, request.code, operators or {}, comm, stored)
        return execute(work, comm, folder, stored, damage, watcher, stop)


def _folder(comm: communicators.Comm, out: Location) -> Folder:
    comm.require_same(out=str(Path(out)))
    return Folder(comm.on_root(lambda: Folder.for_writing(out).path))


def _with_passed_names(request: Request) -> Request:
    """An object from Python takes the place of a name."""
    given = dict(request.given)
    for kind in request.code.passed:
        if isinstance(table := given.get(kind, {}), dict):
            if table.get("name", PASSED) != PASSED:
                raise InputError(f"{kind}.name: leave it out or write {PASSED!r} for your own")
            given[kind] = table | {"name": PASSED}
    return replace(request, given=given)


def forget_compiled() -> None:
    """Between the runs of one process, which would otherwise keep every step's machine code."""
    import jax

    jax.clear_caches()
