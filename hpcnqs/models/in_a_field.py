"""What the correlator paper's models share: a transverse field, and a choice of basis."""

from typing import TYPE_CHECKING, Annotated, Literal

from hpcnqs.config.table import Word
from hpcnqs.errors import InputError
from hpcnqs.models.model import Model
from hpcnqs.models.square_torus import Side
from hpcnqs.spins.basis import Basis
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config

BasisName = Annotated[Literal["z", "x", "mixed"], Word]


class InAField(Model):
    axis, studies_orders = "h", True

    L: Side
    J: float = 1.0
    h: float = 0.0
    basis: BasisName = "z"
    rotate: Annotated[Literal["none", "x", "z"], Word] = "none"

    @property
    def spin_basis(self) -> Basis:
        return Basis(self.basis, self.rotate)

    def priors(self, sector: Sector) -> list[str]:
        return ["none"]

    def check_run(self, config: "Config") -> None:
        super().check_run(config)
        if config.ansatz.prior not in ("auto", "none"):
            raise InputError(f"ansatz.prior: the {self.name} model takes model.rotate instead")
