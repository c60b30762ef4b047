"""Hamiltonians, one a file."""

from hpcnqs.models.model import Model
from hpcnqs.models.netket_model import NetKetModel
from hpcnqs.spins.terms import Term, exchange, pauli

__all__ = ["Model", "NetKetModel", "Term", "exchange", "pauli"]
