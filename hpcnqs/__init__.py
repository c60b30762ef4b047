"""Ground and excited states of frustrated quantum magnets with neural wave functions."""

from typing import TYPE_CHECKING, Any

from hpcnqs.errors import HpcnqsError, InputError, RunError, Stopped

if TYPE_CHECKING:
    from hpcnqs.api import Run, exact, load, measure, run, start

__all__ = [
    "HpcnqsError",
    "InputError",
    "Run",
    "RunError",
    "Stopped",
    "exact",
    "load",
    "measure",
    "run",
    "start",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'hpcnqs' has no attribute {name!r}")
    from hpcnqs import api

    return getattr(api, name)
