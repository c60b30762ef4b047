"""The Python interface (docs/python.md)."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hpcnqs import comm
from hpcnqs.cli import progress
from hpcnqs.config import checks, read, resolve, sweep
from hpcnqs.config.read import Source
from hpcnqs.config.schema import word
from hpcnqs.errors import InputError, Stopped
from hpcnqs.runner import run as runner
from hpcnqs.runner.loaded import Run
from hpcnqs.runner.own import Own
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Watcher
from hpcnqs.store.digest import describe
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record
from hpcnqs.store.summary import summarise

Overrides = Sequence[str] | Mapping[str, Any]
Location = str | os.PathLike[str]


def start() -> int:
    """Join the launcher's ranks and bind this one's GPU, before JAX starts. Returns the rank."""
    return comm.world().rank


def run(
    config: Source,
    out: Location,
    overrides: Overrides = (),
    *,
    hamiltonian: Any = None,
    module: Any = None,
    observables: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Run:
    """Optimise and measure a TOML file or a mapping in the folder `out`, resuming what is there.

    Under mpirun or srun, every rank makes the same call. A signal saves and raises `Stopped`.
    """
    request = comm.world().agree(lambda: sweep.single(read(config, overrides)))
    own = Own(hamiltonian, module, observables or {})
    return _compute(out, own, quiet, lambda *rest: runner.run(request, out, *rest))


def measure(
    run: Location,
    samples: int | None = None,
    observables: Sequence[str] | Mapping[str, Any] = (),
    *,
    hamiltonian: Any = None,
    module: Any = None,
    quiet: bool = False,
) -> Run:
    """Bring a finished run up to `samples` in all; add observables by name or as operators."""
    names, operators = ([], observables) if isinstance(observables, Mapping) else (observables, {})
    own = Own(hamiltonian, module, operators)
    return _compute(run, own, quiet, lambda *rest: runner.measure(run, samples, names, 0, *rest))


def _compute(
    out: Location, own: Own, quiet: bool, work: Callable[[Own, Watcher, Stop], Record]
) -> Run:
    with Stop().listening() as stop, progress.on_stderr() as watcher:
        record = work(own, Watcher() if quiet else watcher, stop)
    # A script must not go on to its next run after the only warning that it will get.
    if signal := next(filter(None, comm.world().collect(stop.signal)), None):
        raise comm.shared(Stopped(f"{signal}; the run in {out} has finished"))
    return Run(Path(out), describe(record), record, own)


def load(run: Location, *, hamiltonian: Any = None, module: Any = None) -> Run:
    """Open a run in any state. Its own module is needed only to evaluate the wave function."""
    summary, record = summarise(Folder(run))
    if record is None:
        raise InputError(summary["reason"] or f"{run} has saved nothing yet")
    return Run(Path(run), summary, record, Own(hamiltonian, module))


def exact(
    config: Source,
    overrides: Overrides = (),
    *,
    order: int | None = None,
    parity: str = "all",
    tree: str | None = None,
) -> dict[str, Any]:
    """What `hpcnqs exact --json` prints."""
    request = sweep.single(read(config, overrides))
    request.given.pop("start", None)  # where a run began does not change the answer
    effective = resolve(request)
    if effective.model.name == "custom":
        raise InputError("model.name: exact takes the built-in models; for your own, use NetKet's")
    checks.enumerable(effective, "exact")
    checks.truncation(effective, order, parity := word(parity), tree := word(tree))
    from hpcnqs.physics.exact import diagonalise

    return diagonalise(effective, order, parity, tree)
