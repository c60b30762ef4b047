"""Observables, one a file. They know nothing of the ansatz."""

from hpcnqs.observables.observable import Observable

__all__ = ["Observable"]
