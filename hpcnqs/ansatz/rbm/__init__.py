"""The restricted Boltzmann machine with real weights (Carleo and Troyer, arXiv:1606.02318)."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.ansatz.ansatz import Tree
from hpcnqs.ansatz.real_amplitude import RealAmplitude
from hpcnqs.models import Model
from hpcnqs.optimisers.optimiser import Advice
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config


class RBM(RealAmplitude):
    bias: bool

    def module(self, config: "Config") -> Any:
        from hpcnqs.ansatz.rbm.network import CoshProduct

        model, parity, spin_product = config.model, config.model.ground_parity(), None
        if parity and model.spin_basis.name == "x":  # it is then the product of all spins
            all_up = np.ones((1, model.sites), np.int8)
            operator = model.operator([parity], config.sector)
            spin_product = int(operator.connections(all_up).diagonal[0])  # type: ignore[arg-type]
        dtype = np.dtype(config.precision)
        return CoshProduct(model.sites, self.dim, self.bias, spin_product, dtype)

    @classmethod
    def is_default(cls, model: Model, sector: Sector, keys: Collection[str]) -> bool:
        return model.is_sign_free and set(keys) <= {"prior"}

    @classmethod
    def defaults(cls, model: Model, sector: Sector, given: Tree) -> Tree:
        is_even = model.ground_parity() is not None and model.spin_basis.name == "z"
        keys = {"dim": 2 * model.sites, "bias": not is_even}
        return super().defaults(model, sector, given) | {"ansatz": keys}

    def advice(self, model: Model, sector: Sector) -> Advice:
        return super().advice(model, sector)._replace(shift=1e-3)

    def priors(self, config: "Config") -> list[str]:
        """It is positive, so every sign must come from the prior."""
        return config.model.priors(config.sector)

    def parameter_count(self, config: "Config") -> int:
        return self.dim * (config.model.sites + self.bias) + 1

    @classmethod
    def legend(cls, table: Mapping[str, Any], support: float | None) -> str:
        return "RBM"
