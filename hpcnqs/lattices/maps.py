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


def translations(steps: tuple[int, int]) -> tuple[Map, Map]:
    """One along each axis."""
    return Map(shift=(steps[0], 0)), Map(shift=(0, steps[1]))
