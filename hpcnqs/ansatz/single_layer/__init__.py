"""A sum of units f(w·σ + b). One unit is the network of Sec. IX of the correlator paper."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from hpcnqs.ansatz.real_amplitude import RealAmplitude
from hpcnqs.config.table import Count, Word
from hpcnqs.models import Model
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config

# What a unit without bias keeps of the orders; ReLU keeps order 1 and all the even ones.
_UNBIASED = {"cosh": "even", "sinh": "odd", "tanh": "odd", "sigmoid": "constant-plus-odd"}


class SingleLayer(RealAmplitude):
    line_width = 0.9  # it ends on the curve of a polynomial with its parity, which must still show

    dim: Count = 1
    activation: Annotated[Literal["cosh", "sinh", "tanh", "sigmoid", "relu"], Word] = "relu"
    bias: bool = True

    def module(self, config: "Config") -> Any:
        from hpcnqs.ansatz.single_layer.network import Units
        from hpcnqs.correlators.initial_guess import initial_guess

        guess, dtype = initial_guess(config.model, config.sector), np.dtype(config.precision)
        sites = config.model.sites
        units = Units(sites, self.dim, self.activation, self.bias, guess.direction, dtype=dtype)
        return units.clone(start=guess.offset) if self.activation == "relu" else units

    def first_configuration(self, config: "Config") -> np.ndarray | None:
        from hpcnqs.correlators.initial_guess import initial_guess

        is_relu = self.activation == "relu"
        return initial_guess(config.model, config.sector).peak if is_relu else None

    @classmethod
    def is_default(cls, model: Model, sector: Sector, keys: Collection[str]) -> bool:
        return bool({"activation", "bias"} & set(keys))

    def parameter_count(self, config: "Config") -> int:
        return self.dim * (config.model.sites + self.bias + 1)

    def floors(self, config: "Config", sector: Sector) -> dict[str, float]:
        from hpcnqs.correlators.floors import of_pauli

        if self.bias or self.activation not in _UNBIASED:
            return {}
        model = config.model
        return {"floor": of_pauli(model, sector, model.sites, _UNBIASED[self.activation]).energy}

    @classmethod
    def legend(cls, table: Mapping[str, Any], support: float | None) -> str:
        name = table["activation"]
        if name == "relu" and support:
            name = f"ReLU, {support:,.0f} states"
        return name if table["bias"] else f"{name}, no bias"
