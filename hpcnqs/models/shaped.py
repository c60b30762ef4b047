"""The keys that give a built-in magnet's cluster, and what is said of one that cannot work."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field
from pydantic_core import PydanticCustomError

from hpcnqs.config.table import Int, word
from hpcnqs.errors import InputError
from hpcnqs.lattices import Chain, Lattice, Square
from hpcnqs.models.model import Model

MOST_SITES = 4096
_KEYS = ("L", "extent", "periods")
_SUGGESTIONS = 3


def _boundary(value: Any) -> Any:
    words = [*map(word, value)] if isinstance(value, list) else [word(value)] * 2
    if len(words) != 2 or any(each not in ("periodic", "open") for each in words):
        raise PydanticCustomError("boundary", "must be periodic or open, or one for each axis")
    return words[0] if words[0] == words[1] else words


Cells = Annotated[Int, Field(ge=1, le=MOST_SITES)]
Period = Annotated[
    list[Annotated[Int, Field(ge=-MOST_SITES, le=MOST_SITES)]], Field(min_length=2, max_length=2)
]
Boundary = Literal["periodic", "open"]


class Shaped(Model):
    """A subclass gives `geometry`, and may add to `shape_fault`."""

    L: Cells | None = None
    extent: Annotated[list[Cells], Field(min_length=2, max_length=2)] | None = None
    periods: Annotated[list[Period], Field(min_length=2, max_length=2)] | None = None
    boundary: Annotated[Boundary | list[Boundary], BeforeValidator(_boundary)] = "periodic"
    delta: float = 1.0

    @property
    def geometry(self) -> type[Lattice]:
        return Square

    @property
    def may_be_a_ferrimagnet(self) -> bool:
        """An open edge can leave spins free, unless Lieb and Mattis's theorem binds them."""
        if self.is_users or self.boundary == "periodic":
            return self.is_users
        colour = self.lattice().checkerboard()
        return any(np.equal(*colour[term.sites].T).any() for term in self._terms)

    def lattice(self) -> Lattice:
        return self._cluster(*self._shape())

    def _shape(self) -> tuple[str, Any]:
        given = [key for key in _KEYS if getattr(self, key) is not None]
        if not given:
            raise InputError("model.L: missing. Give L, extent or periods")
        if len(given) > 1:
            raise InputError(f"model.{given[1]}: it takes the place of {given[0]}; give only one")
        return given[0], getattr(self, given[0])

    def _cluster(self, key: str, value: Any) -> Lattice:
        if key == "periods":
            return self.geometry(periods=value)
        extent = value if key == "extent" else (value, 1 if self.geometry is Chain else value)
        return self.geometry(extent=extent, boundary=self.boundary)

    def shape_fault(self, lattice: Lattice) -> str | None:
        """What the cluster must be for this model, if it is not."""
        if self.geometry is not Chain and not lattice.periods and min(lattice.extent) < 2:
            return 'must be two cells wide or more unless lattice = "chain"'
        if lattice.sites < 3:
            return "must give at least 3 sites"
        nearest = np.sort(lattice.bonds())
        if lattice.wraps_onto_itself(1) or len(np.unique(nearest, axis=0)) < len(nearest):
            return "must be longer round each periodic axis, so that no bond is there twice"
        return None

    def _fault(self, key: str, value: Any) -> str | None:
        if key == "periods" and value[0][0] * value[1][1] == value[0][1] * value[1][0]:
            return "must not be parallel"
        if (lattice := self._cluster(key, value)).sites > MOST_SITES:
            return f"must give at most {MOST_SITES:,} sites"
        return self.shape_fault(lattice)

    def check(self) -> None:
        key, value = self._shape()
        if self.geometry is Chain and (key != "L" or isinstance(self.boundary, list)):
            raise InputError("model.lattice: a chain has one axis, so give L and one boundary")
        if key == "periods" and self.boundary != "periodic":
            raise InputError("model.boundary: a cluster with periods is periodic. Give extent")
        if fault := self._fault(key, value):
            working = (near for near in _nearby(key, value) if not self._fault(key, near))
            nearest = ", ".join(map(str, itertools.islice(working, _SUGGESTIONS)))
            cure = f". Nearest valid choices: {nearest}" if nearest else ""
            raise InputError(f"model.{key}: {fault}, not {value}{cure}")
        if not self.coupling:
            raise InputError(f"model.J: must be above 0 or below it in the {self.name} model")


def _nearby(key: str, value: Any) -> Iterator[Any]:
    """Other values of the key, the nearest first."""
    reach = range(-2, 3) if key == "periods" else range(-4, 5)
    changes = itertools.product(reach, repeat=np.size(value))
    for change in sorted(changes, key=lambda change: np.square(change).sum()):
        near = np.reshape(change, np.shape(value)) + value
        if key == "periods" or near.min() > 0:
            yield near.tolist()
