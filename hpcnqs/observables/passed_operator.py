"""An entry of the `observables=` argument: a NetKet operator, in the Hamiltonian's basis."""

from typing import TYPE_CHECKING, Any

from hpcnqs.errors import InputError
from hpcnqs.models import Model
from hpcnqs.observables.observable import Observable
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.spins.netket_operator import UserOperator


class PassedOperator(Observable):
    is_in_physical_spins = False

    _operator: Any = None

    @classmethod
    def of(cls, label: str, operator: Any, model: Model, sector: Sector) -> "PassedOperator":
        from hpcnqs.spins.netket_operator import UserOperator

        if not model.conserves_sz:
            raise InputError(
                f"observables: NetKet operators need a fixed Sz, which the {model.name} model "
                "lacks. Write an Observable class, or measure on the run's `to_netket()`"
            )
        read = UserOperator(operator, f"observables.{label}", model.lattice(), sector.sz)
        passed = cls(label=str(label), fingerprint=read.fingerprint())
        passed._operator = read
        return passed

    def operator(self, model: Model, sector: Sector) -> "UserOperator":
        return self._operator
