"""`[sector]`: the quantum numbers of the state that is asked for."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic_core import PydanticCustomError

from hpcnqs.config.table import Int, Table, Word, whole, word

ANY = "any"  # in place of a momentum
MOST_LEVELS = 16


def _character(value: Any) -> str:
    return str(whole(value)).lower().replace(" ", "")


def _halves(value: Any) -> float:
    if type(value) not in (int, float) or 2 * value % 1 != 0:
        raise PydanticCustomError("halves", "must be an integer or a half-integer, such as 0.5")
    return whole(value)


def _momentum(value: Any) -> list[int] | str:
    if word(value) == ANY:
        return ANY
    numbers = [*map(whole, value)] if isinstance(value, list) else []
    if [*map(type, numbers)] != [int, int]:
        raise PydanticCustomError("momentum", f'must be two whole numbers or "{ANY}"')
    return numbers


def ups(sites: int, sz: float) -> int:
    """How many spins are up."""
    return round(sites / 2 + sz)


Products = tuple[tuple[tuple[int, ...], int], ...]  # sets of spins, each with its required product
Bit = Annotated[Int, Field(ge=0, le=1)]
Halves = Annotated[int | float, BeforeValidator(_halves)]


class Sector(Table):
    sz: Halves = 0
    momentum: Annotated[list[int] | str, BeforeValidator(_momentum)] = [0, 0]
    characters: dict[Annotated[str, Word], Annotated[str, BeforeValidator(_character)]] = {}
    winding: Annotated[list[Bit], Field(min_length=2, max_length=2)] | None = None
    spin: Halves | None = None
    levels: Annotated[Int, Field(ge=1, le=MOST_LEVELS)] = 1

    @property
    def has_any_momentum(self) -> bool:
        return self.momentum == ANY

    @property
    def wave_numbers(self) -> list[int]:
        """Those that are fixed."""
        return [0, 0] if isinstance(self.momentum, str) else self.momentum

    @property
    def has_momentum(self) -> bool:
        return any(self.wave_numbers)

    @property
    def is_ground_state(self) -> bool:
        return not (abs(self.sz) > 0.5 or self.has_momentum or self.characters)

    @property
    def has_least_spin(self) -> bool:
        """Whether an antiferromagnet's levels here are expected to have S = |Sz|.

        A character may well select a higher multiplet, and so may a momentum at Sz = 0.
        """
        if self.spin is not None:
            return True
        return self.levels == 1 and not self.characters and bool(self.sz or not self.has_momentum)
