"""The transverse-field Ising model: Eq. 7 of the correlator paper, with −h Σ X."""

from typing import Annotated, Literal

import numpy as np

from hpcnqs.config.table import Word
from hpcnqs.errors import InputError
from hpcnqs.lattices import Square
from hpcnqs.lattices.bipartition import bipartition
from hpcnqs.models.in_a_field import InAField
from hpcnqs.models.square_torus import check_side
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.terms import Term, pauli


class Ising(InAField):
    has_ordered_phase = True

    boundary: Annotated[Literal["periodic", "open"], Word] = "periodic"

    def lattice(self) -> Square:
        return Square(extent=(self.L, self.L), boundary=(self.boundary, self.boundary))

    def terms(self) -> list[Term]:
        return [pauli("zz", self.lattice().bonds(), self.J), pauli("x", range(self.sites), -self.h)]

    def check(self) -> None:
        check_side(self.L, 3 if self.boundary == "periodic" else 2)
        if self.J == self.h == 0:
            raise InputError("model.J: must be above 0 or below it, without a field h")

    def ground_parity(self) -> Term:
        """ΠX. The two ordered states split by less than round-off, and a field selects this."""
        return pauli("x" * self.sites, [range(self.sites)], (-1) ** self.sites if self.h < 0 else 1)

    @property
    def is_sign_free(self) -> bool:
        is_frustrated = self.J > 0 and self.boundary == "periodic" and self.L % 2 == 1
        return self.basis == "z" or (self.basis == "x" and not is_frustrated)

    def priors(self, sector: Sector) -> list[str]:
        has_signs = self.basis == "x" or self.rotate == "z" or self.h < 0
        return ["marshall" if self.is_sign_free and has_signs else "none"]

    def prior_mask(self, prior: str) -> np.ndarray:
        """The sites whose signs make every flip lower the energy; none if there are no such."""
        from hpcnqs.spins.pauli import Pauli

        N = self.sites
        if prior != "marshall":
            return np.zeros(N, bool)
        H = Pauli.of(self.terms(), self.lattice(), self.spin_basis)
        plain = H.flips.any(axis=1) & ~H.products.any(axis=1)
        # A flip of one spin counts as a bond to a further site N, which takes no sign.
        bonds = np.array([[*np.flatnonzero(flip), N][:2] for flip in H.flips[plain]], int)
        mask = bipartition(N + 1, bonds.reshape(-1, 2), H.couplings[plain] > 0)
        return np.zeros(N, bool) if mask is None else mask[:N] ^ mask[N]
