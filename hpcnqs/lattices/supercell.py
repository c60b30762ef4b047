"""A block of cells that tiles the plane: a whole cluster, or the period of a state on it."""

import math
from typing import Any, NamedTuple

from hpcnqs.lattices.maps import Map

Periods = tuple[tuple[int, int], tuple[int, int]]


class Supercell(NamedTuple):
    """Its periods are (along_x, tilt) and (0, along_y). Any two periods can be brought to these."""

    along_x: int
    along_y: int
    tilt: int = 0

    @classmethod
    def of(cls, periods: Periods) -> "Supercell":
        """By Euclid's algorithm on the periods, which must not be parallel."""
        (a, b), (c, d) = periods
        while c:
            (a, b), (c, d) = (c, d), (a - a // c * c, b - a // c * d)
        return cls(abs(a), abs(d), (b if a > 0 else -b) % abs(d))

    @property
    def translations(self) -> tuple[Map, Map]:
        return Map(shift=(self.along_x, self.tilt)), Map(shift=(0, self.along_y))

    def reduced(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The copy of a cell that lies in the first block. For numbers and for arrays."""
        return x % self.along_x, (y - x // self.along_x * self.tilt) % self.along_y

    def is_kept_by(self, g: Map) -> bool:
        """Whether the map takes periods into periods."""
        turned = (Map(g.matrix) @ period for period in self.translations)
        return all(self.reduced(*period.shift) == (0, 0) for period in turned)

    def shortest_periods(self, metric: Any) -> Periods:
        """By Lagrange's reduction. `metric` holds the products of the primitive vectors."""

        def dot(u: tuple[int, int], v: tuple[int, int]) -> float:
            return float(u @ metric @ v)

        short, long = (self.along_x, self.tilt), (0, self.along_y)
        while True:
            short, long = sorted((short, long), key=lambda v: dot(v, v))
            ratio = dot(short, long) / dot(short, short)
            if abs(ratio) < 0.5 + 1e-9:
                return short, long
            times = math.floor(ratio + 0.5)
            long = long[0] - times * short[0], long[1] - times * short[1]
