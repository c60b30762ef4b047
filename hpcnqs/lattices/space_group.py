"""The symmetries that a lattice and its couplings share, and the momenta that they allow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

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
        if lattice.tilt:  # the axes are then not apart
            has_both = lattice.is_tiled_by((2, 2)) and all(map(commutes, translations((2, 2))))
            periods = (2, 2) if has_both else lattice.extent
        block = lattice.supercell(periods)

        is_open = np.equal(lattice.boundary, "open")

        def keeps_translations(g: Map) -> bool:
            """By chance, a narrow cylinder may have a symmetry that mixes its two axes."""
            return (
                block.is_kept_by(g) and not np.reshape(g.matrix, (2, 2))[is_open][:, ~is_open].any()
            )

        def kept(maps: tuple[Map, ...]) -> tuple[Map, ...]:
            return tuple(g for g in maps if keeps_translations(g) and is_symmetry(g))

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
        by_steps = zip("xy", self.lattice.supercell(self.steps).translations, strict=True)
        return {f"translation-{name}": g for name, g in by_steps if self.lattice.site(*g.shift)}

    @cached_property
    def with_any_momentum(self) -> "SpaceGroup":
        """Its translations count as shifts, whose characters no momentum fixes."""
        named = self.translations.items()
        by_steps = {label.replace("translation", "shift"): g for label, g in named}
        shifts = dict(sorted((by_steps | self.shifts).items()))
        return replace(self, steps=self.lattice.extent, shifts=shifts)

    def reduced(self, momentum: Sequence[int]) -> Momentum:
        """Without negative numbers. The user's count K·P/2π along the cluster's two periods P."""
        (n, m), (along_x, along_y), lattice = momentum, self.momenta, self.lattice
        if lattice.periods:
            own = [g.shift for g in lattice.supercell().translations]
            n, m = np.round(own @ np.linalg.solve(lattice.periods, momentum)).astype(int).tolist()
            n -= m // along_y * (lattice.tilt // self.steps[1])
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
