"""One-dimensional characters, and the terms of the projection on them (Eq. 13).

A map's character is defined by ψ(gσ) = χ(g) ψ(σ), and is kept as an exact fraction of a turn.
"""

import re
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache

import numpy as np

from hpcnqs.lattices.lattice import Lattice
from hpcnqs.lattices.maps import Map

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
class Group:
    """Generators with their characters, modulo the translations by `period` cells.

    The network has momentum K under those translations by construction, so they cost no terms.
    Nor does complex conjugation, whose character only tells the state's overall phase.
    """

    lattice: Lattice
    steps: tuple[int, int]  # the translations whose characters the momentum gives
    period: tuple[int, int]
    momentum: Momentum
    generated_by: tuple[tuple[Map, Turn], ...] = field(default=())
    conjugation: Turn | None = None

    def translation_turn(self, u: int, v: int) -> Turn:
        """K·R of Eq. 10."""
        (n, m), (along_x, along_y, tilt) = self.momentum, self.lattice.supercell()
        return (Turn(n * u, along_x) + Turn(m * (v * along_x - u * tilt), along_x * along_y)) % 1

    def keeps_momentum(self, g: Map) -> bool:
        """Whether the map is in the little group of K."""
        turned = Map(g.matrix)
        return all(
            self.translation_turn(*(turned @ step).shift) == self.translation_turn(*step.shift)
            for step in self.lattice.supercell(self.steps).translations
        )

    def _is_by_steps(self, g: Map) -> bool:
        is_whole = self.lattice.supercell(self.steps).reduced(*g.shift) == (0, 0)
        return is_whole and g == Map(shift=g.shift)

    @cache  # noqa: B019  (a sweep's thousands of points share a few groups)
    def _closure(self) -> dict[Map, Turn] | None:
        """One map of each coset; None where the characters contradict the group's products."""
        found = {Map(): Turn(0)}
        queue, block = [Map()], self.lattice.supercell(self.period)
        for element in queue:
            for generator, turn in self.generated_by:
                product = generator @ element
                u, v = product.shift
                reduced = replace(product, shift=block.reduced(u, v))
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

    def turn_of(self, g: Map) -> Turn:
        """The character of any of its elements."""
        u, v = self.lattice.supercell(self.period).reduced(*g.shift)
        removed = self.translation_turn(g.shift[0] - u, g.shift[1] - v)
        return (self.terms[replace(g, shift=(u, v))] + removed) % 1

    def adding(self, generator: Map, turn: Turn) -> "Group":
        return replace(self, generated_by=(*self.generated_by, (generator, turn)))

    @cache  # noqa: B019
    def allowed(self, generator: Map) -> list[Turn]:
        """The characters that a further generator can have beside those already chosen."""
        if self._is_by_steps(generator):
            return [self.translation_turn(*generator.shift)]
        power, order = generator, 1
        while not self._is_by_steps(power):
            power, order = generator @ power, order + 1
        roots = [(self.translation_turn(*power.shift) + k) / order for k in range(order)]
        return [t for t in roots if self.adding(generator, t)._closure() is not None]

    @cache  # noqa: B019
    def with_all(self, generators: tuple[Map, ...]) -> "Group":
        """Each on the first character that fits."""
        group = self
        for generator in generators:
            if allowed := group.allowed(generator):
                group = group.adding(generator, allowed[0])
        return group

    @cache  # noqa: B019
    def with_translations(self) -> "Group":
        """The whole group, with the network's own translations written out as terms."""
        periods = self.lattice.supercell(self.period).translations
        own = tuple((g, self.translation_turn(*g.shift)) for g in periods)
        return replace(self, period=self.lattice.extent, generated_by=self.generated_by + own)

    @property
    def has_real_characters(self) -> bool:
        return all(turn.denominator <= 2 for turn in self.with_translations().terms.values())

    def jacobian_rows(self, is_real: bool) -> int:
        """For a sample: 1 if ψ is real, and else 2. `is_real` tells that the unprojected Ψ is."""
        is_projected_real = is_real and all(turn.denominator <= 2 for turn in self.terms.values())
        return 1 if is_projected_real or self.conjugation is not None else 2

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each term: `sources`, the factor ±1 on the spins, and χ."""
        return (
            np.array([self.lattice.sources(g) for g in self.terms]),
            np.array([-1 if g.flip else 1 for g in self.terms], dtype=np.int8),
            np.exp(2j * np.pi * np.array([float(t) for t in self.terms.values()])),
        )

    def symmetrise(self, correlation: np.ndarray) -> np.ndarray:
        """Average a function of displacement (last axis) over the group's point operations."""
        matrices = sorted({g.matrix for g in self.terms})
        turned = [correlation[..., self.lattice.sources(Map(matrix))] for matrix in matrices]
        return np.mean(turned, axis=0)
