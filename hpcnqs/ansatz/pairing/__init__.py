"""The projected pairing state as a config class (Tahara and Imada, JPSJ 77, 114701).

`network` defines it. `tableau`, `walk`, `terms` and `expansion` make it fast, and on a CPU
`cpu_kernel` makes `terms` faster still.
"""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from hpcnqs.ansatz.ansatz import Ansatz, Tree
from hpcnqs.ansatz.pairing import cell as cells
from hpcnqs.ansatz.pairing import recipe, starts
from hpcnqs.config.table import Count, Word
from hpcnqs.errors import InputError
from hpcnqs.models import Model
from hpcnqs.optimisers.optimiser import Advice
from hpcnqs.spins.sector import Sector, ups

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config
    from hpcnqs.vmc.network import FlaxBackend

Start = Annotated[Literal["neel", "stripes", "bonds"], Word]
# Measured on a CPU, in units of matrix products: a tableau takes 32n³, and this much an entry.
_AN_ENTRY = 600
_A_SWEEP = 20  # tableaus that cost as much as a chain's sweep
_WITH_SWAP_SUMS = 1.3  # times a sample's cost
_A_MINOR = 6000  # the ratio of one determinant for two swaps
_WITHOUT_THE_KERNEL = 12  # times slower, in float64
_TABLEAU_COPIES = 4  # that are alive at once


def _for_both_axes(value: Any) -> Any:
    return value if isinstance(value, list) else [value, value]


class Pairing(Ansatz):
    free_in_growing: ClassVar[tuple[str, ...]] = (
        "determinants",
        "cell",
        "symmetric",
        "starts",
        "scan",
    )
    is_a_projection = is_general = calls_lapack = True
    has_heats, word_for_a_prior = True, "start"
    is_worth_a_table, key_for_its_size = False, "cell"
    key_to_enrich = "determinants"
    narrow_spectrum = 0.25

    prior: Literal["auto"] = "auto"  # it carries its signs itself
    determinants: Count
    cell: Annotated[list[Count], Field(min_length=2, max_length=2), BeforeValidator(_for_both_axes)]
    symmetric: bool  # f = fᵀ, which makes the total spin exactly |Sz|
    starts: Annotated[list[Start], Field(min_length=1)] = ["neel", "neel", "stripes", "bonds"]
    scan: bool = False  # every choice of characters gets a heat

    @property
    def has_a_total_spin(self) -> bool:
        return self.symmetric

    @property
    def tries_every_character(self) -> bool:
        return self.scan

    def module(self, config: "Config") -> Any:
        from hpcnqs.ansatz.pairing.network import Determinants, Pairs

        numbers = cells.index(config.model.lattice(), self._cell, self.symmetric)
        return Determinants(Pairs(numbers, self.determinants, config.sector.sz), config.precision)

    def backend(self, module: Any, variables: Mapping[str, Any], dtype: Any) -> "FlaxBackend":
        from hpcnqs.ansatz.pairing.backend import PairingBackend

        return PairingBackend(module, variables, dtype)

    @property
    def _cell(self) -> cells.Cell:
        return self.cell[0], self.cell[1]

    def period(self, sector: Sector) -> cells.Cell | None:
        """The unpaired orbitals repeat with no cell."""
        return None if sector.sz else self._cell

    # Where it begins

    def priors(self, config: "Config") -> list[str]:
        counts = [self.starts[: n + 1].count(kind) for n, kind in enumerate(self.starts)]
        named = zip(self.starts, counts, strict=True)
        return [kind if count == 1 else f"{kind}-{count}" for kind, count in named]

    def prior_mask(self, model: Model, prior: str) -> np.ndarray:
        return np.zeros(model.sites, bool)

    def started(self, config: "Config", prior: str, random: Tree) -> Tree:
        return random | starts.fresh(config, prior)

    # Its recipe

    @classmethod
    def is_default(cls, model: Model, sector: Sector, keys: Collection[str]) -> bool:
        own_keys = cls.model_fields.keys() - {"prior"}
        is_xxz = model.has_only_exchanges and not model.is_users
        return (model.is_isotropic_antiferromagnet or is_xxz) and own_keys >= set(keys)

    @classmethod
    def defaults(cls, model: Model, sector: Sector, given: Tree) -> Tree:
        return recipe.defaults(model, sector)

    def advice(self, model: Model, sector: Sector) -> Advice:
        return recipe.advice(model)

    def stages(self, model: Model, sector: Sector, exact: bool, has_shift: bool) -> list[Tree]:
        plainest = self._plainest(model, sector)
        return recipe.stages(
            model, sector, plainest, self.symmetric, None if has_shift else self._shift
        )

    @property
    def _shift(self) -> float:
        return recipe.SHIFT

    def _plainest(self, model: Model, sector: Sector) -> Tree:
        """The keys of the cheapest such state."""
        return {"determinants": 1, "cell": list(recipe.least_cell(model, sector))}

    def check(self, config: "Config") -> None:
        model = config.model
        if not model.conserves_sz:
            raise InputError(f"ansatz.name: {self.name} needs a model that conserves Sz")
        least, extent = recipe.least_cell(model, config.sector), model.lattice().extent
        valid = [
            [n for n in range(step, whole + 1, step) if whole % n == 0]
            for step, whole in zip(least, extent, strict=True)
        ]
        if model.lattice().tilt and self._cell not in (least, extent):
            raise InputError(
                f"ansatz.cell: on a tilted cluster it is {list(least)} or all of {list(extent)}"
            )
        if any(n not in each for n, each in zip(self.cell, valid, strict=True)):
            along_x, along_y = (", ".join(map(str, each)) for each in valid)
            raise InputError(
                f"ansatz.cell: {self.cell} does not fit the lattice, the couplings and the "
                f"momentum. Valid choices: {along_x} along x and {along_y} along y"
            )

    # Its cost

    def parameter_count(self, config: "Config") -> int:
        pairs = cells.count(config.model.lattice(), self._cell, self.symmetric)
        unpaired = round(2 * abs(config.sector.sz))
        return 2 * self.determinants * (pairs + unpaired * config.model.sites)

    def amplitude_flops(self, config: "Config") -> int:
        """Those of the tableaus, which give an amplitude and all its neighbours."""
        n = ups(config.model.sites, abs(config.sector.sz))
        return self.determinants * (32 * n**3 + _AN_ENTRY * n**2)

    def sample_flops(self, config: "Config", terms: int, neighbours: float, rows: int) -> float:
        a_sweep = _A_SWEEP * config.sampling.sweeps
        return self.amplitude_flops(config) * (terms + a_sweep)

    def second_order_flops(
        self, config: "Config", terms: int, neighbours: float, paths: float
    ) -> float:
        if self._sums_swaps(config):
            return _WITH_SWAP_SUMS * super().second_order_flops(config, terms, neighbours, 0)
        minors = _A_MINOR * terms * self.determinants * neighbours * config.model.sites
        return minors + super().second_order_flops(config, terms, neighbours, paths)

    def _sums_swaps(self, config: "Config") -> bool:
        return config.model.has_only_exchanges

    def slowdown(self, config: "Config") -> float:
        return 1 if config.precision == "float32" else _WITHOUT_THE_KERNEL

    def activations(self, config: "Config") -> tuple[int, int]:
        return self.determinants * config.model.sites**2 // 4, 1

    def scratch_bytes(self, config: "Config") -> int:
        tableaus = len(config.full_group().terms) * self.determinants
        return _TABLEAU_COPIES * tableaus * config.model.sites**2 * 2 * config.float_bytes

    # Growing

    def inherited_keys(self, is_same_lattice: bool) -> Tree:
        own = {"scan"} if is_same_lattice else {"scan", "cell", "determinants"}
        if self.symmetric:  # the new sector may not allow it
            own.add("symmetric")
        keys = super().inherited_keys(is_same_lattice)
        return {key: value for key, value in keys.items() if key not in own}

    def growth_faults(self, config: "Config", old: "Config") -> list[str]:
        assert isinstance(old.ansatz, Pairing)
        before, now = old.model.lattice(), config.model.lattice()
        is_alike = (now.vectors, now.basis, now.boundary) == (
            before.vectors,
            before.basis,
            before.boundary,
        )
        axes = zip(now.extent, before.extent, now.boundary, strict=True)
        is_alike &= now.supercell() == before.supercell() or not (now.tilt or before.tilt)
        if not (is_alike and all(n == m or (n > m and end == "periodic") for n, m, end in axes)):
            return [
                f"a lattice of {now.shape()} cells. Valid choices: {before.shape()}, or more "
                "along a periodic axis"
            ]
        if (now, config.sector) != (before, old.sector):
            return []
        faults = []
        if self.symmetric and not old.ansatz.symmetric:
            faults.append("ansatz.symmetric = true. Valid choice: false")
        if self.determinants < (count := old.ansatz.determinants):
            faults.append(
                f"ansatz.determinants = {self.determinants}. Valid choices: {count} or more"
            )
        if any(n % m for n, m in zip(self.cell, old.ansatz.cell, strict=True)):
            faults.append(
                f"ansatz.cell = {self.cell}. Valid choices: multiples of {old.ansatz.cell}"
            )
        return faults

    def retraces_stages(self, config: "Config", old: "Config") -> bool:
        return (config.model.lattice(), config.sector) != (old.model.lattice(), old.sector)

    def grown(
        self, config: "Config", old: "Config", trained: Tree, fresh: Tree, spread: float
    ) -> Tree:
        return fresh | starts.grown(config, old, trained, spread)

    @classmethod
    def legend(cls, table: Mapping[str, Any], support: float | None) -> str:
        return "Pairing"
