"""A config turned into the objects that compute: network, Hamiltonian, sampler."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hpcnqs import symmetry
from hpcnqs.ansatz.amplitude import SingleLayer
from hpcnqs.ansatz.correlator import Correlator
from hpcnqs.ansatz.network import Bound, Network, Tree
from hpcnqs.ansatz.projection import Wave
from hpcnqs.ansatz.rbm import RBM
from hpcnqs.ansatz.user_module import as_linen
from hpcnqs.ansatz.vit import ViT
from hpcnqs.comm import Comm, shared
from hpcnqs.config import Config, cost, defaults
from hpcnqs.errors import InputError, RunError
from hpcnqs.physics import models, observables, pauli, terms
from hpcnqs.physics.moves import Moves
from hpcnqs.physics.operators import Operator
from hpcnqs.physics.sign_rule import rotated_sites
from hpcnqs.physics.start import Start, start
from hpcnqs.physics.user_operator import UserOperator
from hpcnqs.runner import machine
from hpcnqs.runner.own import Own
from hpcnqs.store.records import Record, State
from hpcnqs.vmc.sampler import Sampler
from hpcnqs.vmc.shard import Shard

WINDINGS = ("winding-x", "winding-y")  # among a state's characters
_STREAMS = ("parameters", "optimise", "measure", "hidden", "survey")


class Problem:
    def __init__(self, config: Config, comm: Comm, own: Own | None = None) -> None:
        self.config, self.comm, self.own = config, comm, own or Own()
        self.sector = models.space(config)
        self._networks: dict[str, Network] = {}
        self._samplers: dict[tuple[Any, ...], Sampler] = {}

    @cached_property
    def module(self) -> nn.Module:
        config, ansatz = self.config, self.config.ansatz
        if ansatz.name == "custom":
            return as_linen(self.own.module)
        model, settings = config.model, ansatz.own()
        settings["dtype"] = jnp.dtype(config.precision)
        if ansatz.name == "rbm":
            if model.name == "ising" and model.basis == "x":
                settings["spin_product"] = int(pauli.ground_parity(model).couplings[0])
            return RBM(model.sites, **settings)
        if self._start.direction is not None:
            settings["direction"] = tuple(self._start.direction.tolist())
        if self._is_relu:
            settings["start"] = self._start.offset
        if ansatz.name == "correlator":
            settings.pop("parameters", None)
            return Correlator(model.L, model.sites // model.L**2, **settings)
        if ansatz.name == "single-layer":
            return SingleLayer(model.sites, **settings)
        return ViT(model.L, momentum=config.momentum, **settings)

    @cached_property
    def _start(self) -> Start:
        sticks = self.config.ansatz.name in ("correlator", "single-layer")
        return start(self.config) if sticks and not self.config.model.conserves_sz else Start(None)

    @property
    def _is_relu(self) -> bool:
        return self.config.ansatz.own().get("activation") == "relu"

    def first_chains(self) -> np.ndarray:
        count, peak = self.config.sampling.samples, self._start.peak
        if peak is not None and self._is_relu:  # no random chain would find so few states
            return np.tile(peak, (count, 1))
        return self.random_chains(count)

    @cached_property
    def hamiltonian(self) -> Operator:
        model, sz = self.config.model, self.config.sector.sz
        if model.name != "custom":
            return models.hamiltonian(model, sz)
        if self.own.hamiltonian is None:
            raise InputError(
                "model.name: 'custom' needs a NetKet operator, passed from Python as hamiltonian="
            )
        operator = UserOperator(self.own.hamiltonian, "hamiltonian", model.L, sz)
        if operator.fingerprint() != model.fingerprint:
            raise InputError("hamiltonian: it is not the operator that this run was made with")
        models.check_user_hamiltonian(operator, self.config)
        return operator

    @cached_property
    def coupling(self) -> float:
        """The Hamiltonian's unit of energy."""
        if isinstance(self.hamiltonian, UserOperator):
            return terms.coupling(self.hamiltonian)
        return defaults.coupling(self.config.model)

    @cached_property
    def sign_rule(self) -> list[int]:
        """The sites that the Hamiltonian's basis has rotated, where an observable needs them."""
        if isinstance(self.hamiltonian, UserOperator) and self.config.measure.observables:
            return rotated_sites(self.hamiltonian, self.config)
        return []

    def moves(self, winding: list[int] | None = None) -> Moves:
        if self.own.hamiltonian is not None and isinstance(self.hamiltonian, UserOperator):
            return terms.swaps(self.hamiltonian, self.config.model.L)
        return models.moves(self.config, winding)

    @cached_property
    def observables(self) -> dict[str, UserOperator]:
        L, sz = self.config.model.L, self.config.sector.sz
        if self.own.observables and not self.config.model.conserves_sz:
            raise InputError(
                f"observables: the {self.config.model.name} model has only its energy. "
                "Measure others on the run's `to_netket()`"
            )
        for name in self.own.observables:
            taken = name in (*observables.BUILT_IN, *observables.SCALARS)
            if taken or not re.fullmatch(r"\w[\w -]*", str(name)):
                raise InputError(
                    f"observables: {name!r} must be a new name of letters, digits, _ and -"
                )
        return {
            name: UserOperator(operator, f"observables.{name}", L, sz)
            for name, operator in self.own.observables.items()
        }

    def key(self, stream: str, *counters: int) -> jax.Array:
        key = jax.random.key(self.config.seed, impl="threefry2x32")
        for number in (_STREAMS.index(stream), *counters):
            key = jax.random.fold_in(key, number)
        return key

    def random_chains(self, count: int) -> np.ndarray:
        return self.sector.random(self.config.seed, count)

    @cached_property
    def _example(self) -> np.ndarray:
        return self.random_chains(2).astype(self.config.precision)

    @cached_property
    def _variables(self) -> Any:
        return jax.device_get(jax.jit(self.module.init)(self.key("parameters"), self._example))

    def initial_parameters(self) -> Tree:
        return self._variables["params"]

    def network(self, prior: str) -> Network:
        if prior not in self._networks:
            config, sites = self.config, self.sector.sites
            activations = sites // config.ansatz.patch**2 * config.ansatz.dim
            self._networks[prior] = Network(
                self.module,
                self._shapes,
                models.prior_sites(config.model, prior),
                config.precision,
                config.sampling.chunk or machine.chunk(activations, config.ansatz.layers),
                self.sector.states if cost.has_table(config) else None,
            )
        return self._networks[prior]

    @cached_property
    def _shapes(self) -> Any:
        if self.config.ansatz.name != "custom":
            return jax.eval_shape(self.module.init, self.key("parameters"), self._example)
        output = jax.eval_shape(self.module.apply, self._variables, self._example)
        if "params" not in self._variables or getattr(output, "shape", None) != (2,):
            raise InputError("module: must have parameters, and map spins [batch, N] to [batch]")
        return self._variables

    def sampler(self, state: State, chains: int) -> Sampler:
        winding, conjugation = self.winding(state), self.group(state.characters).conjugation
        if (key := (state.prior, chains, winding is None, conjugation)) not in self._samplers:
            moves, shard = self.moves(winding), Shard(self.comm, chains)
            self._samplers[key] = Sampler(
                self.network(state.prior), moves, shard, self.config.sampling.power, conjugation
            )
        return self._samplers[key]

    def winding(self, state: State) -> list[int] | None:
        if WINDINGS[0] in state.characters:
            return [int(state.characters[label] == "-1") for label in WINDINGS]
        return self.config.sector.winding

    def group(self, characters: dict[str, str]) -> symmetry.Group:
        group = self.config.bare_group()
        for label, generator in self.config.generators().items():
            if (turn := symmetry.character_turn(characters.get(label, ""))) is not None:
                group = group.adding(generator, turn)
        conjugation = symmetry.character_turn(characters.get(symmetry.CONJUGATION, ""))
        return replace(group, conjugation=conjugation)

    def wave(self, state: State) -> Wave:
        config, winding = self.config, self.winding(state)
        products = pauli.winding_products(config.model, winding) if winding else ()
        group = self.group(state.characters)
        return Wave(self.network(state.prior), group, config.sampling.power, products)

    def bound(self, state: State) -> Bound:
        network = self.network(state.prior)
        return network.bind(network.flatten(state.parameters))

    def amplitudes(self, state: State) -> np.ndarray:
        """ψ on every state of the sector, with the largest of modulus 1."""
        evaluate, bound = jax.jit(self.wave(state).__call__), self.bound(state)
        parts = np.array_split(self.sector.states, -(-self.sector.size // 2**14))
        log_psi = np.concatenate([evaluate(bound, part).log_psi for part in parts])
        if not np.isfinite(top := log_psi.real.max()):
            raise shared(RunError("ψ is 0 or not finite: the projection annihilates the state"))
        return np.exp(log_psi - top)

    def probe(self, state: State, spins: np.ndarray) -> np.ndarray:
        bound = self.bound(state)._replace(table=None)  # the spins may be of another sector
        return np.asarray(self.network(state.prior).evaluate(bound, spins))

    def check_network(self, record: Record) -> None:
        """Stored parameters mean nothing under a module whose code has changed since."""
        if self.config.ansatz.name != "custom":
            return
        stored, mine = (
            jax.tree.map(np.shape, p) for p in (record.state.parameters, self._shapes["params"])
        )
        if stored != mine or not np.allclose(
            _relative(self.probe(record.state, record.probe["spins"])),
            _relative(record.probe["log_psi"]),
            rtol=1e-3,
            atol=1e-9,
        ):
            raise InputError("module: it is not the module that this run was made with")


def _relative(log_psi: np.ndarray) -> np.ndarray:
    return np.exp(log_psi - np.maximum(log_psi.real.max(), -1e300))
