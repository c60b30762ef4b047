"""Ground and excited states of frustrated quantum magnets with neural wave functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hpcnqs.errors import HpcnqsError, InputError, RunError, Stopped

if TYPE_CHECKING:
    from hpcnqs.api import Run, exact, load, measure, run, start
    from hpcnqs.results.report import fits, report, table

__all__ = [
    "HpcnqsError",
    "InputError",
    "Run",
    "RunError",
    "Stopped",
    "exact",
    "fits",
    "load",
    "measure",
    "report",
    "run",
    "start",
    "table",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'hpcnqs' has no attribute {name!r}")
    module = "results.report" if name in ("fits", "report", "table") else "api"
    return getattr(import_module(f"hpcnqs.{module}"), name)
