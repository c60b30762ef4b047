"""`[sector]`: the quantum numbers of the state that is asked for."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hpcnqs.config.table import Int, Table, Word, whole


def _character(value: Any) -> str:
    return str(whole(value)).lower().replace(" ", "")


Products = tuple[tuple[tuple[int, ...], int], ...]  # sets of spins, each with its required product
Bit = Annotated[Int, Field(ge=0, le=1)]


class Sector(Table):
    sz: Int = 0
    momentum: Annotated[list[Int], Field(min_length=2, max_length=2)] = [0, 0]
    characters: dict[Annotated[str, Word], Annotated[str, BeforeValidator(_character)]] = {}
    winding: Annotated[list[Bit], Field(min_length=2, max_length=2)] | None = None

    @property
    def has_momentum(self) -> bool:
        return any(self.momentum)

    @property
    def is_ground_state(self) -> bool:
        return not (self.sz or self.has_momentum or self.characters)

    @property
    def has_least_spin(self) -> bool:
        """Whether an antiferromagnet's lowest level here is expected to have S = |Sz|.

        A character may well select a higher multiplet, and so may a momentum at Sz = 0.
        """
        return not self.characters and bool(self.sz or not self.has_momentum)
