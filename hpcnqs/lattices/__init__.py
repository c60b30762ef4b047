"""Lattices, one a file, and their symmetries. They know nothing of spins."""

from hpcnqs.lattices.chain import Chain
from hpcnqs.lattices.honeycomb import Honeycomb
from hpcnqs.lattices.kagome import Kagome
from hpcnqs.lattices.lattice import Lattice
from hpcnqs.lattices.square import Square
from hpcnqs.lattices.triangular import Triangular

__all__ = ["Chain", "Honeycomb", "Kagome", "Lattice", "Square", "Triangular"]
