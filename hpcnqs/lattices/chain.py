"""The chain. Its extent is (L, 1)."""

from hpcnqs.lattices.lattice import Lattice
from hpcnqs.lattices.maps import Map


class Chain(Lattice):
    vectors = ((1, 0), (0, 1))

    def rotations(self) -> tuple[Map, ...]:
        """The half turn is its reflection."""
        return ()

    def reflections(self) -> tuple[Map, ...]:
        """About the middle, and about site 0."""
        return Map((-1, 0, 0, 1), (self.extent[0] - 1, 0)), Map((-1, 0, 0, 1))
