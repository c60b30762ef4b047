"""The square lattice. Site (x, y) has the index x * extent[1] + y."""

import functools

import numpy as np

from hpcnqs.lattices.lattice import Lattice
from hpcnqs.lattices.maps import Map

# About a plaquette's centre, and so symmetries also where 2×2 sites make a unit cell.
_QUARTER_TURN = Map((0, -1, 1, 0), (1, 0))
_HALF_TURN = _QUARTER_TURN @ _QUARTER_TURN
_MIRROR = Map((0, 1, 1, 0), (1, -1))
_MIRRORS = tuple(
    _MIRROR @ g for g in (Map(), _HALF_TURN, _QUARTER_TURN, _HALF_TURN @ _QUARTER_TURN)
)


class Square(Lattice):
    vectors = ((1, 0), (0, 1))

    def plaquettes(self) -> np.ndarray:
        """On a torus, each has the index of its lower-left site."""
        x, y = self.cells()
        corners = [(x, y), (x + 1, y), (x + 1, y + 1), (x, y + 1)]
        inside = np.ones(self.sites, bool)
        for cell, cells, boundary in zip((x, y), self.extent, self.boundary, strict=True):
            if boundary == "open" or (cells == 1 and not self.periods):
                inside &= cell < cells - 1
        return np.transpose([self.site(*corner) for corner in corners])[inside]

    def checkerboard(self) -> np.ndarray:
        """Even x + y, also where an odd torus frustrates it."""
        return self.cells().sum(axis=0) % 2 == 0

    def rotations(self) -> tuple[Map, ...]:
        return self._with(_QUARTER_TURN, _HALF_TURN, general=super().rotations())

    def reflections(self) -> tuple[Map, ...]:
        return self._with(*_MIRRORS, general=super().reflections())

    def _with(self, *about_plaquettes: Map, general: tuple[Map, ...]) -> tuple[Map, ...]:
        """The order matters, since a stored character is that of the first symmetry listed."""
        if self.is_even_torus and self.extent[0] == self.extent[1]:
            return about_plaquettes
        if 1 in self.extent and not self.periods:  # a chain, where those would be mere shifts
            return general
        return about_plaquettes + general if self.periods else general + about_plaquettes


@functools.cache
def torus(L: int) -> Square:
    return Square(extent=(L, L))
