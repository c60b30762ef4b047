"""The pairing state times the ViT (after Nomura and Imada, arXiv:2005.14142).

The determinants carry the signs. The network adds correlations whose gain does not fade with size.
"""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from hpcnqs.ansatz.ansatz import Ansatz, Tree
from hpcnqs.ansatz.pairing import Pairing, recipe
from hpcnqs.ansatz.vit import ViT, grow, heads_and_window
from hpcnqs.config.table import Count, Int
from hpcnqs.errors import InputError
from hpcnqs.models import Model
from hpcnqs.optimisers.optimiser import Advice
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config
    from hpcnqs.vmc.network import FlaxBackend

_VIT_KEYS = {"layers", "dim", "heads", "patch", "window"}
# The network fits noise unless its shift is far larger than that of f. The scale of f is free, and
# a smaller f has larger derivatives, so it feels that shift as it would its own.
_SHIFT = 1e-2
_SCALE_OF_F = (recipe.SHIFT / _SHIFT) ** 0.5


def _with_smaller_f(parameters: Tree) -> Tree:
    return {name: x if name == "factor" else _SCALE_OF_F * x for name, x in parameters.items()}


class PairingViT(Pairing):
    free_in_growing = (*Pairing.free_in_growing, "layers", "window")

    layers: Annotated[Int, Field(ge=0)]  # 0: no network yet
    dim: Count
    heads: Count
    patch: Count = 2
    window: Annotated[Int, Field(ge=0)]

    @property
    def has_a_total_spin(self) -> bool:
        return self.symmetric and not self.layers

    @property
    def _vit(self) -> ViT:
        return ViT.model_construct(**self.model_dump(include=_VIT_KEYS))

    def module(self, config: "Config") -> Any:
        determinants = super().module(config)
        if not self.layers:
            return determinants
        return determinants.clone(factor=self._vit.module(config).clone(momentum=(0, 0)))

    def backend(self, module: Any, variables: Mapping[str, Any], dtype: Any) -> "FlaxBackend":
        from hpcnqs.ansatz.pairing.backend import PairingBackend

        if not self.layers:
            return super().backend(module, variables, dtype)
        factor = self._vit.backend(module.factor, {"params": variables["params"]["factor"]}, dtype)
        return PairingBackend(module, variables, dtype, factor, (self.patch, self.patch))

    def started(self, config: "Config", prior: str, random: Tree) -> Tree:
        """The factor begins as a constant, so that joining it loses nothing."""
        parameters = super().started(config, prior, random)
        if not self.layers:
            return parameters
        head = parameters["factor"]["head"]
        kernel = head["real"]["kernel"]
        head = head | {
            "real": {"kernel": 0 * kernel, "bias": np.sqrt(self.dim) * kernel[:, 0]},
            "imag_norm": head["imag_norm"] | {"scale": np.zeros(self.dim)},
        }
        return _with_smaller_f(parameters | {"factor": parameters["factor"] | {"head": head}})

    def representations(self, parameters: Tree) -> dict[str, np.ndarray]:
        return self._vit.representations(parameters["factor"]) if "factor" in parameters else {}

    @classmethod
    def is_default(cls, model: Model, sector: Sector, keys: Collection[str]) -> bool:
        return False

    @classmethod
    def defaults(cls, model: Model, sector: Sector, given: Tree) -> Tree:
        found = super().defaults(model, sector, given)
        network = {"layers": 2, "dim": 24} | heads_and_window(model, 24, given)
        return found | {"ansatz": found["ansatz"] | network}

    def advice(self, model: Model, sector: Sector) -> Advice:
        advice = super().advice(model, sector)
        return advice._replace(shift=_SHIFT) if self.layers else advice

    @property
    def _shift(self) -> float:
        return _SHIFT if self.layers else super()._shift

    def _plainest(self, model: Model, sector: Sector) -> Tree:
        return super()._plainest(model, sector) | {"layers": 0}

    def check(self, config: "Config") -> None:
        super().check(config)
        self._vit.check(config)
        if self.layers and any(cells % self.patch for cells in self.cell):
            raise InputError(
                f"ansatz.cell: {self.cell} must hold whole patches of ansatz.patch = {self.patch}"
            )

    def parameter_count(self, config: "Config") -> int:
        network = self._vit.parameter_count(config) if self.layers else 0
        return super().parameter_count(config) + network

    def sample_flops(self, config: "Config", terms: int, neighbours: float, rows: int) -> float:
        flops = super().sample_flops(config, terms, neighbours, rows)
        if not self.layers:
            return flops
        extent = config.model.lattice().extent
        translations = np.prod(self.period(config.sector) or extent) // self.patch**2
        images = max(1, terms // int(translations))
        return flops + self._vit.sample_flops(config, images, neighbours, rows)

    def _sums_swaps(self, config: "Config") -> bool:
        return not self.layers and super()._sums_swaps(config)

    def inherited_keys(self, is_same_lattice: bool) -> Tree:
        keys = super().inherited_keys(is_same_lattice)
        return {key: value for key, value in keys.items() if is_same_lattice or key != "window"}

    def grows_from(self, old: Ansatz) -> bool:
        return type(old) in (Pairing, PairingViT)

    def growth_faults(self, config: "Config", old: "Config") -> list[str]:
        faults = super().growth_faults(config, old)
        if self.layers < (before := _layers(old)):
            faults.append(f"ansatz.layers = {self.layers}. Valid choices: {before} or more")
        return faults

    def retraces_stages(self, config: "Config", old: "Config") -> bool:
        """The first stages have no network, and would lose a trained one."""
        return not _layers(old) and super().retraces_stages(config, old)

    def grown(
        self, config: "Config", old: "Config", trained: Tree, fresh: Tree, spread: float
    ) -> Tree:
        parameters = super().grown(config, old, trained, fresh, spread)
        if _layers(old):
            assert isinstance(old.ansatz, PairingViT)
            windows = old.ansatz.window > 0, self.window > 0
            parameters["factor"] = grow.grow(
                trained["factor"], windows[0], fresh["factor"], windows[1]
            )
        elif self.layers:
            parameters = _with_smaller_f(parameters)
        return parameters

    @classmethod
    def legend(cls, table: Mapping[str, Any], support: float | None) -> str:
        return "Pairing × ViT"


def _layers(config: "Config") -> int:
    return config.ansatz.layers if isinstance(config.ansatz, PairingViT) else 0
