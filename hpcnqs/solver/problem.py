"""A config turned into the objects that compute: network, Hamiltonian, sampler."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from hpcnqs.calculation.config import Config
from hpcnqs.config import registry
from hpcnqs.errors import InputError, RunError
from hpcnqs.lattices import symmetry
from hpcnqs.observables import Observable
from hpcnqs.observables.passed_operator import PassedOperator
from hpcnqs.observables.results import check_keys
from hpcnqs.parallel import machine
from hpcnqs.parallel.comm import Comm, shared
from hpcnqs.parallel.shard import Shard
from hpcnqs.solver.plateau import spread
from hpcnqs.spins.operators import Operator
from hpcnqs.spins.sector import Sector
from hpcnqs.store.records import Record, TrainingState
from hpcnqs.vmc.flax_module import as_linen
from hpcnqs.vmc.network import FlaxBackend, Network, PreparedParameters, Tree
from hpcnqs.vmc.projection import Projection
from hpcnqs.vmc.sampled import Lower
from hpcnqs.vmc.sampler import Sampler
from hpcnqs.vmc.wave_function import WaveFunction

WINDINGS = ("winding-x", "winding-y")  # among a state's characters
_STREAMS = ("parameters", "optimise", "measure", "hidden", "survey")


@jax.jit
def _key(seed: int, *numbers: int) -> jax.Array:
    return reduce(jax.random.fold_in, numbers, jax.random.key(seed, impl="threefry2x32"))


class Problem:
    def __init__(
        self, config: Config, comm: Comm, operators: Mapping[str, Any] | None = None
    ) -> None:
        """`operators` are the observables that were passed from Python."""
        self.config, self.comm, self._operators = config, comm, operators or {}
        self.space = config.model.space(config.sector)
        self._networks: dict[bytes, Network] = {}
        self.whole = self  # that of the config itself, where this is a stage's
        self.reach = sum(stage.steps for stage in config.every_stage)  # as far as memory allows
        self._of_stages: dict[str, Problem] = {}
        self.sources: dict[Any, Any] = {}  # compiled programs, which a run's starts share
        self.lower: list[Lower] = []  # the levels that the whole problem's state must stay above
        self._samplers: dict[tuple[Any, ...], Sampler] = {}

    def in_stage(self, stage: int) -> "Problem":
        """With that stage's ansatz and samples."""
        config = self.config.in_stage(stage)
        if (config.ansatz, config.sampling) == (self.config.ansatz, self.config.sampling):
            return self
        if (key := repr((config.ansatz, config.sampling))) not in self._of_stages:
            self._of_stages[key] = Problem(config, self.comm, self._operators)
            self._of_stages[key].whole = self
        return self._of_stages[key]

    @cached_property
    def hamiltonian(self) -> Operator:
        model, sector = self.config.model, self.config.sector
        if model.fingerprint and model.current_fingerprint(sector) != model.fingerprint:
            raise InputError("hamiltonian: it is not the operator that this run was made with")
        return model.hamiltonian(sector)

    @cached_property
    def sign_rule(self) -> list[int]:
        """The sites that the Hamiltonian's basis has rotated, where an observable needs them."""
        return self.config.model.sign_rule(self.config) if self.config.measure.observables else []

    @cached_property
    def passed_observables(self) -> list[PassedOperator]:
        model, sector = self.config.model, self.config.sector
        return [PassedOperator.of(*pair, model, sector) for pair in self._operators.items()]

    @cached_property
    def observables(self) -> list[Observable]:
        check_keys(every := [*self.config.measure.observables, *self.passed_observables])
        return every

    def key(self, stream: str, *counters: int) -> jax.Array:
        return _key(self.config.seed, _STREAMS.index(stream), *counters)

    def random_chains(self, count: int) -> np.ndarray:
        return self.space.random(self.config.seed, count)

    def first_chains(self) -> np.ndarray:
        count, first = (
            self.config.sampling.samples,
            self.config.ansatz.first_configuration(self.config),
        )
        return self.random_chains(count) if first is None else np.tile(first, (count, 1))

    # The network

    @cached_property
    def module(self) -> nn.Module:
        return as_linen(self.config.ansatz.module(self.config))

    @cached_property
    def _example(self) -> np.ndarray:
        return self.random_chains(2).astype(self.config.precision)

    @cached_property
    def _initial(self) -> Any:
        return jax.device_get(jax.jit(self.module.init)(self.key("parameters"), self._example))

    def initial_parameters(self, prior: str | None = None) -> Tree:
        config = self.config
        return config.ansatz.started(config, prior or config.priors()[0], self._initial["params"])

    def grown(self, old: Config, state: TrainingState) -> Tree:
        """The parameters of a state that was trained under another config."""
        fresh = jax.tree.map(np.asarray, self.initial_parameters())
        scatter = spread(state, old.model.coupling)
        return self.config.ansatz.grown(self.config, old, state.parameters, fresh, scatter)

    @cached_property
    def variables(self) -> Any:
        """The shapes of the parameters, and the values of a module's other collections."""
        key = self.key("parameters")
        output, shapes = jax.eval_shape(self.module.init_with_output, key, self._example)
        if "params" not in shapes or getattr(output, "shape", None) != (2,):
            raise InputError("module: must have parameters, and map spins [batch, N] to [batch]")
        return shapes if len(shapes) == 1 else self._initial

    @cached_property
    def backend(self) -> FlaxBackend:
        return self.config.ansatz.backend(self.module, self.variables, self.config.precision)

    def notes(self) -> list[str]:
        """What the back ends of all ranks have to tell."""
        return [note for note in dict.fromkeys(self.comm.collect(self.backend.note)) if note]

    def network(self, prior: str) -> Network:
        config = self.config
        mask = config.ansatz.prior_mask(config.model, prior)
        if (key := mask.tobytes()) not in self._networks:
            chunk = config.sampling.chunk or machine.chunk(*config.ansatz.activations(config))
            states = self.space.states if config.has_table else None
            self._networks[key] = Network(self.backend, mask, chunk, states)
        return self._networks[key]

    # A state

    def sector(self, state: TrainingState) -> Sector:
        """With the winding that the state has been projected on."""
        if WINDINGS[0] not in state.characters:
            return self.config.sector
        winding = [int(state.characters[label] == "-1") for label in WINDINGS]
        return self.config.sector.model_copy(update={"winding": winding})

    def group(self, characters: dict[str, str]) -> symmetry.Group:
        group = self.config.bare_group()
        for label, generator in self.config.generators().items():
            if (turn := symmetry.character_turn(characters.get(label, ""))) is not None:
                group = group.adding(generator, turn)
        conjugation = symmetry.character_turn(characters.get(symmetry.CONJUGATION, ""))
        return replace(group, conjugation=conjugation)

    def wave_function(self, state: TrainingState) -> WaveFunction:
        config, products = self.config, self.config.model.winding_products(self.sector(state))
        group = self.group(state.characters)
        projection = Projection(group, config.precision, products, self.backend.is_real)
        return WaveFunction(self.network(state.prior), projection, config.sampling.power)

    def sampler(self, state: TrainingState, chains: int) -> Sampler:
        sector, conjugation = self.sector(state), self.group(state.characters).conjugation
        network, power = self.network(state.prior), self.config.sampling.power
        if (key := (network, chains, sector.winding is None, conjugation)) not in self._samplers:
            moves, shard = self.config.model.moves(sector), Shard(self.comm, chains)
            self._samplers[key] = Sampler(network, moves, shard, power, conjugation)
        return self._samplers[key]

    def prepared(self, state: TrainingState) -> PreparedParameters:
        network = self.network(state.prior)
        return network.prepare(network.flatten(state.parameters))

    def amplitudes(self, state: TrainingState) -> np.ndarray:
        """ψ on every state of the space, with the largest of modulus 1."""
        evaluate, prepared = jax.jit(self.wave_function(state).__call__), self.prepared(state)
        parts = np.array_split(self.space.states, -(-self.space.size // 2**14))
        log_psi = np.concatenate([evaluate(prepared, part).log_psi for part in parts])
        if not np.isfinite(top := log_psi.real.max()):
            raise shared(RunError("ψ is 0 or not finite: the projection annihilates the state"))
        return np.exp(log_psi - top)

    # A user's code may have changed since the parameters were stored

    @property
    def has_users_code(self) -> bool:
        model, ansatz = self.config.model, self.config.ansatz
        return model.is_users or ansatz.is_users or ansatz.name == registry.PASSED

    def probe(self, state: TrainingState, spins: np.ndarray) -> np.ndarray:
        prepared = self.prepared(state)._replace(table=None)  # the spins may be of another sector
        return np.asarray(self.network(state.prior).evaluate(prepared, spins))

    def check_network(self, record: Record) -> None:
        if not record.probe:
            return
        stored = jax.tree.map(np.shape, record.state.parameters)
        is_same = stored == jax.tree.map(np.shape, self.variables["params"])
        if is_same:
            now = _relative(self.probe(record.state, record.probe["spins"]))
            is_same = np.allclose(now, _relative(record.probe["log_psi"]), rtol=1e-3, atol=1e-9)
        if not is_same:
            raise InputError(
                "ansatz: it is not the module that this run was made with, or its sign prior has "
                "changed. Put the source back as it was, or choose another --out"
            )


def _relative(log_psi: np.ndarray) -> np.ndarray:
    return np.exp(log_psi - np.maximum(log_psi.real.max(), -1e300))
