"""Ground and excited states of frustrated quantum magnets with neural wave functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hpcnqs.errors import HpcnqsError, InputError, RunError, Stopped

if TYPE_CHECKING:
    from hpcnqs.ansatz import Ansatz
    from hpcnqs.api import Run, exact, fidelity, load, measure, run, start
    from hpcnqs.lattices import Lattice, Square
    from hpcnqs.models import Model, NetKetModel, Term, exchange, pauli
    from hpcnqs.observables import Observable
    from hpcnqs.optimisers import Optimiser, Update
    from hpcnqs.reports.report import export, fits, report, table

_HOMES = {
    "api": ("Run", "exact", "fidelity", "load", "measure", "run", "start"),
    "reports.report": ("export", "fits", "report", "table"),
    "lattices": ("Lattice", "Square"),
    "models": ("Model", "NetKetModel", "Term", "exchange", "pauli"),
    "ansatz": ("Ansatz",),
    "optimisers": ("Optimiser", "Update"),
    "observables": ("Observable",),
}
__all__ = [
    "Ansatz",
    "HpcnqsError",
    "InputError",
    "Lattice",
    "Model",
    "NetKetModel",
    "Observable",
    "Optimiser",
    "Run",
    "RunError",
    "Square",
    "Stopped",
    "Term",
    "Update",
    "exact",
    "exchange",
    "export",
    "fidelity",
    "fits",
    "load",
    "measure",
    "pauli",
    "report",
    "run",
    "start",
    "table",
]


def __getattr__(name: str) -> Any:
    """Each name loads on first use, so that the command line starts quickly."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"hpcnqs.{module}"), name)
    raise AttributeError(f"module 'hpcnqs' has no attribute {name!r}")
