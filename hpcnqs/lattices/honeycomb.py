"""The honeycomb lattice, as NetKet's. The origin is the centre of a hexagon."""

from hpcnqs.lattices.lattice import Lattice
from hpcnqs.lattices.triangular import Triangular


class Honeycomb(Lattice):
    vectors = Triangular.vectors
    basis = ((1 / 3, 1 / 3), (2 / 3, 2 / 3))
