"""The symmetries that keep a sector: those whose characters it names, and all the others."""

import numpy as np

from hpcnqs.errors import InputError, choices
from hpcnqs.lattices import symmetry
from hpcnqs.lattices.maps import Map
from hpcnqs.lattices.space_group import SpaceGroup
from hpcnqs.spins.sector import Sector


def _generators(space_group: SpaceGroup, sector: Sector) -> dict[str, Map]:
    known = space_group.generators(space_group.reduced(sector.wave_numbers))
    maps = {label: g for labelled in known.values() for label, g in labelled.items()}
    return {label: g for label, g in maps.items() if not (g.flip and sector.sz)}


def named_group(space_group: SpaceGroup, sector: Sector) -> symmetry.Group:
    """The sector's momentum and the characters that the user named, each checked."""
    maps = _generators(space_group, sector)
    valid = [label for label in maps if not label.startswith("translation")]
    group = space_group.group(space_group.reduced(sector.wave_numbers), space_group.steps)
    for label in sector.characters:
        if label not in valid:
            raise InputError(
                f"sector.characters.{label}: not a symmetry at sz = {sector.sz}, momentum "
                f"{sector.momentum}; {choices(label, valid) if valid else 'there is none'}"
            )
    for label in (label for label in valid if label in sector.characters):
        name, allowed = sector.characters[label], group.allowed(maps[label])
        turn = symmetry.character_turn(name)
        if turn is None or turn not in allowed:
            names = ", ".join(map(symmetry.character_name, allowed))
            raise InputError(
                f"sector.characters.{label}: {name} does not fit the momentum and the other "
                f"characters. Valid choices: {names or 'none, so leave this one out'}"
            )
        group = group.adding(maps[label], turn)
    return group


class SectorGroup:
    """Observables are averaged over it, so that all states of a degenerate level give the same."""

    def __init__(self, space_group: SpaceGroup, sector: Sector) -> None:
        named, lattice = named_group(space_group, sector), space_group.lattice
        maps = [g for g in _generators(space_group, sector).values() if named.allowed(g)]
        self.flips_spins = any(g.flip for g in maps)
        self._generators = np.array([np.arange(lattice.sites), *map(lattice.sources, maps)])

    def permutations(self) -> np.ndarray:
        """Of the sites, as [element, site]."""
        found = [self._generators[0]]
        known = {found[0].tobytes()}
        for element in found:
            for product in self._generators[:, element]:
                if product.tobytes() not in known:
                    known.add(product.tobytes())
                    found.append(product)
        return np.array(found)

    def pair_orbits(self) -> np.ndarray:
        """A number from 0 up for each [i, j], which equivalent pairs share. [i, i] is a site's."""
        import scipy.sparse.csgraph

        N = self._generators.shape[1]
        pairs = np.arange(N * N).reshape(N, N)
        images = np.ravel([pairs.T, *(pairs[np.ix_(g, g)] for g in self._generators)])
        edges = np.ones(len(images)), (np.resize(pairs, len(images)), images)
        graph = scipy.sparse.coo_array(edges, shape=(N * N, N * N))
        return scipy.sparse.csgraph.connected_components(graph, False)[1].reshape(N, N)

    def averaging(self, pairs: np.ndarray) -> np.ndarray:
        """The matrix that gives each of these pairs [pair, end] the mean of its equivalents."""
        orbits = self.pair_orbits()[*pairs.T]
        are_alike = orbits[:, None] == orbits
        return are_alike / are_alike.sum(axis=0)
