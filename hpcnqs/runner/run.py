"""The two ways into a run. Both refuse bad input before JAX is loaded or anything is written."""

import os
from collections.abc import Sequence
from dataclasses import replace

from hpcnqs import comm as communicators
from hpcnqs.config import Config, Request, read
from hpcnqs.errors import InputError
from hpcnqs.runner.own import Own
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Watcher
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record


def run(
    request: Request, out: str | os.PathLike[str], own: Own, watcher: Watcher, stop: Stop
) -> Record:
    """Optimise, then measure. Continues whatever the folder holds."""
    comm = communicators.world()
    with comm.ending_together():
        folder = comm.on_root(lambda: Folder.for_writing(out))
        stored, damage = comm.on_root(folder.newest)
        planned = comm.agree(lambda: own.plan(request, stored))
        comm.require_same(out=str(Folder(out).path))
        from hpcnqs.runner.execute import execute

        return execute(planned, own, comm, folder, stored, damage, watcher, stop)


def measure(
    out: str | os.PathLike[str],
    samples: int | None,
    observables: Sequence[str],
    hidden: int,
    own: Own,
    watcher: Watcher,
    stop: Stop,
) -> Record:
    """Bring a finished run up to `samples` in all, and add observables.

    Asked for nothing, it completes an interrupted measurement or doubles a complete one.
    """
    comm = communicators.world()
    with comm.ending_together():
        folder = comm.on_root(lambda: Folder.for_writing(out))
        stored, damage = comm.on_root(folder.newest)
        request = comm.agree(lambda: _more(folder, stored, samples, observables, own, hidden))
        assert stored is not None
        planned = comm.agree(lambda: own.plan(request, stored))
        from hpcnqs.runner.execute import execute

        return execute(planned, own, comm, folder, stored, damage, watcher, stop)


def _more(
    folder: Folder,
    stored: Record | None,
    samples: int | None,
    observables: Sequence[str],
    own: Own,
    hidden: int,
) -> Request:
    if stored is None:
        raise InputError(f"{folder.path} holds no run")
    config = Config.model_validate(stored.config)
    if stored.measurement is None:
        raise InputError(
            f"{folder.path} is at step {stored.state.step} of {config.steps}; finish it with `run`"
        )
    if samples is None:
        complete = stored.outcome and not (observables or own.observables or hidden)
        samples = config.measure.samples * (2 if complete and not config.sampling.exact else 1)
    wanted = {"samples": samples, "observables": [*config.measure.observables, *observables]}
    request = read(stored.config, {"measure": wanted | {"hidden": hidden or config.measure.hidden}})
    return replace(request, chosen=tuple(stored.given))


def forget_compiled() -> None:
    """Between the runs of one process, which would otherwise keep every step's machine code."""
    import jax

    jax.clear_caches()
