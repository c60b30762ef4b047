"""What an ansatz must tell. Login nodes import this, so JAX is imported inside methods."""

import abc
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np

from hpcnqs.ansatz import recipe
from hpcnqs.config.component import Component
from hpcnqs.config.table import Word
from hpcnqs.errors import InputError
from hpcnqs.models import Model
from hpcnqs.optimisers.optimiser import AMPLITUDES_A_ROW, Advice
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config
    from hpcnqs.vmc.network import FlaxBackend

Tree = dict[str, Any]
XLA_SLOWER = 5  # than float32 products, on a CPU


class Ansatz(Component):
    kind = "ansatz"
    is_real: ClassVar[bool] = False  # whether its output is a real amplitude, and no logarithm
    has_hidden_vectors: ClassVar[bool] = False  # from its module's method `hidden`
    # Whether Ψ is real, breaks the symmetries on purpose, and is good only once projected. It is
    # then always summed over translations, and takes the character that holds the most of it.
    is_a_projection: ClassVar[bool] = False
    has_heats: ClassVar[bool] = False  # whether its priors are starts, to be tried briefly first
    word_for_a_prior: ClassVar[str] = "sign prior"
    is_general: ClassVar[bool] = (
        False  # held to no kind of state, so a report may pool it with such
    )
    calls_lapack: ClassVar[bool] = False
    key_for_its_size: ClassVar[str] = "dim"  # to name where memory is short
    # The ρ of `energy_limit` below which its error has ever less of slow excitations, if any.
    narrow_spectrum: ClassVar[float | None] = None
    key_to_enrich: ClassVar[str | None] = (
        None  # one that is free in growing, for a target to double
    )
    is_worth_a_table: ClassVar[bool] = True  # of all amplitudes, on a small lattice

    prior: Annotated[Literal["auto", "marshall", "dimer", "none"], Word] = "auto"

    @abc.abstractmethod
    def module(self, config: "Config") -> Any:
        """A Flax module, linen or NNX, from spins ±1 of shape [batch, N] to log Ψ [batch]."""

    @property
    def has_a_total_spin(self) -> bool:
        """Whether S is exactly |Sz|."""
        return False

    @property
    def tries_every_character(self) -> bool:
        """Whether each block of the sector gets a heat."""
        return False

    # Computing

    def backend(self, module: Any, variables: Mapping[str, Any], dtype: Any) -> "FlaxBackend":
        """What evaluates the module and its derivatives."""
        from hpcnqs.vmc.network import FlaxBackend

        return FlaxBackend(module, variables, dtype)

    def period(self, sector: Sector) -> tuple[int, int] | None:
        """The translations under which Ψ has the sector's momentum by construction."""
        return None

    def priors(self, config: "Config") -> list[str]:
        """The sign priors to try, where the user names none."""
        return config.model.priors(config.sector)

    def prior_mask(self, model: Model, prior: str) -> np.ndarray:
        """The sites whose up spins each give Ψ a factor −1."""
        return model.prior_mask(prior)

    def started(self, config: "Config", prior: str, random: Tree) -> Tree:
        """The parameters that training begins with, given those of the module's `init`."""
        return random

    def first_configuration(self, config: "Config") -> np.ndarray | None:
        """Where all chains begin, if random ones would not find the state."""
        return None

    def representations(self, parameters: Tree) -> dict[str, np.ndarray]:
        """What it has learnt, for the result file."""
        return {}

    # Its recipe

    @classmethod
    def is_default(cls, model: Model, sector: Sector, keys: Collection[str]) -> bool:
        """Whether it volunteers where the user gave these keys under [ansatz], and no name."""
        return False

    @classmethod
    def defaults(cls, model: Model, sector: Sector, given: Tree) -> Tree:
        """By table. `given` is the user's config, whose values are not yet checked."""
        return {"precision": "float32", "ansatz": {}, "sampling": recipe.sampling(model, sector)}

    def advice(self, model: Model, sector: Sector) -> Advice:
        return recipe.advice(model, sector)

    def stages(self, model: Model, sector: Sector, exact: bool, has_shift: bool) -> list[Tree]:
        """`has_shift` tells that the user chose one, which then holds in every stage."""
        if not model.conserves_sz:
            return recipe.one_stage(exact)
        has_translations = (
            self.period(sector) or model.lattice().extent
        ) == model.space_group.steps
        return recipe.two_stages(model, sector, has_translations, exact)

    def check(self, config: "Config") -> None:
        """Refuse a run that it cannot serve."""

    def check_at_hand(self) -> None:
        """Refuse to compute without what must be passed from Python."""

    # Its cost

    def parameter_count(self, config: "Config") -> int:
        """Real numbers. This builds the module, so a formula in a subclass spares `plan` JAX."""
        import jax

        from hpcnqs.vmc.flax_module import as_linen
        from hpcnqs.vmc.network import Layout

        spins = np.ones((2, config.model.sites), np.float32)
        variables = jax.eval_shape(as_linen(self.module(config)).init, jax.random.key(0), spins)
        if "params" not in variables:
            raise InputError("ansatz: its module must have parameters")
        return Layout(variables["params"]).size

    def amplitude_flops(self, config: "Config") -> int:
        """By default, as if each parameter were used once."""
        return 2 * config.parameter_count

    def sample_flops(self, config: "Config", terms: int, neighbours: float, rows: int) -> float:
        """For a sample's sweeps, so many of its neighbours a site, and so many rows of O."""
        amplitudes = config.model.sites * (config.sampling.sweeps + neighbours * terms)
        return self.amplitude_flops(config) * (amplitudes + AMPLITUDES_A_ROW * rows * terms)

    def second_order_flops(
        self, config: "Config", terms: int, neighbours: float, paths: float
    ) -> float:
        """For H²ψ of one sample, with the slowdown. `paths` is the cost of listing its targets."""
        return paths + self.slowdown(config) * self.sample_flops(config, terms, neighbours, rows=0)

    def scratch_bytes(self, config: "Config") -> int:
        """What one sample needs while it is worked on, if that can be much."""
        return 0

    def slowdown(self, config: "Config") -> float:
        """How much longer those operations take on a CPU than float32 matrix products."""
        return XLA_SLOWER

    def activations(self, config: "Config") -> tuple[int, int]:
        """Of one configuration in one layer, and the layers. They set the size of a chunk."""
        return 8 * config.model.sites, 2

    @property
    def feature_count(self) -> int:
        """Of a real amplitude's read-out."""
        return 1

    # Growing from a trained state, for `start.run`

    free_in_growing: ClassVar[tuple[str, ...]] = ()  # keys that may then change, beside the prior

    def inherited_keys(self, is_same_lattice: bool) -> Tree:
        return {key: value for key, value in self.as_table().items() if key != "prior"}

    def grows_from(self, old: "Ansatz") -> bool:
        return old.name == self.name

    def retraces_stages(self, config: "Config", old: "Config") -> bool:
        """Whether the grown state should go through the stages of a plainer ansatz again."""
        return False

    def growth_faults(self, config: "Config", old: "Config") -> list[str]:
        """What keeps the state of `old` from growing into this, each with the valid choices."""
        before, now = old.model.lattice(), config.model.lattice()
        if (now.supercell(), now.sites) == (before.supercell(), before.sites):
            return []
        return [f"a lattice of {now.shape()} cells. Valid choice: {before.shape()}"]

    def grown(
        self, config: "Config", old: "Config", trained: Tree, fresh: Tree, spread: float
    ) -> Tree:
        """Its parameters from those that `old` trained, and its own untrained ones.

        `spread` is that of the trained state's local energy, for one site and in units of J.
        """
        return trained

    # Judging and drawing a result

    def floors(self, config: "Config", sector: Sector) -> dict[str, float]:
        """Exact bounds on the energy that it can reach, on a small lattice without fixed Sz."""
        return {}

    def doubts(self, config: "Config", results: Mapping[str, Any]) -> list[str]:
        return []

    line_width: ClassVar[float] = 2.2

    @classmethod
    def legend(cls, table: Mapping[str, Any], support: float | None) -> str:
        """Its label in a figure, from a stored [ansatz] table."""
        return str(table["name"]).rpartition(":")[2]
