"""The blocks into which the characters of its symmetries split a sector.

Each level lies in one. A search for the lowest levels that is to miss none must try them all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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
    found = list(_split(named, generators))
    kept = [(*each, 1) for each in found] if sector.characters else _distinct(found, generators)
    listed = []
    for turns, group, copies in kept:
        states = _states(group, sector.sz)
        if has_least_spin:
            states -= _states(group, abs(sector.sz) + 1)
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
    whole, sites = group.with_translations(), group.lattice.sites
    count = ups(sites, sz)
    if not 0 <= count <= sites:
        return 0
    total = sum(
        math.cos(2 * math.pi * turn) * _unmoved(whole.lattice.sources(g), g.flip, count)
        for g, turn in whole.terms.items()
    )
    return round(total / len(whole.terms)) if total > 1e-9 * math.comb(sites, count) else 0


def _unmoved(sources: np.ndarray, flips: bool, count: int) -> float:
    """How many configurations with so many spins up a map leaves as they are."""
    lengths, place = np.zeros(len(sources), int), sources
    for length in range(1, len(sources) + 1):
        lengths[(place == np.arange(len(sources))) & (lengths == 0)] = length
        if lengths.all():
            break
        place = sources[place]
    cycles = [n for n, sites in enumerate(np.bincount(lengths)) for _ in range(sites // max(n, 1))]
    if flips:  # the spins must alternate along each cycle
        return 2.0 ** len(cycles) * (2 * count == len(sources) and not any(n % 2 for n in cycles))
    ways = np.zeros(len(sources) + 1)
    ways[0] = 1
    for n in cycles:
        ways[n:] = ways[n:] + ways[:-n]
    return float(ways[count])
