"""The triangular lattice, with the vectors and the order of sites that NetKet's has."""

from hpcnqs.lattices.lattice import Lattice


class Triangular(Lattice):
    vectors = ((1, 0), (0.5, 0.75**0.5))
