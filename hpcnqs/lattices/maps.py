"""The elements of a space group. A map g moves spins: (gσ)(g r) = σ(r)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Map:
    """r → matrix·r + shift in units of the primitive vectors, with or without a spin flip."""

    matrix: tuple[int, int, int, int] = (1, 0, 0, 1)
    shift: tuple[int, int] = (0, 0)
    flip: bool = False

    def __matmul__(self, first: "Map") -> "Map":
        (a, b, c, d), (e, f, g, h), (u, v) = self.matrix, first.matrix, first.shift
        return Map(
            (a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h),
            (a * u + b * v + self.shift[0], c * u + d * v + self.shift[1]),
            self.flip != first.flip,
        )

    def keeps_periods(self, periods: tuple[int, int]) -> bool:
        """Whether it takes the translations by these periods into each other."""
        (_, b, c, _), (along_x, along_y) = self.matrix, periods
        return (c * along_x) % along_y == 0 and (b * along_y) % along_x == 0


def translations(periods: tuple[int, int]) -> tuple[Map, Map]:
    """One along each axis."""
    return Map(shift=(periods[0], 0)), Map(shift=(0, periods[1]))
