"""What a model must tell, and all that follows from it. A model knows nothing of the ansatz.

Login nodes import this, so whatever needs JAX is imported inside the methods that compute.
"""

import abc
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from hpcnqs.config.component import Component
from hpcnqs.errors import InputError
from hpcnqs.lattices import Lattice, Square
from hpcnqs.lattices.space_group import SpaceGroup
from hpcnqs.models import sector_checks
from hpcnqs.spins import signs
from hpcnqs.spins import terms as spin_terms
from hpcnqs.spins.basis import Basis
from hpcnqs.spins.sector import Products, Sector, ups
from hpcnqs.spins.terms import EXCHANGE, XXZ, Term

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config
    from hpcnqs.spins.moves import Moves
    from hpcnqs.spins.operators import Operator, Space

MAX_STATES = 2**20  # that are summed or diagonalised
EXACT, VIT_PAPER = "exact", "ViT paper"
_CLOSE_CALL = 1.3  # a prior that is wrong on up to this much more coupling is tried too
_space_groups: dict[Any, SpaceGroup] = {}


class Reference(NamedTuple):
    source: str
    energy_per_site: float


class Model(Component):
    kind = "model"

    fingerprint: str | None = None  # of a user's Hamiltonian, so that a changed one cannot resume

    @abc.abstractmethod
    def lattice(self) -> Lattice: ...

    @abc.abstractmethod
    def terms(self) -> list[Term]:
        """The Hamiltonian, in the physical spins."""

    # The Hamiltonian

    @cached_property
    def _terms(self) -> list[Term]:
        return self.terms()

    @cached_property
    def sites(self) -> int:
        return self.lattice().sites

    def positions(self) -> np.ndarray:
        """Where its sites are drawn, as [site, axis]."""
        return self.lattice().positions()

    def distances(self) -> np.ndarray:
        """Between its sites, as [i, j]."""
        return self.lattice().distances()

    def segments(self, bonds: np.ndarray) -> np.ndarray:
        """Where these bonds are drawn, as [bond, end, axis]."""
        return self.lattice().segments(bonds)

    @property
    def has_terms(self) -> bool:
        """Whether they are known, and some of them lie on bonds."""
        return any(term.letters in XXZ and len(term.sites) for term in self._terms)

    @cached_property
    def conserves_sz(self) -> bool:
        return all(term.conserves_sz for term in self._terms)

    @cached_property
    def coupling(self) -> float:
        """The unit of energy: the largest J between spins 1/2, or twice a Pauli string's factor."""
        return max(
            float(abs(term.couplings).max(initial=0)) * (1 if term.letters == EXCHANGE else 2)
            for term in self._terms
        )

    @cached_property
    def coupling_at_a_site(self) -> float:
        """The most that one site's couplings add up to. It bounds the energy of turning a spin."""
        total = np.zeros(self.sites)
        for term in self._terms:
            sizes = abs(term.couplings) * (1 if term.letters == EXCHANGE else 2)
            np.add.at(total, term.sites, sizes[:, None])
        return float(total.max()) or 6 * self.coupling  # a guess, where the terms are not known

    @cached_property
    def flip_count(self) -> int:
        """The most configurations that H connects with one."""
        flipping = (term for term in self._terms if set(term.letters) != {"z"})
        known = sum(len(term.sites) for term in flipping)
        return known or 3 * self.sites  # a guess, where the terms are not known

    @property
    def spin_basis(self) -> Basis:
        return Basis()

    def operator(self, terms: Sequence[Term], sector: Sector) -> "Operator":
        """Any terms, in this model's basis and sector."""
        from hpcnqs.spins import from_terms

        return from_terms.operator(terms, self.lattice(), self.space(sector), self.spin_basis)

    def hamiltonian(self, sector: Sector) -> "Operator":
        return self.operator(self._terms, sector)

    def current_fingerprint(self, sector: Sector) -> str | None:
        return spin_terms.fingerprint(self._terms, self.sites) if self.is_users else None

    def sign_rule(self, config: "Config") -> list[int]:
        """The sites that the Hamiltonian's basis has turned by π about z."""
        return []

    def netket_space(self) -> Any:
        """The Hilbert space that the user's operator came with, if any."""
        return None

    # Its symmetries and sectors

    @cached_property
    def space_group(self) -> SpaceGroup:
        """Only which couplings are equal matters, so a sweep's points share one."""
        lattice, terms = self.lattice(), self._terms
        couplings = np.concatenate([term.couplings for term in terms])
        alike = np.sort(couplings).searchsorted(couplings)  # one number for each value
        key = lattice, alike.tobytes(), *((term.letters, term.sites.tobytes()) for term in terms)
        if key not in _space_groups:
            ends = np.cumsum([len(term.sites) for term in terms])
            generic = [
                Term(term.letters, term.sites, np.exp(np.sin(1 + ranks)))
                for term, ranks in zip(terms, np.split(alike, ends), strict=False)
            ]
            _space_groups[key] = SpaceGroup.of(
                lattice, lambda g: spin_terms.commute(generic, lattice, g)
            )
        return _space_groups[key]

    def symmetries(self, sector: Sector) -> SpaceGroup:
        return self.space_group.with_any_momentum if sector.has_any_momentum else self.space_group

    def sector_defaults(self) -> dict[str, Any]:
        return (
            {"sz": 0.5} if self.sites % 2 and self.conserves_sz and not self.is_in_a_field else {}
        )

    @property
    def is_in_a_field(self) -> bool:
        return self.is_users and not self.space_group.has_spin_flip

    def state_count(self, sector: Sector) -> int:
        if self.conserves_sz:
            return math.comb(self.sites, ups(self.sites, sector.sz))
        return 2**self.sites

    def is_enumerable(self, sector: Sector) -> bool:
        return self.state_count(sector) <= MAX_STATES

    def space(self, sector: Sector) -> "Space":
        from hpcnqs.spins.flip_space import FlipSpace
        from hpcnqs.spins.sz_space import SzSpace

        if self.conserves_sz:
            return SzSpace(self.sites, sector.sz)
        return FlipSpace.everything(self.sites)

    @property
    def has_gauss_law(self) -> bool:
        """Whether its spins lie on links under such a constraint, which gives winding sectors."""
        return False

    def constraints(self) -> Products:
        """What defines the space, apart from Sz."""
        return ()

    def winding_products(self, sector: Sector) -> Products:
        """What defines the winding sector, if one is chosen."""
        return ()

    def ground_parity(self) -> Term | None:
        """A conserved string that is +1 on the ground state, where that is known."""
        return None

    # Sampling and signs

    def moves(self, sector: Sector) -> "Moves":
        from hpcnqs.spins.moves import Flips, Swaps
        from hpcnqs.spins.pauli import Pauli

        if self.conserves_sz:
            exchanges = [term for term in self._terms if term.letters == EXCHANGE]
            bonds = [tuple(bond) for term in exchanges for bond in term.sites.tolist()]
            return Swaps.of(bonds, self.lattice())
        # A state may vanish between single flips, as an eigenstate of H's strings does, and no
        # single flip joins the two Néel states.
        strings = Pauli.of(self._terms, self.lattice(), self.spin_basis).flips
        single, whole = np.eye(self.sites, dtype=bool), np.ones((1, self.sites), bool)
        return Flips(np.r_[single, strings[strings.sum(axis=1) > 1], whole])

    def prior_mask(self, prior: str) -> np.ndarray:
        """The sites whose up spins each give ψ a factor −1."""
        return signs.prior_mask(self.lattice(), prior)

    def priors(self, sector: Sector) -> list[str]:
        """The sign priors to try: those under which the fewest flips raise the energy."""
        masks: dict[str, np.ndarray] = {}
        for prior in ("none", "marshall", "dimer"):
            mask = self.prior_mask(prior)
            if not any((mask == other).all() or (mask != other).all() for other in masks.values()):
                masks[prior] = mask
        wrong = {p: sum(_raising(term, mask) for term in self._terms) for p, mask in masks.items()}
        best, *others = sorted(wrong, key=wrong.__getitem__)
        return [best, *(prior for prior in others[:1] if wrong[prior] < _CLOSE_CALL * wrong[best])]

    @property
    def is_sign_free(self) -> bool:
        """Whether the prior is known to give every sign of the ground state."""
        return False

    @property
    def has_rare_signs(self) -> bool:
        """Whether the prior is known to be wrong on rare configurations that matter."""
        return False

    # Checks

    def check(self) -> None:
        """Refuse keys that fit their types but not the model."""

    def check_terms(self) -> None:
        if not isinstance(self.lattice(), Lattice):
            raise InputError(f"model {self.name}: lattice() must return a Lattice")
        spin_terms.check(self._terms, self.sites, f"model {self.name}")
        if not self.coupling:
            raise InputError(f"model {self.name}: every coupling is 0")

    def check_sector(self, sector: Sector) -> None:
        sector_checks.check(self, sector)

    def check_run(self, config: "Config") -> None:
        """Refuse the settings of other tables that do not suit this model."""
        if config.measure.sign_rule is not None:
            raise InputError("measure.sign_rule: only a NetKet Hamiltonian can have one")

    # Judging a result

    has_ordered_phase: ClassVar[bool] = False  # known to need correlators of every order
    has_positions: ClassVar[bool] = True  # whether those of its lattice are physical
    has_v_score: ClassVar[bool] = True  # it measures E from Tr H, which must be 0

    @property
    def has_only_exchanges(self) -> bool:
        """Isotropic or not."""
        letters = {term.letters for term in self._terms}
        return EXCHANGE in letters and letters <= set(XXZ)

    @property
    def conserves_spin(self) -> bool:
        return {term.letters for term in self._terms} == {EXCHANGE}

    @property
    def may_be_a_ferrimagnet(self) -> bool:
        return self.is_users

    @property
    def is_isotropic_antiferromagnet(self) -> bool:
        """If so, a sector's lowest level is expected to have the least total spin."""
        return all(term.letters == EXCHANGE and (term.couplings >= 0).all() for term in self._terms)

    def doubts(self, sector: Sector, results: Mapping[str, Any]) -> list[str]:
        """Reasons not to trust a result, from the bounds that are known for this model."""
        return []

    # Reports, which have only the columns of a table and so ask the class

    lattice_type: ClassVar[type[Lattice]] = Square
    axis: ClassVar[str] = "J"  # the coupling that drives its transitions
    axis_label: ClassVar[str] = "$J$"
    published_boundaries: ClassVar[dict[str, tuple[float, ...]]] = {}  # along the axis, by source
    studies_orders: ClassVar[bool] = False  # whether the question is which correlators it needs

    @classmethod
    def references(cls, coupling: float, L: int, sz: int, K: str) -> list[Reference]:
        """Published energies, the exact one first. K·a/2π is written like "0 1/2"."""
        return []

    @classmethod
    def drawn_bonds(cls, lattice: Square) -> dict[str, np.ndarray]:
        """For the figure of the lattice, by label."""
        return {}


def _raising(term: Term, mask: np.ndarray) -> float:
    """The summed size of the term's flips whose matrix elements a prior leaves positive."""
    if term.letters != EXCHANGE and set(term.letters) != {"x"}:
        return 0.0
    elements = term.couplings * (0.5 if term.letters == EXCHANGE else 1)
    return float(np.maximum(elements * (-1) ** mask[term.sites].sum(axis=1), 0).sum())
