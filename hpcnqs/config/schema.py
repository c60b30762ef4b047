"""Every key of a config, with its type and range. Defaults are in `defaults`."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import PydanticCustomError

from hpcnqs import symmetry

MAX_L = 64


def _whole(value: Any) -> Any:
    """TOML reads 1e4 as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def word(value: Any) -> Any:
    return "-".join(value.lower().replace("_", " ").split()) if isinstance(value, str) else value


def _character(value: Any) -> str:
    return str(_whole(value)).lower().replace(" ", "")


def _in_order(names: list[str]) -> list[str]:
    return [name for name in (*symmetry.SYMMETRIES, "winding", "conjugation") if name in names]


def _sign_rule(value: Any) -> Any:
    is_sites = isinstance(value, list) and all(type(site) is int for site in value)
    if not (is_sites or word(value) in ("marshall", "dimer", "none")):
        raise PydanticCustomError("sign_rule", "must be marshall, dimer, none or a list of sites")
    return word(value)


def _off_is_zero(value: Any) -> Any:
    return 0.0 if value is False or value == float("inf") else value


Word = BeforeValidator(word)
Int = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Int, Field(ge=1)]
Bit = Annotated[Int, Field(ge=0, le=1)]
Limit = Annotated[float, Field(ge=0), BeforeValidator(_off_is_zero)]
Symmetry = Annotated[
    Literal["translation", "rotation", "reflection", "spin-flip", "winding", "conjugation"], Word
]
Observable = Annotated[Literal["spin", "plaquette", "total-spin"], Word]
SignRule = Annotated[str | list[int], BeforeValidator(_sign_rule)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


ModelName = Literal["shastry-sutherland", "heisenberg", "j1-j2", "ising", "toric-code", "custom"]
PARITIES = ("all", "even", "odd", "constant-plus-odd")
_VIT_KEYS = ("layers", "dim", "heads", "patch", "window", "momentum_factor")
ANSATZ_KEYS = {
    "vit": _VIT_KEYS,
    "custom": _VIT_KEYS,
    "correlator": ("order", "parity", "dim", "parameters", "patch"),
    "single-layer": ("activation", "bias", "dim"),
    "rbm": ("bias", "dim"),
}
REAL_ANSATZE = ("correlator", "single-layer", "rbm")  # each gives a real amplitude


class Model(Table):
    name: Annotated[ModelName, Word] = "shastry-sutherland"
    L: Annotated[Int, Field(ge=2, le=MAX_L)]
    J: float | None = None
    J2: Annotated[float, Field(ge=0)] | None = None
    h: float | None = None
    basis: Annotated[Literal["z", "x", "mixed"], Word] | None = None
    rotate: Annotated[Literal["none", "x", "z"], Word] | None = None
    boundary: Annotated[Literal["periodic", "open"], Word] | None = None
    fingerprint: str | None = None  # of a Hamiltonian passed from Python

    @property
    def sites(self) -> int:
        """The number of spins, which in the toric code sit on links."""
        return self.L**2 * (2 if self.name == "toric-code" else 1)

    @property
    def cell(self) -> int:
        """The shortest translation that is taken to be a symmetry."""
        return 1 if self.name in ("heisenberg", "j1-j2") else 2

    @property
    def conserves_sz(self) -> bool:
        return self.name not in ("ising", "toric-code")

    @property
    def has_gauss_law(self) -> bool:
        """Only where the stars are diagonal is it a constraint on configurations."""
        return self.name == "toric-code" and self.basis == "x"


class Sector(Table):
    sz: Int = 0
    momentum: Annotated[list[Int], Field(min_length=2, max_length=2)] = [0, 0]
    characters: dict[Annotated[str, Word], Annotated[str, BeforeValidator(_character)]] = {}
    winding: Annotated[list[Bit], Field(min_length=2, max_length=2)] | None = None


class Ansatz(Table):
    """Each network has the keys that `ANSATZ_KEYS` lists, and the others mean nothing to it."""

    name: Annotated[Literal["vit", "correlator", "single-layer", "rbm", "custom"], Word]
    layers: Count = 1
    dim: Count
    heads: Count = 1
    patch: Count = 1
    window: Annotated[Int, Field(ge=0)] = 0  # 0: every patch attends to all
    prior: Annotated[Literal["auto", "marshall", "dimer", "none"], Word]
    momentum_factor: Annotated[Literal["log", "phase"], Word] = "log"
    order: Count = 1
    parity: Annotated[Literal["all", "even", "odd", "constant-plus-odd"], Word] = "all"
    parameters: Count | None = None  # a budget, from which `dim` follows
    activation: Annotated[Literal["cosh", "sinh", "tanh", "sigmoid", "relu"], Word] = "relu"
    bias: bool = True

    @property
    def is_real(self) -> bool:
        """Whether the network's output is a real amplitude, and not a logarithm."""
        return self.name in REAL_ANSATZE

    def own(self) -> dict[str, Any]:
        return self.model_dump(include=set(ANSATZ_KEYS[self.name]), exclude_none=True)


class Start(Table):
    run: str | None = None


class Sampling(Table):
    samples: Annotated[Int, Field(ge=2)]
    power: Annotated[float, Field(gt=0, le=2)]
    sweeps: Count
    thermalise: Annotated[Int, Field(ge=0)]
    chunk: Annotated[Int, Field(ge=0)]  # 0: chosen for the device
    exact: bool


class Schedule(Table):
    schedule: Annotated[Literal["constant", "cosine", "linear", "exponential"], Word]
    start: Annotated[float, Field(gt=0)]
    end: Annotated[float, Field(gt=0)]
    steps: Count
    warmup: Annotated[Int, Field(ge=0)]


class Optimizer(Table):
    rate: Schedule
    shift: Annotated[float, Field(gt=0)]
    momentum: Annotated[float, Field(ge=0, lt=1)]
    clip: Limit
    max_step: Limit


class Stage(Table):
    steps: Annotated[Int, Field(ge=0)]
    symmetry: Annotated[list[Symmetry], AfterValidator(_in_order)] = []
    shift: Annotated[float, Field(gt=0)] | None = None  # λ from this stage on


class Measure(Table):
    samples: Annotated[Int, Field(ge=2)]
    observables: list[Observable]
    hidden: Annotated[Int, Field(ge=0, le=100_000)]
    sign_rule: SignRule | None = None  # of a Hamiltonian passed from Python


class Checkpoint(Table):
    every_seconds: Annotated[float, Field(ge=0)]


class Config(Table):
    """The effective config: nothing is left to a default."""

    seed: Annotated[Int, Field(ge=0, lt=2**63)]
    precision: Annotated[Literal["float32", "float64"], Word]
    model: Model
    sector: Sector
    ansatz: Ansatz
    start: Start
    sampling: Sampling
    optimizer: Optimizer
    stages: Annotated[list[Stage], Field(min_length=1)]
    measure: Measure
    checkpoint: Checkpoint

    def as_dict(self) -> dict[str, Any]:
        """Without the keys that mean nothing to this model and network."""
        unused = Ansatz.model_fields.keys() - {"name", "prior", *ANSATZ_KEYS[self.ansatz.name]}
        sector = set() if self.model.conserves_sz else {"sz", "momentum", "characters"}
        return self.model_dump(exclude={"ansatz": unused, "sector": sector}, exclude_none=True)

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    @property
    def momentum(self) -> symmetry.Momentum:
        n, m = self.sector.momentum
        return n % (self.model.L // 2), m % (self.model.L // 2)

    @property
    def is_ground_state(self) -> bool:
        return self.sector.sz == 0 and self.momentum == (0, 0) and not self.sector.characters

    def bare_group(self) -> symmetry.Group:
        """The symmetry that the network has before any projection."""
        period = self.ansatz.patch if self.ansatz.name == "vit" else self.model.L
        return symmetry.Group(self.model.L, period, self.momentum)

    def generators(self, stage: int | None = None) -> dict[str, symmetry.Map]:
        """The generators switched on up to and including a stage; by default, all."""
        known = symmetry.generators(self.model.L, self.momentum, self.model.cell)
        found: dict[str, symmetry.Map] = {}
        for each in self.stages[: None if stage is None else stage + 1]:
            for name in symmetry.SYMMETRIES:
                found |= known[name] if name in each.symmetry else {}
        return found

    def optimizer_in(self, stage: int) -> Optimizer:
        shifts = [self.optimizer.shift, *(each.shift for each in self.stages[: stage + 1])]
        return self.optimizer.model_copy(update={"shift": [*filter(None, shifts)][-1]})

    def conjugates(self, stage: int | None = None) -> bool:
        """Whether the stages up to this one ask for a real wave function."""
        so_far = self.stages[: None if stage is None else stage + 1]
        return any(symmetry.CONJUGATION in each.symmetry for each in so_far)

    def full_group(self, stage: int | None = None) -> symmetry.Group:
        """The largest group that a stage can reach, on the first characters that fit."""
        group = self.bare_group()
        for generator in self.generators(stage).values():
            if allowed := group.allowed(generator):
                group = group.adding(generator, allowed[0])
        real = self.conjugates(stage) and group.has_real_characters
        return replace(group, conjugation=symmetry.Turn(0)) if real else group
