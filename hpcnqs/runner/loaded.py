"""A stored run in Python. JAX and NetKet load only when the state itself is asked for."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hpcnqs import links
from hpcnqs.comm import Comm
from hpcnqs.config import Config, checks
from hpcnqs.errors import InputError
from hpcnqs.runner.own import Own
from hpcnqs.store.records import Bins, Record

if TYPE_CHECKING:
    from hpcnqs.runner.problem import Problem


class Run:
    """What `hpcnqs.run` and `hpcnqs.load` return. `summary` is what `show --json` prints."""

    def __init__(self, path: Path, summary: dict[str, Any], record: Record, own: Own) -> None:
        self.path, self.summary, self._record, self._own = path, summary, record, own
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
        from hpcnqs.runner import machine
        from hpcnqs.runner.problem import Problem

        machine.prepare(Comm())
        problem = Problem(Config.model_validate(self.config), Comm(), self._own)
        problem.check_network(self._record)
        return problem

    def _spins(self, spins: ArrayLike) -> np.ndarray:
        array, sector = np.asarray(spins), self._problem.sector
        if array.shape[-1:] != (sector.sites,) or not (abs(array) == 1).all():
            raise InputError(f"spins: must be ±1, with {sector.sites} along the last axis")
        if not sector.contains(array.reshape(-1, sector.sites)).all():
            sz = self.config["sector"].get("sz")
            rule = "be in the run's Gauss-law sector" if sz is None else f"have the run's Sz = {sz}"
            raise InputError(f"spins: each configuration must {rule}")
        return array.astype(np.int8)

    def log_psi(self, spins: ArrayLike) -> np.ndarray:
        """log ψ of spins [..., N]: the physical state, with its sign prior and projection."""
        import jax

        wave = self._problem.wave(self._record.state)
        bound = self._problem.bound(self._record.state)
        return np.asarray(jax.jit(wave.__call__)(bound, self._spins(spins)).log_psi)

    def fourier(self, top: int = 10) -> dict[str, Any]:
        """What `hpcnqs fourier --json` prints."""
        checks.enumerable(config := Config.model_validate(self.config), "fourier")
        from hpcnqs.physics import bases

        psi = self._problem.amplitudes(self._record.state)
        return {"step": self.step} | bases.analyse(config, psi, top)

    def hidden_vectors(self, spins: ArrayLike, trained: bool = True) -> np.ndarray:
        """z of Eq. 2 for spins [..., N]; untrained means the random weights of the run's seed."""
        from hpcnqs.runner.representations import hidden_vectors

        self._need_vit("hidden vectors")
        array = self._spins(spins)
        parameters = self.parameters if trained else self._problem.initial_parameters()
        z = hidden_vectors(self._problem, parameters, array.reshape(-1, array.shape[-1]))
        return z.reshape(*array.shape[:-1], -1)

    def attention_maps(self) -> np.ndarray:
        """α of Eq. 4 as [layer, head, x, y], with offset 0 at index width // 2."""
        from hpcnqs.ansatz.grow import attention_maps

        self._need_vit("attention maps")
        return attention_maps(self.parameters, self.config["ansatz"]["window"] > 0)

    def _need_vit(self, what: str) -> None:
        if self.config["ansatz"]["name"] != "vit":
            raise InputError(f"only the ViT has {what}")

    def hamiltonian(self) -> Any:
        """The model as a NetKet operator."""
        return self._problem.hamiltonian.to_netket()

    def to_netket(self, **options: Any) -> Any:
        """The physical state as a NetKet `MCState`, which takes the options."""
        from hpcnqs.ansatz.labels import as_labels
        from hpcnqs.ansatz.projection import PhysicalState
        from hpcnqs.physics.operators import netket

        nk, problem = netket(), self._problem
        wave = problem.wave(self._record.state)
        network, sz = wave.network, self.config["sector"].get("sz")
        if "sampler" not in options:
            options["sampler"] = self._netket_sampler(nk, sz)
        prior = tuple(network.prior_sites.tolist())
        products = wave.products
        if problem.config.model.has_gauss_law:  # NetKet's space has no such constraint
            products += tuple(
                (tuple(star), 1) for star in links.stars(problem.config.model.L).tolist()
            )
        hilbert = options["sampler"].hilbert
        model = PhysicalState(
            network.module, prior, wave.group, network.dtype, sz, products, hilbert
        )
        variables = network.constants | {"params": self.parameters}
        nested = {collection: {"network": tree} for collection, tree in variables.items()}
        state = nk.vqs.MCState(model=model, variables=nested, **options)
        if (drawn := getattr(state.sampler_state, "σ", None)) is not None:
            # NetKet would start the chains of an unconstrained space in any Sz.
            chains = as_labels(hilbert, np.resize(self._record.state.chains, drawn.shape))
            state.sampler_state = state.sampler_state.replace(σ=0 * drawn + chains)
        return state

    def _netket_sampler(self, nk: Any, sz: int | None) -> Any:
        from hpcnqs.physics import moves, pauli

        mine = self._problem.moves()
        if isinstance(mine, moves.Flips):
            flips = pauli.Pauli(np.ones(len(mine.sets)), mine.sets & False, mine.sets).to_netket()
            return nk.sampler.MetropolisHamiltonian(flips.hilbert, flips)
        hilbert = nk.hilbert.Spin(0.5, self._problem.sector.sites, total_sz=sz)
        hilbert = getattr(self._own.hamiltonian, "hilbert", hilbert)
        pairs = mine.sets[(mine.sets < hilbert.size).sum(axis=1) == 2, :2]
        return nk.sampler.MetropolisExchange(hilbert, graph=nk.graph.Graph(pairs.tolist()))
