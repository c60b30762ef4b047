"""The kagome lattice, as NetKet's. The origin is the centre of a hexagon."""

from hpcnqs.lattices.lattice import Lattice
from hpcnqs.lattices.triangular import Triangular


class Kagome(Lattice):
    vectors = Triangular.vectors
    basis = ((0.5, 0), (0, 0.5), (0.5, 0.5))
