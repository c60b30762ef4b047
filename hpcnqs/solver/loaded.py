"""A stored run in Python. JAX and NetKet load only when the state itself is asked for."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hpcnqs.ansatz import Ansatz
from hpcnqs.calculation import checks, compare
from hpcnqs.calculation.assemble import assemble, component
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.parallel.comm import Comm
from hpcnqs.store.records import Bins, Record

if TYPE_CHECKING:
    from hpcnqs.solver.fidelity import State
    from hpcnqs.solver.problem import Problem

FIDELITY_SAMPLES = 4096


class Run:
    """What `hpcnqs.run` and `hpcnqs.load` return. `summary` is what `show --json` prints."""

    def __init__(self, path: Path, summary: dict[str, Any], record: Record, code: UserCode) -> None:
        self.path, self.summary, self._record, self._code = path, summary, record, code
        self.state: str = summary["state"]
        self.step: int = summary["step"]
        self.config: dict[str, Any] = summary["config"]
        self.results: dict[str, Any] = summary["results"]
        self.correlations: dict[str, Any] = summary["correlations"]
        self.warnings: list[str] = summary["warnings"]
        self.characters: dict[str, str] = summary["characters"]
        self.parameters: dict[str, Any] = record.state.parameters
        self.history: dict[str, np.ndarray] = record.state.history
        self.bins: dict[str, Bins] = record.measurement.bins if record.measurement else {}
        self.representations = record.outcome.representations if record.outcome else {}

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {self.state} at step {self.step})"

    @cached_property
    def _problem(self) -> "Problem":
        from hpcnqs.parallel import machine
        from hpcnqs.solver.problem import Problem

        machine.prepare(Comm())
        problem = Problem(assemble(compare.current(self.config, self._code), self._code), Comm())
        problem = problem.in_stage(self._record.state.shape)
        problem.check_network(self._record)
        return problem

    def _spins(self, spins: ArrayLike) -> np.ndarray:
        array, space = np.asarray(spins), self._problem.space
        if array.shape[-1:] != (space.sites,) or not (abs(array) == 1).all():
            raise InputError(f"spins: must be ±1, with {space.sites} along the last axis")
        if not space.contains(array.reshape(-1, space.sites)).all():
            sz = self.config["sector"].get("sz")
            rule = "be in the run's Gauss-law sector" if sz is None else f"have the run's Sz = {sz}"
            raise InputError(f"spins: each configuration must {rule}")
        return array.astype(np.int8)

    def log_psi(self, spins: ArrayLike) -> np.ndarray:
        """log ψ of spins [..., N]: the physical state, with its sign prior and projection."""
        import jax

        wave_function = self._problem.wave_function(self._record.state)
        prepared = self._problem.prepared(self._record.state)
        return np.asarray(jax.jit(wave_function.__call__)(prepared, self._spins(spins)).log_psi)

    def fidelity(self, other: "Run", samples: int = FIDELITY_SAMPLES) -> dict[str, Any]:
        """The `mean` and `error` of |⟨ψ|ψ_other⟩|, from so many samples of each state."""
        from hpcnqs.solver.fidelity import fidelity

        compiled: dict[Any, Any] = {}
        return fidelity(*(run.sampled_state(samples, compiled) for run in (self, other)))

    def sampled_state(self, samples: int, compiled: dict[Any, Any]) -> "State":
        from hpcnqs.solver.fidelity import State

        if samples < 1:
            raise InputError(f"samples: must be at least 1, not {samples}")
        if not (self.results or self.summary.get("measured")):
            raise InputError(f"{self.path} has not finished training")
        return State(self._problem, self._record, samples, compiled)

    def fourier(self, top: int = 10) -> dict[str, Any]:
        """What `hpcnqs fourier --json` prints."""
        checks.enumerable(config := self._problem.config, "fourier")
        from hpcnqs.correlators import bases

        psi = self._problem.amplitudes(self._record.state)
        return {"step": self.step} | bases.analyse(config.model, self._problem.space, psi, top)

    def hidden_vectors(self, spins: ArrayLike, trained: bool = True) -> np.ndarray:
        """z of Eq. 2 for spins [..., N]; untrained means the random weights of the run's seed."""
        from hpcnqs.solver.representations import hidden_vectors

        if not (ansatz := self._problem.config.ansatz).has_hidden_vectors:
            raise InputError(f"the {ansatz.name} ansatz has no hidden vectors")
        array = self._spins(spins)
        parameters = self.parameters if trained else self._problem.initial_parameters()
        z = hidden_vectors(self._problem, parameters, array.reshape(-1, array.shape[-1]))
        return z.reshape(*array.shape[:-1], -1)

    def attention_maps(self) -> np.ndarray:
        """α of Eq. 4 as [layer, head, x, y], with offset 0 at index width // 2."""
        ansatz = component(Ansatz, self.config["ansatz"], self._code)
        if "attention" not in (found := ansatz.representations(self.parameters)):
            raise InputError(f"the {ansatz.name} ansatz has no attention maps")
        return found["attention"]

    def hamiltonian(self) -> Any:
        """The model as a NetKet operator."""
        return self._problem.hamiltonian.to_netket()

    def to_netket(self, **options: Any) -> Any:
        """The physical state as a NetKet `MCState`, which takes the options."""
        from hpcnqs.solver.to_netket import mc_state

        return mc_state(self._problem, self._record.state, options)
