"""A magnet that is a plain list of bonds."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field
from pydantic_core import PydanticCustomError

from hpcnqs.config.table import Int, whole
from hpcnqs.errors import InputError
from hpcnqs.lattices import Chain
from hpcnqs.lattices.space_group import SpaceGroup
from hpcnqs.models.model import Model
from hpcnqs.models.shaped import MOST_SITES
from hpcnqs.spins.terms import Term, xxz


def _bond(value: Any) -> list[Any]:
    entries: list[Any] = value if isinstance(value, list) and len(value) == 3 else [None] * 3
    i, j, J = whole(entries[0]), whole(entries[1]), entries[2]
    if type(i) is not int or type(j) is not int or type(J) not in (int, float):
        raise PydanticCustomError("bond", "must be [site, site, coupling]")
    return [i, j, float(J)]


class Bonds(Model):
    """Its sites lie on a ring in their order, whose symmetries it has if the bonds keep them."""

    has_positions = False

    count: Annotated[Int, Field(ge=3, le=MOST_SITES)] = Field(alias="sites")
    bonds: Annotated[list[Annotated[list[Any], BeforeValidator(_bond)]], Field(min_length=1)]
    delta: float = 1.0

    def lattice(self) -> Chain:
        return Chain(extent=(self.count, 1))

    @cached_property
    def space_group(self) -> SpaceGroup:
        """Without a momentum, which would make the result depend on how the sites are numbered."""
        return super().space_group.with_any_momentum

    def positions(self) -> np.ndarray:
        angles = 2 * np.pi * np.arange(self.count) / self.count
        return self.count / (2 * np.pi) * np.c_[np.cos(angles), np.sin(angles)]

    def distances(self) -> np.ndarray:
        """In bonds along the shortest path."""
        from scipy.sparse.csgraph import shortest_path

        joined = np.zeros((self.count, self.count))
        joined[*self._terms[0].sites.T] = 1
        return np.minimum(shortest_path(joined, directed=False), self.count)

    def segments(self, bonds: np.ndarray) -> np.ndarray:
        return self.positions()[bonds]

    def terms(self) -> list[Term]:
        return xxz([bond[:2] for bond in self.bonds], [bond[2] for bond in self.bonds], self.delta)

    def check(self) -> None:
        first: dict[frozenset[int], int] = {}
        for number, (i, j, J) in enumerate(self.bonds):
            key = f"model.bonds.{number}"
            if i == j or not 0 <= min(i, j) <= max(i, j) < self.count or not np.isfinite(J):
                raise InputError(
                    f"{key}: {[i, j, J]} must join two sites from 0 to {self.count - 1} by a "
                    "finite coupling"
                )
            if (earlier := first.setdefault(frozenset((i, j)), number)) != number:
                raise InputError(
                    f"{key}: bond {earlier} joins {i} and {j} too. List each pair once"
                )
        if alone := set(range(self.count)).difference(*first):
            raise InputError(f"model.bonds: no bond reaches site {min(alone)}. Sites count from 0")
        self.check_terms()

    @property
    def may_be_a_ferrimagnet(self) -> bool:
        return True
