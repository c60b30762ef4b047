"""A Hamiltonian given as a NetKet operator, whose terms are found from its action."""

import abc
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.errors import InputError
from hpcnqs.lattices.maps import Map, translations
from hpcnqs.lattices.space_group import SpaceGroup
from hpcnqs.lattices.symmetry import CONJUGATION
from hpcnqs.models.model import Model
from hpcnqs.models.square_torus import SquareTorus
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.terms import Term

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config
    from hpcnqs.spins.moves import Moves
    from hpcnqs.spins.netket_operator import NetKetOperator, UserOperator


class NetKetModel(Model):
    """A subclass gives `lattice` and `netket_operator`. The operator must conserve Sz."""

    has_v_score = False

    @abc.abstractmethod
    def netket_operator(self) -> Any: ...

    def terms(self) -> list[Term]:
        return []

    def check_terms(self) -> None:
        """The operator is checked when it is read."""

    @cached_property
    def _operator(self) -> "NetKetOperator":
        from hpcnqs.spins.netket_operator import NetKetOperator

        return NetKetOperator(self.netket_operator(), "hamiltonian")

    @cached_property
    def _by_sz(self) -> dict[float, "UserOperator"]:
        return {}

    def hamiltonian(self, sector: Sector) -> "UserOperator":
        from hpcnqs.spins.netket_operator import UserOperator

        if sector.sz not in self._by_sz:
            operator = self._operator.to_netket()
            self._by_sz[sector.sz] = UserOperator(
                operator, "hamiltonian", self.lattice(), sector.sz
            )
        return self._by_sz[sector.sz]

    def netket_space(self) -> Any:
        return self._operator.hilbert

    def current_fingerprint(self, sector: Sector) -> str:
        return self.hamiltonian(sector).fingerprint()

    @cached_property
    def coupling(self) -> float:
        from hpcnqs.spins import probing

        return probing.coupling(self._operator)

    @cached_property
    def space_group(self) -> SpaceGroup:
        operator = self.hamiltonian(Sector(**self.sector_defaults()))
        return SpaceGroup.of(self.lattice(), operator.commutes_with)

    def sector_defaults(self) -> dict[str, Any]:
        sz = self._operator.fixed_sz()
        if sz is None and self.sites % 2:
            sz = 0.5
        return {} if sz is None else {"sz": sz}

    def moves(self, sector: Sector) -> "Moves":
        from hpcnqs.spins import probing
        from hpcnqs.spins.moves import Swaps

        return Swaps.of(list(probing.flips(self._operator)), self.lattice())

    def priors(self, sector: Sector) -> list[str]:
        return ["none"]  # its basis may already hold a sign rule

    @property
    def is_isotropic_antiferromagnet(self) -> bool:
        return False

    def sign_rule(self, config: "Config") -> list[int]:
        from hpcnqs.spins.sign_rule import rotated_sites

        named, lattice = config.measure.sign_rule, self.lattice()
        if named is None:
            return rotated_sites(self._operator, lattice)
        if isinstance(named, str):
            mask = self.prior_mask(named)
        else:
            mask = np.isin(np.arange(self.sites), named)
        # Correlations are averaged over the projection's group.
        for label, generator in config.generators().items():
            if len(set(mask[lattice.sources(generator)] ^ mask)) > 1:
                raise InputError(
                    f"measure.sign_rule: it is not symmetric under {label}, which the stages list"
                )
        return np.flatnonzero(mask).tolist()

    def check_run(self, config: "Config") -> None:
        """The weighted estimators are right only if H has every symmetry given to the state."""
        named = config.measure.sign_rule
        if isinstance(named, list) and not set(named) <= set(range(self.sites)):
            raise InputError(f"measure.sign_rule: sites are numbered from 0 to {self.sites - 1}")
        operator, period = self.hamiltonian(config.sector), config.bare_group().period
        if not operator.conserves_sz():
            raise InputError("hamiltonian: must conserve Sz, because a run stays in one Sz sector")
        if not all(map(operator.commutes_with, self.lattice().supercell(period).translations)):
            raise InputError(
                f"hamiltonian: the {config.ansatz.name} network is invariant under translations by "
                f"{period[0]} sites, and this operator is not. Number the sites x*L + y, or choose "
                "another network"
            )
        if config.ansatz.is_a_projection and not operator.is_real():
            raise InputError(f"ansatz.name: {config.ansatz.name} is real, and this operator is not")
        broken = [name for name, g in config.generators().items() if not operator.commutes_with(g)]
        if config.conjugates() and not operator.is_real():
            broken.append(CONJUGATION)
        if broken:
            raise InputError(
                f"stages: the Hamiltonian does not commute with {', '.join(broken)}. "
                "List only its symmetries in the stages"
            )


class PassedHamiltonian(NetKetModel, SquareTorus):
    """The `hamiltonian=` argument. A stored state can be evaluated and sampled without it."""

    _passed: Any = None

    def model_post_init(self, context: Any) -> None:
        self._passed = (context or {}).get(self.kind)

    def netket_operator(self) -> Any:
        if self._passed is None:
            raise InputError(
                f"model.name: {self.name!r} needs a NetKet operator, passed from Python as "
                "hamiltonian=. For the command line, write a class and name it as module:Class"
            )
        return self._passed

    @cached_property
    def space_group(self) -> SpaceGroup:
        """That of a unit cell of 2×2 sites. `check_run` holds the operator to what is used."""
        by_one_site: tuple[Map, ...] = translations((1, 1))
        return SpaceGroup.of(self.lattice(), lambda g: g not in by_one_site)

    def netket_space(self) -> Any:
        return getattr(self._passed, "hilbert", None)

    def moves(self, sector: Sector) -> "Moves":
        if self._passed is None:
            return Model.moves(self, sector)
        return super().moves(sector)
