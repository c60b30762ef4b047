"""Lattices, one a file, and their symmetries. They know nothing of spins."""

from hpcnqs.lattices.lattice import Lattice
from hpcnqs.lattices.square import Square

__all__ = ["Lattice", "Square"]
