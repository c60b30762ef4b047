"""Space-group maps, their one-dimensional characters, and the terms of the projection (Eq. 13).

A map g moves spins, (gσ)(g r) = σ(r), and its character is defined by ψ(gσ) = χ(g) ψ(σ).
Characters are kept as exact fractions of a turn.
"""

import re
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache

import numpy as np

from hpcnqs import lattice

Turn = Fraction
Momentum = tuple[int, int]
SYMMETRIES = ("translation", "rotation", "reflection", "spin-flip")
CONJUGATION = "conjugation"
_NAMED = {"1": Turn(0), "i": Turn(1, 4), "-1": Turn(1, 2), "-i": Turn(3, 4)}


def character_name(turn: Turn) -> str:
    return next((name for name, t in _NAMED.items() if t == turn), f"exp(2pi*i*{turn})")


def character_turn(name: str) -> Turn | None:
    general = re.fullmatch(r"exp\(2pi\*i\*(\d+/[1-9]\d*)\)", name)
    return Turn(general[1]) % 1 if general else _NAMED.get(name.removeprefix("+"))


@dataclass(frozen=True)
class Map:
    """r → matrix·r + shift, with or without a flip of all spins."""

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

    def keeps(self, L: int, momentum: Momentum) -> bool:
        """Whether the map is in the little group of K."""
        (a, b, c, d), (n, m) = self.matrix, momentum
        return (a * n + b * m - n) % (L // 2) == 0 and (c * n + d * m - m) % (L // 2) == 0

    def sources(self, L: int) -> np.ndarray:
        """Entry i is the site whose spin moves to i, so that gσ = σ[sources]."""
        (a, b, c, d), (x, y) = self.matrix, lattice.coordinates(L)
        return np.argsort(
            lattice.site(L, a * x + b * y + self.shift[0], c * x + d * y + self.shift[1])
        )


ROTATION = Map((0, -1, 1, 0), (1, 0))
REFLECTION = Map((0, 1, 1, 0), (1, -1))


@cache
def generators(L: int, momentum: Momentum, cell: int) -> dict[str, dict[str, Map]]:
    """For each symmetry, its labelled generators within the little group of K.

    `cell` is the Hamiltonian's period. Where it is 1, steps by one site are symmetries too, and K
    fixes their characters only up to a sign.
    """
    half_turn = ROTATION @ ROTATION
    mirrors = [REFLECTION @ g for g in (Map(), half_turn, ROTATION, half_turn @ ROTATION)]

    def first_kept(label: str, maps: list[Map]) -> dict[str, Map]:
        return next(({label: g} for g in maps if g.keeps(L, momentum)), {})

    translations = {"translation-x": Map(shift=(2, 0)), "translation-y": Map(shift=(0, 2))}
    if cell == 1:
        translations |= {"shift-x": Map(shift=(1, 0)), "shift-y": Map(shift=(0, 1))}
    return {
        "translation": translations,
        "rotation": first_kept("rotation", [ROTATION, half_turn]),
        "reflection": first_kept("reflection", mirrors),
        "spin-flip": {"spin-flip": Map(flip=True)},
    }


@dataclass(frozen=True)
class Group:
    """Generators with their characters, modulo the translations by `period` sites.

    The network has momentum K under those translations by construction, so they cost no terms.
    Nor does complex conjugation, whose character only tells the state's overall phase.
    """

    L: int
    period: int
    momentum: Momentum
    generated_by: tuple[tuple[Map, Turn], ...] = field(default=())
    conjugation: Turn | None = None

    def translation_turn(self, u: int, v: int) -> Turn:
        """K·R of Eq. 10."""
        return Turn(self.momentum[0] * u + self.momentum[1] * v, self.L) % 1

    @cache  # noqa: B019  (a sweep's thousands of points share a few groups)
    def _closure(self) -> dict[Map, Turn] | None:
        """One map of each coset; None where the characters contradict the group's products."""
        found = {Map(): Turn(0)}
        queue = [Map()]
        for element in queue:
            for generator, turn in self.generated_by:
                product = generator @ element
                u, v = product.shift
                reduced = replace(product, shift=(u % self.period, v % self.period))
                removed = self.translation_turn(u - reduced.shift[0], v - reduced.shift[1])
                value = (turn + found[element] - removed) % 1
                if reduced not in found:
                    queue.append(reduced)
                if found.setdefault(reduced, value) != value:
                    return None
        return found

    @property
    def terms(self) -> dict[Map, Turn]:
        found = self._closure()
        assert found is not None, "characters come from `allowed`"
        return found

    def adding(self, generator: Map, turn: Turn) -> "Group":
        return replace(self, generated_by=(*self.generated_by, (generator, turn)))

    @cache  # noqa: B019
    def allowed(self, generator: Map) -> list[Turn]:
        """The characters that a further generator can have beside those already chosen."""
        u, v = generator.shift
        if generator == Map(shift=(u, v)) and u % 2 == v % 2 == 0:
            return [self.translation_turn(u, v)]
        power, order = generator, 1
        while power != Map(shift=power.shift) or power.shift[0] % 2 or power.shift[1] % 2:
            power, order = generator @ power, order + 1
        roots = [(self.translation_turn(*power.shift) + k) / order for k in range(order)]
        return [t for t in roots if self.adding(generator, t)._closure() is not None]

    def with_translations(self) -> "Group":
        """The whole group, with the network's own translations written out as terms."""
        steps = [(self.period, 0), (0, self.period)]
        own = tuple((Map(shift=s), self.translation_turn(*s)) for s in steps)
        return replace(self, period=self.L, generated_by=self.generated_by + own)

    @property
    def has_real_characters(self) -> bool:
        return all(turn.denominator <= 2 for turn in self.with_translations().terms.values())

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each term: `sources`, the factor ±1 on the spins, and χ."""
        return (
            np.array([g.sources(self.L) for g in self.terms]),
            np.array([-1 if g.flip else 1 for g in self.terms], dtype=np.int8),
            np.exp(2j * np.pi * np.array([float(t) for t in self.terms.values()])),
        )

    def symmetrise(self, correlation: np.ndarray) -> np.ndarray:
        """Average a function of displacement (last axis) over the group's point operations."""
        matrices = sorted({g.matrix for g in self.terms})
        return np.mean([correlation[..., Map(m).sources(self.L)] for m in matrices], axis=0)
