"""What a checkpoint or a result holds. The field names are the file format (docs/files.md)."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

HISTORY = (
    *("stage", "terms", "energy", "energy_error", "variance", "acceptance"),
    *("effective_fraction", "rate", "shift", "step_length", "skipped", "abandoned", "samples"),
)


@dataclass
class Level:
    """How good a state is."""

    energy: float
    error: float
    variance: float


@dataclass
class Fallback:
    """A recent good state, to go back to if the optimisation runs away."""

    parameters: dict[str, Any]
    chains: np.ndarray
    characters: dict[str, str]
    step: int
    since: int  # the first step that is judged against it
    level: Level


@dataclass
class TrainingState:
    """An optimisation between two steps."""

    prior: str
    parameters: dict[str, Any]
    chains: np.ndarray
    optimiser: Any = None  # what it remembers, as tables of arrays; None before its first step
    grown: bool = False
    step: int = 0
    spared: int = 0  # steps that stages did not need
    shape: int = 0  # the stage whose ansatz the parameters are of
    stage: int = -1  # the last one whose symmetries have been looked at
    draws: int = 0  # random keys used so far
    characters: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # generator: why
    contested: list[str] = field(default_factory=list)  # generators with a strong second character
    second_weights: dict[str, float] = field(default_factory=dict)  # of those that were not tried
    history: dict[str, np.ndarray] = field(
        default_factory=lambda: {k: np.zeros(0) for k in HISTORY}
    )
    fallback: Fallback | None = None
    lowest: Fallback | None = None  # of this projection, judged over many more steps
    caution: float = 1.0  # the factor on the rate, which going back lowers for a while
    is_resting: bool = False  # before the end of its stages, since it may have met its target
    aim: float | None = None  # the variance to rest at, once a Lanczos step has found it short
    changed_at: int = 0  # the step at which the user last changed how it is trained

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "TrainingState":
        for name in filter(tree.get, ("fallback", "lowest")):
            tree[name] = Fallback(**tree[name] | {"level": Level(**tree[name]["level"])})
        return cls(**tree)

    @property
    def sites(self) -> int:
        return self.chains.shape[1]

    @property
    def position(self) -> int:
        """Along the stages' steps."""
        return self.step + self.spared

    @property
    def steps_by_stage(self) -> list[int]:
        """Those that it has taken."""
        return np.bincount(self.history["stage"].astype(int)).tolist()

    def lineage(self, name: str) -> np.ndarray:
        """A column of the history, without the steps that the run went back on."""
        return self.history[name][self.history["abandoned"] == 0]


@dataclass
class Bins:
    weights: np.ndarray  # [bin]: Σ w
    sums: np.ndarray  # [bin, quantity]: Σ w × value
    samples: int


@dataclass
class Moments:
    """For the Lanczos step: the products of ψ, (H − centre)ψ and (H − centre)²ψ, as a flat 3×3."""

    bins: Bins
    centre: float
    log_scale: float = 0.0


@dataclass
class Measurement:
    """Sampling of the final state, between two rounds. A round takes one sample from each chain."""

    chains: np.ndarray
    accepted: np.ndarray  # [chain]: acceptance, summed over rounds
    series: np.ndarray  # [round, bin, 2]: Σ w and Σ w Re E_L
    squares: np.ndarray  # Σ w² (Re E_L)^k for k = 0, 1, 2
    draws: int = 0
    sweeps: int = 0  # between rounds; 0 until the acceptance is known
    settling: int = 0  # rounds still to be discarded
    restarts: int = 0
    log_scale: float = 0.0  # taken off every log w, since ψ has no norm
    bins: dict[str, Bins] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)  # of the user's own observables
    results: dict[str, Any] = field(default_factory=dict)  # of the user's classes, by their keys
    sign_rule: list[int] = field(default_factory=list)  # the sites turned back in the built-in ones
    moments: Moments | None = None
    moments_wanted: int = 0  # samples, where a target needs more than the config gives
    is_final: bool = False  # whether the target has accepted this state, so that it trains no more
    # For an observable's limit: Re E_L, then its own quantities O, then Re E_L* O.
    mixed: dict[str, Bins] = field(default_factory=dict)
    # In their place under a full summation: O halfway through many Lanczos steps, and after them.
    improved: dict[str, Bins] = field(default_factory=dict)

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Measurement":
        for kind in filter(tree.get, ("bins", "mixed", "improved")):
            tree[kind] = {name: Bins(**bins) for name, bins in tree[kind].items()}
        if moments := tree.get("moments"):
            tree["moments"] = Moments(**moments | {"bins": Bins(**moments["bins"])})
        return cls(**tree)

    @property
    def effective_fraction(self) -> float:
        energy = self.bins["energy"]
        return float(energy.weights.sum() ** 2 / max(self.squares[0], 1e-300) / energy.samples)

    @property
    def moments_taken(self) -> int:
        return self.moments.bins.samples if self.moments else 0


@dataclass
class Outcome:
    results: dict[str, Any]
    correlations: dict[str, Any]
    diagnostics: dict[str, Any]
    warnings: list[str]
    representations: dict[str, np.ndarray]


@dataclass
class Record:
    config: dict[str, Any]  # effective
    given: list[str]  # the keys that the user set
    versions: dict[str, Any]
    parameter_count: int
    state: TrainingState
    probe: dict[str, np.ndarray] = field(default_factory=dict)  # spins, and the network's log Ψ
    sources: dict[str, str] = field(default_factory=dict)  # a digest for each of the user's classes
    serial: int = 0
    seconds: float = 0.0
    devices: dict[str, float] = field(default_factory=dict)  # gpus and cores, as means over those
    # Of all ranks, as `plan` counts them, without the present measurement. None: not known.
    flops: float | None = 0.0
    changes: list[dict[str, Any]] = field(default_factory=list)  # step, and keys: [before, after]
    notes: list[str] = field(default_factory=list)
    origin: dict[str, Any] | None = None
    untried: list[str] = field(default_factory=list)  # priors still to be run
    is_heat: bool = False  # whether `state` is only a start's short trial
    trials: list[dict[str, Any]] = field(default_factory=list)
    best: TrainingState | None = None  # of the finished trials, while another runs
    leader: TrainingState | None = None  # of the finished heats
    measurement: Measurement | None = None
    outcome: Outcome | None = None
    further: dict[str, "Record"] = field(default_factory=dict)  # the levels "1", "2" and so on
    # The characters of each level that such a one lies above.
    above: list[dict[str, str]] = field(default_factory=list)

    @property
    def position(self) -> int:
        """Along the stages' steps, of the trial that has come furthest."""
        return max(state.position for state in (self.state, self.best) if state)

    @property
    def levels(self) -> list["Record"]:
        return [self, *self.further.values()]

    @property
    def last_stage(self) -> int:
        """The furthest that any trial of any level has come to."""
        states = (state for level in self.levels for state in (level.state, level.best) if state)
        return max(max(state.shape, state.stage) for state in states)

    def count(self, flops: float) -> None:
        if self.flops is not None:
            self.flops += flops

    def to_tree(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Record":
        if tree["measurement"]:
            tree["measurement"] = Measurement.from_tree(tree["measurement"])
        if tree["outcome"]:
            tree["outcome"] = Outcome(**tree["outcome"])
        for name in filter(tree.get, ("state", "best", "leader")):
            tree[name] = TrainingState.from_tree(tree[name])
        tree["further"] = {n: cls.from_tree(each) for n, each in tree.get("further", {}).items()}
        return cls(**tree)
