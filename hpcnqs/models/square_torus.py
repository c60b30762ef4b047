"""What the antiferromagnets on the periodic L×L square lattice share."""

from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from hpcnqs.config.table import Int
from hpcnqs.errors import InputError
from hpcnqs.lattices.square import Square, torus
from hpcnqs.models.model import Model
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.spins.moves import Moves


def _not_negative(J: float) -> float:
    if J < 0:
        raise PydanticCustomError("negative", "must not be negative in this model")
    return J


Side = Annotated[Int, Field(ge=2, le=64)]
NotNegative = Annotated[float, AfterValidator(_not_negative)]


def check_side(L: int, smallest: int) -> None:
    if smallest > L:
        raise InputError(f"model.L: must be at least {smallest} in this model, not {L}")


class SquareTorus(Model):
    L: Side

    def lattice(self) -> Square:
        return torus(self.L)

    def check(self) -> None:
        check_side(self.L, 4)
        if self.L % 2:
            raise InputError(f"model.L: must be even to hold whole unit cells, not {self.L}")


class UniformSquare(SquareTorus):
    """With J on every nearest-neighbour bond, and no larger unit cell."""

    J: NotNegative = 1.0

    def check(self) -> None:
        super().check()
        if self.J == 0:
            raise InputError(f"model.J: must be above 0 in the {self.name} model")

    def moves(self, sector: Sector) -> "Moves":
        """Diagonal swaps too, whether or not H has them."""
        from hpcnqs.spins.moves import Swaps

        return Swaps(np.concatenate([self.lattice().bonds(1), self.lattice().bonds(2)]))
