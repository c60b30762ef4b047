"""What the models on the periodic L×L square lattice share."""

from typing import Annotated

from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from hpcnqs.config.table import Int
from hpcnqs.errors import InputError
from hpcnqs.lattices.square import Square, torus
from hpcnqs.models.model import Model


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
