"""The toric code in a field: Eq. 8 of the correlator paper."""

from typing import TYPE_CHECKING

import numpy as np

from hpcnqs.errors import InputError
from hpcnqs.lattices.links import Links
from hpcnqs.models.in_a_field import BasisName, InAField
from hpcnqs.models.square_torus import NotNegative
from hpcnqs.spins.sector import Products, Sector
from hpcnqs.spins.terms import Term, pauli

if TYPE_CHECKING:
    from hpcnqs.spins.flip_space import FlipSpace
    from hpcnqs.spins.moves import Moves


class ToricCode(InAField):
    lattice_type = Links
    has_v_score = False  # under the Gauss law, the stars add a constant to H

    J: NotNegative = 1.0
    basis: BasisName = "x"

    def lattice(self) -> Links:
        return Links(extent=(self.L, self.L))

    def terms(self) -> list[Term]:
        links = self.lattice()
        return [
            pauli("xxxx", links.stars(), -self.J),
            pauli("zzzz", links.plaquettes(), -self.J),
            pauli("x", range(self.sites), self.h),
        ]

    def check(self) -> None:
        if self.J == self.h == 0:
            raise InputError(f"model.J: must be above 0 in the {self.name} model without a field h")

    @property
    def has_gauss_law(self) -> bool:
        """Only where the stars are diagonal is it a constraint on configurations."""
        return self.basis == "x"

    def state_count(self, sector: Sector) -> int:
        if not self.has_gauss_law:
            return super().state_count(sector)
        return 2 ** (self.L**2 + (1 if sector.winding is None else -1))

    def space(self, sector: Sector) -> "FlipSpace":
        from hpcnqs.spins.flip_space import FlipSpace, masks

        if not self.has_gauss_law:
            return FlipSpace.everything(self.sites)
        links, origin = self.lattice(), np.ones(self.sites, np.int8)
        if self.rotate == "z":
            origin[links.checkerboard()] = -1
        # The last plaquette is the product of all the others.
        flips = masks(links.plaquettes()[:-1], self.sites)
        loops = masks(links.loops()[:, 0], self.sites)
        if sector.winding is None:
            return FlipSpace(origin, np.r_[flips, loops])
        return FlipSpace(np.where(np.array(sector.winding) @ loops, -origin, origin), flips)

    def constraints(self) -> Products:
        stars = self.lattice().stars().tolist() if self.has_gauss_law else []
        return tuple((tuple(star), 1) for star in stars)

    def winding_products(self, sector: Sector) -> Products:
        """The links through a cut across each direction, and their product in this sector."""
        if sector.winding is None:
            return ()
        origin, cuts = self.space(sector).origin, self.lattice().loops()[..., 0].tolist()
        return tuple((tuple(cut), int(origin[cut].prod())) for cut in cuts)

    def moves(self, sector: Sector) -> "Moves":
        from hpcnqs.spins.flip_space import masks
        from hpcnqs.spins.moves import Flips

        if not self.has_gauss_law:
            return super().moves(sector)
        links = self.lattice()
        found = [masks(links.plaquettes(), self.sites)]
        if sector.winding is None:  # plaquettes alone stay in one of the four sectors
            found.append(masks(links.loops().reshape(-1, self.L), self.sites))
        return Flips(np.concatenate(found))
