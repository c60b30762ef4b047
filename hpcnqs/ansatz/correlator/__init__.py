"""The correlator transformer as a config class. `network` defines it."""

import bisect
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from hpcnqs.ansatz import recipe
from hpcnqs.ansatz.ansatz import Tree
from hpcnqs.ansatz.real_amplitude import RealAmplitude
from hpcnqs.config.table import Count, Word
from hpcnqs.errors import InputError
from hpcnqs.lattices import Lattice
from hpcnqs.models import Model
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config

_STUCK = 0.01  # of the floor


def _patches(lattice: Lattice, patch: int) -> int:
    return max(lattice.side // patch, 1) ** 2


def _count(lattice: Lattice, order: int, patch: int, dim: int) -> int:
    """Eq. 53."""
    patches = _patches(lattice, patch)
    return (lattice.sites // patches + patches) * dim + 3 * (order - 1) * dim**2 + order + 1


def _width(lattice: Lattice, order: int, patch: int, budget: int) -> int:
    """That whose count of parameters is nearest to the budget."""

    def count(dim: int) -> int:
        return _count(lattice, order, patch, dim)

    above = max(bisect.bisect_left(range(budget + 1), budget, key=count), 2)
    return min(above - 1, above, key=lambda dim: abs(count(dim) - budget))


class Correlator(RealAmplitude):
    free_in_growing = ("parameters",)

    order: Count
    parity: Annotated[Literal["all", "even", "odd", "constant-plus-odd"], Word] = "all"
    patch: Count
    parameters: Count | None = None  # a budget, from which `dim` follows

    def module(self, config: "Config") -> Any:
        from hpcnqs.ansatz.correlator.network import CorrelatorTransformer
        from hpcnqs.correlators.initial_guess import initial_guess

        lattice = config.model.lattice()
        return CorrelatorTransformer(
            lattice.side,
            len(lattice.basis),
            direction=initial_guess(config.model, config.sector).direction,
            dtype=np.dtype(config.precision),
            **self.model_dump(include={"order", "dim", "patch", "parity"}),
        )

    @classmethod
    def is_default(cls, model: Model, sector: Sector, keys: Collection[str]) -> bool:
        return model.studies_orders or "order" in keys

    @classmethod
    def defaults(cls, model: Model, sector: Sector, given: Tree) -> Tree:
        lattice, chosen = model.lattice(), given.get("ansatz", {})
        # The encoding cannot alternate between patches, so a Néel pattern must fit within one.
        patch = 1 if len(lattice.basis) > 1 else lattice.side if lattice.side % 2 else 2
        order = min(model.sites, 16 if model.has_ordered_phase else 8)
        keys = {"order": order, "patch": patch, "dim": 4}
        if "parameters" in chosen:
            numbers = (
                recipe.size((keys | chosen)[key]) for key in ("order", "patch", "parameters")
            )
            keys["dim"] = _width(lattice, *numbers)
        return super().defaults(model, sector, given) | {"ansatz": keys}

    def stages(self, model: Model, sector: Sector, exact: bool, has_shift: bool) -> list[Tree]:
        (only,) = super().stages(model, sector, exact, has_shift)
        # From this order on every function is a polynomial, so a projected one has no higher order.
        spans = self.parity == "all" and min(self.order, 8) >= 2 * model.lattice().side
        if not (model.has_gauss_law and sector.winding is None and spans):
            return [only]
        first = only["steps"] // 6
        return [only | {"steps": first}, {"steps": only["steps"] - first, "symmetry": ["winding"]}]

    def check(self, config: "Config") -> None:
        lattice = config.model.lattice()
        L = lattice.side
        if lattice.extent != (L, L):
            raise InputError(f"ansatz.name: {self.name} needs L×L cells, not {lattice.shape()}")
        if self.order > lattice.sites:
            raise InputError(
                f"ansatz.order: {self.order} is past the limit, which is the number of spins. "
                f"Valid choices: up to {lattice.sites}"
            )
        if self.patch not in (patches := [b for b in range(1, L + 1) if L % b == 0]):
            raise InputError(
                f"ansatz.patch: {self.patch} does not fit L = {L}. "
                f"Valid choices: {', '.join(map(str, patches))}"
            )
        dim = self.parameters and _width(lattice, self.order, self.patch, self.parameters)
        if dim and dim != self.dim:
            raise InputError(
                f"ansatz.dim: is {self.dim}, and ansatz.parameters = {self.parameters} makes it "
                f"{dim}. Give only one of them"
            )

    def parameter_count(self, config: "Config") -> int:
        return _count(config.model.lattice(), self.order, self.patch, self.dim)

    def amplitude_flops(self, config: "Config") -> int:
        d, patches = self.dim, _patches(config.model.lattice(), self.patch)
        layer = d * d * (patches + 2 * d) if d < patches else patches * d * (d + 2 * patches)
        return super().amplitude_flops(config) + 10 * (self.order - 1) * layer

    def activations(self, config: "Config") -> tuple[int, int]:
        return config.model.sites // self.patch**2 * self.dim, 1

    @property
    def feature_count(self) -> int:
        return self.order + 1

    def floors(self, config: "Config", sector: Sector) -> dict[str, float]:
        from hpcnqs.correlators.floors import of_pauli

        trees: dict[str, str | None] = {"floor": None}
        if config.model.has_gauss_law:
            trees["floor_outside_tree"] = "comb"
        return {
            name: of_pauli(config.model, sector, self.order, self.parity, tree).energy
            for name, tree in trees.items()
        }

    def doubts(self, config: "Config", results: Mapping[str, Any]) -> list[str]:
        model, energy = config.model, results["energy"]
        if "floor" in results:
            floor = results["floor"]["mean"]
            unit = max(abs(floor), model.coupling / 2)
            if energy["mean"] - 3 * energy["error"] - floor > _STUCK * unit:
                cure = "try another basis, seed or width"
                return [f"the energy is well above its floor of {floor:.6f}; {cure}"]
        elif model.has_ordered_phase and self.order < model.sites / 2:
            return [f"order {self.order} cannot hold an ordered state of {model.sites} spins"]
        return []

    @classmethod
    def legend(cls, table: Mapping[str, Any], support: float | None) -> str:
        name = f"$C_{{{table['order']}}}$"
        return name if table["parity"] == "all" else f"{name} {table['parity']}"
