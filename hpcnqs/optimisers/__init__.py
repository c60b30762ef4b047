"""Optimisers, one a file. They know nothing of sampling or of files."""

from hpcnqs.optimisers.optimiser import Optimiser, Update

__all__ = ["Optimiser", "Update"]
