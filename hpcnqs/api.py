"""The Python interface (docs/python.md)."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcnqs.calculation import checks, compare
from hpcnqs.calculation.assemble import assemble
from hpcnqs.config.read import Source, read
from hpcnqs.config.table import word
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError, RunError, Stopped, say
from hpcnqs.parallel import comm
from hpcnqs.runner import progress
from hpcnqs.runner.stop import Stop
from hpcnqs.runner.watcher import Watcher
from hpcnqs.solver import exact as diagonalising
from hpcnqs.solver import run as solver
from hpcnqs.solver.loaded import FIDELITY_SAMPLES, Run
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.digest import describe
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record
from hpcnqs.store.summary import summarise
from hpcnqs.sweeps import points

if TYPE_CHECKING:
    from hpcnqs.solver.fidelity import State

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
    request = comm.world().agree(lambda: points.single(read(config, overrides)))
    request = replace(request, code=_with_passed(request.code, hamiltonian, module))

    def work(watcher: Watcher, stop: Stop) -> Record:
        return solver.run(request, out, watcher, stop, observables)

    return _compute(out, request.code, quiet, work)


def measure(
    run: Location,
    samples: int | None = None,
    observables: Sequence[Any] | Mapping[str, Any] = (),
    *,
    lanczos: bool = False,
    config: Source | None = None,
    hamiltonian: Any = None,
    module: Any = None,
    quiet: bool = False,
) -> Run:
    """Bring a finished run up to `samples` in all; add observables by name or as operators.

    `lanczos` asks for just that step.
    `config` is needed only to name the run's classes, if they are your own.
    """
    names, operators = ([], observables) if isinstance(observables, Mapping) else (observables, {})
    code = _with_passed(comm.world().agree(lambda: read(config or {})).code, hamiltonian, module)

    def work(watcher: Watcher, stop: Stop) -> Record:
        return solver.measure(run, samples, names, 0, lanczos, code, watcher, stop, operators)

    return _compute(run, code, quiet, work)


def load(
    run: Location, *, config: Source | None = None, hamiltonian: Any = None, module: Any = None
) -> Run:
    """Open a run in any state. Your own classes and objects are needed only to evaluate it."""
    summary, record = summarise(Folder(run))
    if record is None:
        raise InputError(summary["reason"] or f"{run} has saved nothing yet")
    return Run(
        Path(run), summary, record, _with_passed(read(config or {}).code, hamiltonian, module)
    )


def fidelity(
    sweep: Location,
    samples: int = FIDELITY_SAMPLES,
    *,
    exact: bool = False,
    points: Sequence[str] | None = None,
    config: Source | None = None,
    quiet: bool = False,
) -> list[dict[str, Any]]:
    """|⟨ψ_a|ψ_b⟩| of the finished runs at neighbouring couplings, stored in the sweep's folder.

    What is stored of the same states, from as many samples, is not computed again.
    """
    from hpcnqs.reports import fidelities

    campaign, code = Campaign(sweep), read(config or {}).code
    compiled: dict[Any, Any] = {}

    @functools.lru_cache(maxsize=2)  # a run is in two pairs, one after the other
    def state(name: str) -> "State":
        return _finished(campaign.folder(name), code, exact).sampled_state(samples, compiled)

    def measured(pair: fidelities.Neighbours) -> dict[str, Any]:
        stored, found = pair.stored or {}, dict[str, Any]()
        if stored.get("samples", 0) >= samples and (not exact or "exact" in stored):
            return pair.as_dict()
        a, b = state(pair.first.name), state(pair.second.name)
        from hpcnqs.solver import fidelity as overlaps

        if not quiet:
            say(f"fidelity of {pair.first.name} and {pair.second.name}")
        if exact:
            found["exact"] = overlaps.exact(a, b)
        if stored.get("samples", 0) < samples:
            found |= {"fidelity": overlaps.fidelity(a, b), "samples": samples}
        return fidelities.store(campaign, pair, found).as_dict()

    return comm.world().on_root(
        lambda: list(map(measured, fidelities.of_a_sweep(campaign, points)))
    )


def _finished(folder: Folder, code: UserCode, is_diagonalised: bool) -> Run:
    if (record := folder.last_result()) is None:
        raise RunError(f"{folder.path} has no whole result")
    if is_diagonalised:
        checks.enumerable(assemble(compare.current(record.config, code), code), "--exact")
    return Run(folder.path, describe(record), record, code)


def exact(
    config: Source,
    overrides: Overrides = (),
    *,
    order: int | None = None,
    parity: str = "all",
    tree: str | None = None,
) -> dict[str, Any]:
    """What `hpcnqs exact --json` prints."""
    request = points.single(read(config, overrides))
    return diagonalising.exact(request, order, word(parity), word(tree))


def _with_passed(code: UserCode, hamiltonian: Any, module: Any) -> UserCode:
    passed = {"model": hamiltonian, "ansatz": module}
    return replace(code, passed={kind: each for kind, each in passed.items() if each is not None})


def _compute(
    out: Location, code: UserCode, quiet: bool, work: Callable[[Watcher, Stop], Record]
) -> Run:
    with Stop().listening() as stop, progress.on_stderr() as watcher:
        record = work(Watcher() if quiet else watcher, stop)
    # A script must not go on to its next run after the only warning that it will get.
    if signal := next(filter(None, comm.world().collect(stop.signal)), None):
        raise comm.shared(Stopped(f"{signal}; the run in {out} has finished"))
    return Run(Path(out), describe(record), record, code)
