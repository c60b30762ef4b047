"""The effective config: every table, with nothing left to a default."""

import itertools
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from hpcnqs.ansatz import Ansatz
from hpcnqs.config.table import Count, Int, Positive, Table, Word, validate, word
from hpcnqs.lattices import symmetry
from hpcnqs.lattices.maps import Map
from hpcnqs.lattices.space_group import SpaceGroup
from hpcnqs.models import Model
from hpcnqs.observables import Observable
from hpcnqs.optimisers import Optimiser
from hpcnqs.spins.blocks import Block, blocks
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.sector_group import named_group

TABLE_SITES = 16  # up to here a step asks for more amplitudes than the sector has states
_HEAT_STEPS = 150  # where no stage has a plainer state


def _in_order(names: list[str]) -> list[str]:
    return [name for name in (*symmetry.SYMMETRIES, "winding", "conjugation") if name in names]


def _sign_rule(value: Any) -> Any:
    is_sites = isinstance(value, list) and all(type(site) is int for site in value)
    if not (is_sites or word(value) in ("marshall", "dimer", "none")):
        raise PydanticCustomError("sign_rule", "must be marshall, dimer, none or a list of sites")
    return word(value)


Symmetry = Annotated[
    Literal["translation", "rotation", "reflection", "spin-flip", "winding", "conjugation"], Word
]


class Start(Table):
    run: str | None = None


class Sampling(Table):
    samples: Annotated[Int, Field(ge=2)]
    power: Annotated[float, Field(gt=0, le=2)]
    sweeps: Count
    thermalise: Annotated[Int, Field(ge=0)]
    chunk: Annotated[Int, Field(ge=0)]  # 0: chosen for the device
    exact: bool


class Stage(Table):
    steps: Annotated[Int, Field(ge=0)]
    symmetry: Annotated[list[Symmetry], AfterValidator(_in_order)] = []
    shift: Positive | None = None  # λ from this stage on
    # With this, `steps` is the most: it ends once its variance falls by less than this share.
    least_gain: Annotated[float, Field(ge=0, lt=1)] | None = None
    enough: Positive | None = None  # and at once, if the variance a site falls below this many J²
    ansatz: dict[str, Any] | None = None  # the keys of a plainer state, for this stage alone


class FurtherStage(Stage):
    """One that is run only while the target is missed. Its `ansatz` is a richer one."""

    samples: Annotated[Int, Field(ge=2)]
    rate_from: Annotated[Int, Field(ge=0)]  # the step of the rate's schedule that it begins at


class Target(Table):
    error: Annotated[float, Field(gt=0, lt=1)]  # of the energy's limit, and relative
    max_steps: Count | None = None
    stages: list[FurtherStage]


class Measure(Table):
    samples: Annotated[Int, Field(ge=2)]
    observables: list[Observable]
    hidden: Annotated[Int, Field(ge=0, le=100_000)]
    lanczos: bool = False  # as in a stored run that lacks the key. A new run has it on
    lanczos_samples: Count | None = None  # the least; by default a share of the run's cost
    sign_rule: Annotated[str | list[int], BeforeValidator(_sign_rule)] | None = None


class Checkpoint(Table):
    every_seconds: Annotated[float, Field(ge=0)]


class Config(Table):
    seed: Annotated[Int, Field(ge=0, lt=2**63)]
    precision: Annotated[Literal["float32", "float64"], Word]
    model: Model
    sector: Sector
    ansatz: Ansatz
    start: Start
    sampling: Sampling
    optimizer: Optimiser
    stages: Annotated[list[Stage], Field(min_length=1)]
    target: Target | None = None
    measure: Measure
    checkpoint: Checkpoint

    def as_dict(self) -> dict[str, Any]:
        """As it is stored. `assemble` is the inverse."""
        not_fixed = set() if self.model.conserves_sz else {"sz", "momentum", "characters", "levels"}
        tree = self.model_dump(exclude={"sector": not_fixed}, exclude_none=True)
        for component in (self.model, self.ansatz, self.optimizer):
            tree[component.kind] = component.as_table()
        tree["measure"]["observables"] = [each.as_entry() for each in self.measure.observables]
        return tree

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    @cached_property
    def every_stage(self) -> list[Stage]:
        """With the target's. Given `max_steps`, the very last one lasts until they are used up."""
        if self.target is None:
            return self.stages
        *earlier, last = self.stages + list[Stage](self.target.stages)
        if self.target.stages and self.target.max_steps:
            last = last.model_copy(update={"steps": last.steps + self.target.max_steps})
        return [*earlier, last]

    def schedule_step(self, stage: int, position: int) -> int:
        """Where the rate's schedule stands."""
        if not isinstance(current := self.every_stage[stage], FurtherStage):
            return position
        return current.rate_from + position - sum(s.steps for s in self.every_stage[:stage])

    def priors(self) -> list[str]:
        """The sign priors, or the starts, to try."""
        return self.ansatz.priors(self) if self.ansatz.prior == "auto" else [self.ansatz.prior]

    @property
    def has_heats(self) -> bool:
        has_rivals = len(self.priors()) > 1 or self.start.run is not None
        return self.ansatz.has_heats and (has_rivals or self.ansatz.tries_every_character)

    @property
    def first_whole_stage(self) -> int:
        """The first that trains the ansatz itself, and no plainer state."""
        return next(n for n, stage in enumerate(self.stages) if not stage.ansatz)

    @property
    def heat_steps(self) -> int:
        """What each start is given to show itself."""
        plain = sum(stage.steps for stage in self.stages[: self.first_whole_stage])
        return plain or min(self.steps, _HEAT_STEPS)

    @property
    def heats_are_projected(self) -> bool:
        """Whether a heat gets far enough to choose all characters."""
        starts = itertools.accumulate((stage.steps for stage in self.stages[:-1]), initial=0)
        last = sum(first < self.heat_steps for first in starts) - 1
        return self.generators(max(last, 0)) == self.generators()

    def in_stage(self, stage: int | None) -> "Config":
        """With that stage's ansatz and samples."""
        if stage is None:
            return self
        current, changed = self.every_stage[stage], dict[str, Any]()
        if current.ansatz:
            table = self.ansatz.as_table() | current.ansatz
            changed["ansatz"] = validate(type(self.ansatz), table, *self.key_of(stage), "ansatz")
        if isinstance(current, FurtherStage):
            changed["sampling"] = self.sampling.model_copy(update={"samples": current.samples})
        fields = {name: getattr(self, name) for name in Config.model_fields}
        return Config.model_construct(None, **fields | changed) if changed else self

    def key_of(self, stage: int) -> tuple[str, int]:
        further = stage - len(self.stages)
        return ("stages", stage) if further < 0 else ("target.stages", further)

    def optimizer_in(self, stage: int) -> Optimiser:
        return self.optimizer.in_stage(self.every_stage[: stage + 1])

    # Symmetry

    @property
    def space_group(self) -> SpaceGroup:
        return self.model.symmetries(self.sector)

    @property
    def momentum(self) -> symmetry.Momentum:
        return self.space_group.reduced(self.sector.wave_numbers)

    def bare_group(self) -> symmetry.Group:
        """The symmetry that the network has before any projection."""
        return self.space_group.group(self.momentum, self.ansatz.period(self.sector))

    def _listed(self, stage: int | None) -> tuple[str, ...]:
        so_far = self.stages[: None if stage is None else stage + 1]
        return tuple(name for each in so_far for name in each.symmetry)

    def generators(self, stage: int | None = None) -> dict[str, Map]:
        """The generators switched on up to and including a stage; by default, all."""
        known = self.space_group.generators(self.momentum)
        listed = (known.get(name, {}) for name in self._listed(stage))
        always = self.space_group.translations if self.ansatz.is_a_projection else {}
        return always | {label: g for labelled in listed for label, g in labelled.items()}

    def has_every_symmetry(self, stage: int) -> bool:
        return set(self._listed(stage)) == set(self._listed(None))

    def conjugates(self, stage: int | None = None) -> bool:
        """Whether the stages up to this one ask for a real wave function."""
        return symmetry.CONJUGATION in self._listed(stage)

    def full_group(self, stage: int | None = None) -> symmetry.Group:
        """The largest group that a stage can reach, on the first characters that fit."""
        group = self.bare_group().with_all(tuple(self.generators(stage).values()))
        is_real = self.conjugates(stage) and group.has_real_characters
        return replace(group, conjugation=symmetry.Turn(0)) if is_real else group

    @cached_property
    def blocks(self) -> list[Block]:
        """Those of the sector, under the symmetries that the stages list."""
        named = named_group(self.space_group, self.sector)
        return blocks(named, self.generators(), self.sector, self.ansatz.has_a_total_spin)

    # Sizes

    @cached_property
    def parameter_count(self) -> int:
        return self.ansatz.parameter_count(self)

    @property
    def state_count(self) -> int:
        return self.model.state_count(self.sector)

    @property
    def float_bytes(self) -> int:
        return 4 if self.precision == "float32" else 8

    @property
    def has_table(self) -> bool:
        """Whether a step evaluates the whole sector once, and then looks amplitudes up."""
        is_small = self.model.conserves_sz and self.model.sites <= TABLE_SITES
        return is_small and (self.ansatz.is_worth_a_table or self.sampling.exact)

    @property
    def sums_a_real_amplitude(self) -> bool:
        return self.sampling.exact and self.ansatz.is_real

    def batch_size(self) -> int:
        """M: the samples, or roughly the orbits that the first stage of a full summation visits."""
        if not self.sampling.exact:
            return self.sampling.samples
        first = next((n for n, stage in enumerate(self.stages) if stage.steps), None)
        return -(-self.state_count // len(self.full_group(first).with_translations().terms))
