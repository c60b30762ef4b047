"""The blocks into which the characters of its symmetries split a sector.

Each level lies in one. A search for the lowest levels that is to miss none must try them all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from hpcnqs.lattices import Lattice
from hpcnqs.lattices.maps import Map
from hpcnqs.lattices.symmetry import Group, Turn, character_name
from hpcnqs.spins.sector import Sector, ups

Turns = dict[str, Turn]  # by the generator's label
Momentum = tuple[Turn, ...]  # the characters of the translations among the generators


@dataclass(frozen=True)
class Block:
    characters: dict[str, str]
    copies: int  # it stands for so many blocks, which symmetry gives the same levels
    states: int

    @property
    def name(self) -> str:
        free = (each for each in self.characters.items() if not each[0].startswith("translation"))
        return ", ".join(f"{label} = {character}" for label, character in free)

    def holds(self, characters: dict[str, str]) -> bool:
        return self.characters.items() <= characters.items()


def blocks(
    named: Group, generators: dict[str, Map], sector: Sector, has_least_spin: bool
) -> list[Block]:
    """One of each kind that holds a state. `named` has the characters that the sector fixes."""
    return _blocks(named, tuple(generators.items()), sector.sz, has_least_spin)


@cache  # a sweep's thousands of points share a few
def _blocks(
    named: Group, generators: tuple[tuple[str, Map], ...], sz: float, has_least_spin: bool
) -> list[Block]:
    found = list(_split(named, dict(generators)))
    # A symmetry may take a named character into another, so its copies would not count.
    is_named = bool(named.generated_by)
    kept = [(*each, 1) for each in found] if is_named else _distinct(found, dict(generators))
    listed = []
    for turns, group, copies in kept:
        states = _states(group, sz) - (_states(group, abs(sz) + 1) if has_least_spin else 0)
        if states > 0:
            characters = {label: character_name(turn) for label, turn in turns.items()}
            listed.append(Block(characters, copies, states))
    return listed


def _split(group: Group, generators: dict[str, Map]) -> Iterator[tuple[Turns, Group]]:
    """A generator is used only where its characters share out all of the group's states."""
    if not generators:
        yield {}, group
        return
    (label, generator), *rest = generators.items()
    larger = {turn: group.adding(generator, turn) for turn in group.allowed(generator)}
    if larger and len(next(iter(larger.values())).terms) == len(larger) * len(group.terms):
        for turn, each in larger.items():
            yield from (({label: turn} | turns, last) for turns, last in _split(each, dict(rest)))
    else:
        yield from _split(group, dict(rest))


def _distinct(
    found: list[tuple[Turns, Group]], generators: dict[str, Map]
) -> Iterator[tuple[Turns, Group, int]]:
    """One momentum of each star, and one of two blocks that are each other's complex conjugates."""
    shifts = [g for g in generators.values() if g == Map(shift=g.shift)]
    by_momentum: dict[Momentum, list[tuple[Turns, Group]]] = {}
    for turns, group in sorted(found, key=lambda each: -len(each[1].terms)):
        by_momentum.setdefault(tuple(map(group.turn_of, shifts)), []).append((turns, group))

    def partners(momentum: Momentum) -> set[Momentum]:
        group = by_momentum[momentum][0][1]
        turned = ([(Map(g.matrix) @ t).shift for t in shifts] for g in generators.values())
        others = {tuple(group.turn_of(Map(shift=shift)) for shift in each) for each in turned}
        return (others | {tuple(-turn % 1 for turn in momentum)}) & by_momentum.keys()

    seen: set[Momentum] = set()
    for momentum, members in by_momentum.items():
        if momentum in seen:
            continue
        star = [momentum]
        for each in star:
            star += partners(each).difference(star)
        seen.update(star)
        every = [turns for turns, _ in members]
        for number, (turns, group) in enumerate(members):
            conjugate = {label: -turn % 1 for label, turn in turns.items()}
            if conjugate not in every[:number]:
                yield turns, group, len(star) * (2 if conjugate in every[number + 1 :] else 1)


def _states(group: Group, sz: float) -> int:
    """Of this Sz and with the group's characters, by Burnside's count."""
    lattice, count = group.lattice, ups(group.lattice.sites, sz)
    if not 0 <= count <= lattice.sites:
        return 0
    x, y = lattice.cells()[:, :: len(lattice.basis)]
    is_a_period = ~np.any(lattice.supercell(group.period).reduced(x, y), axis=0)
    periods = list(zip(x[is_a_period].tolist(), y[is_a_period].tolist(), strict=True))
    phases = np.array([float(group.translation_turn(*shift)) for shift in periods])
    shares = [
        np.cos(2 * np.pi * (phases + float(turn))) * _unmoved(lattice, g, tuple(periods), count)
        for g, turn in group.terms.items()
    ]
    share = Fraction(np.mean(shares))
    return round(share * math.comb(lattice.sites, count)) if share * np.size(shares) > 1e-9 else 0


@cache
def _unmoved(
    lattice: Lattice, g: Map, periods: tuple[tuple[int, int], ...], count: int
) -> np.ndarray:
    """For g and then each translation, the share of the configurations that stay as they are."""
    (x, y), b = lattice.cells(), np.arange(lattice.sites) % len(lattice.basis)
    maps = (lattice.sources(g)[lattice.site(x - u, y - v, b)] for u, v in periods)
    total = math.comb(lattice.sites, count)
    return np.array([_ways(_cycles(sources), g.flip, count) / total for sources in maps])


def _cycles(sources: np.ndarray) -> tuple[int, ...]:
    """Their lengths."""
    least = np.arange(len(sources))
    for _ in range(len(sources).bit_length()):  # each round looks twice as far along
        least, sources = np.minimum(least, least[sources]), sources[sources]
    return tuple(sorted(np.unique(least, return_counts=True)[1].tolist()))


@cache
def _ways(cycles: tuple[int, ...], flips: bool, count: int) -> int:
    """To put so many spins up, such that each cycle is alike, or alternates under a flip."""
    if flips:
        return 2 ** len(cycles) * (2 * count == sum(cycles) and not any(n % 2 for n in cycles))
    ways = np.zeros(sum(cycles) + 1, object)
    ways[0] = 1
    for n in cycles:
        ways[n:] = ways[n:] + ways[:-n]
    return ways[count]
