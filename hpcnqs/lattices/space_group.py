"""The symmetries that a lattice and its couplings share, and the momenta that they allow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from hpcnqs.lattices.lattice import Lattice
from hpcnqs.lattices.maps import Map, translations
from hpcnqs.lattices.symmetry import Group, Momentum

Generators = dict[str, dict[str, Map]]  # by symmetry, then by label


@dataclass(frozen=True, eq=False)
class SpaceGroup:
    lattice: Lattice
    # The translations that a momentum refers to: two cells, or the whole axis if that is no
    # symmetry. K = 0 then holds Néel and stripe order too, whatever their sign under one cell.
    steps: tuple[int, int]
    shifts: dict[str, Map]  # by one cell
    rotations: tuple[Map, ...]
    reflections: tuple[Map, ...]
    has_spin_flip: bool

    @classmethod
    def of(cls, lattice: Lattice, commutes: Callable[[Map], bool]) -> "SpaceGroup":
        """`commutes` tells whether a map of the lattice leaves the Hamiltonian alone."""

        def is_symmetry(g: Map) -> bool:
            sources = lattice.sources(g)
            is_identity = (sources == np.arange(lattice.sites)).all()
            return sources[0] >= 0 and not is_identity and commutes(g)

        steps, shifts = list(lattice.extent), {}
        for axis, name in enumerate("xy"):
            if lattice.boundary[axis] == "periodic":
                by_one, by_two = translations((1, 1))[axis], translations((2, 2))[axis]
                if lattice.extent[axis] % 2 == 0 and is_symmetry(by_two):
                    steps[axis] = 2
                if is_symmetry(by_one):
                    shifts[f"shift-{name}"] = by_one
        periods = steps[0], steps[1]

        def kept(maps: tuple[Map, ...]) -> tuple[Map, ...]:
            return tuple(g for g in maps if g.keeps_periods(periods) and is_symmetry(g))

        rotations, reflections = kept(lattice.rotations()), kept(lattice.reflections())
        return cls(lattice, periods, shifts, rotations, reflections, commutes(Map(flip=True)))

    @property
    def momenta(self) -> tuple[int, int]:
        """How many there are along each axis."""
        (along_x, along_y), (step_x, step_y) = self.lattice.extent, self.steps
        return along_x // step_x, along_y // step_y

    @property
    def translations(self) -> dict[str, Map]:
        """Those whose characters the momentum gives, by label."""
        by_steps = zip("xy", translations(self.steps), self.momenta, strict=True)
        return {f"translation-{name}": g for name, g, count in by_steps if count > 1}

    def reduced(self, momentum: Sequence[int]) -> Momentum:
        """Without negative numbers."""
        (n, m), (along_x, along_y) = momentum, self.momenta
        return n % along_x, m % along_y

    def group(self, momentum: Momentum, period: tuple[int, int] | None = None) -> Group:
        """Of a state that has this momentum under translations by `period`, and no more."""
        return Group(self.lattice, self.steps, period or self.lattice.extent, momentum)

    @cache  # noqa: B019  (a sweep's thousands of points share a few groups)
    def generators(self, momentum: Momentum) -> Generators:
        """Those within the little group of K. K fixes the character of a shift up to a root."""
        group = self.group(momentum)

        def first_that_keeps_k(label: str, maps: tuple[Map, ...]) -> dict[str, Map]:
            return next(({label: g} for g in maps if group.keeps_momentum(g)), {})

        return {
            "translation": self.translations | self.shifts,
            "rotation": first_that_keeps_k("rotation", self.rotations),
            "reflection": first_that_keeps_k("reflection", self.reflections),
            "spin-flip": {"spin-flip": Map(flip=True)} if self.has_spin_flip else {},
        }
