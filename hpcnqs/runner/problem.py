"""A config turned into the objects that compute: network, Hamiltonian, sampler."""

import re
from functools import cached_property
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hpcnqs import lattice, symmetry
from hpcnqs.ansatz.network import Bound, Network, Tree
from hpcnqs.ansatz.projection import Wave
from hpcnqs.ansatz.vit import ViT
from hpcnqs.comm import Comm
from hpcnqs.config import Config, cost
from hpcnqs.errors import InputError
from hpcnqs.physics import models, observables
from hpcnqs.physics.operators import Operator, UserOperator
from hpcnqs.physics.sector import Sector
from hpcnqs.runner import machine
from hpcnqs.runner.own import Own
from hpcnqs.store.records import Record, State
from hpcnqs.vmc.sampler import Sampler, random_chains
from hpcnqs.vmc.shard import Shard

_STREAMS = ("parameters", "optimise", "measure", "hidden")


class Problem:
    def __init__(self, config: Config, comm: Comm, own: Own | None = None) -> None:
        self.config, self.comm, self.own = config, comm, own or Own()
        self.sector = Sector(config.model.sites, config.sector.sz)
        self._networks: dict[str, Network] = {}
        self._samplers: dict[tuple[str, int], Sampler] = {}

    @cached_property
    def module(self) -> nn.Module:
        config, ansatz = self.config, self.config.ansatz
        if ansatz.name == "custom":
            if not isinstance(self.own.module, nn.Module):
                raise InputError(
                    "ansatz.name: 'custom' needs a flax.linen module, passed from Python as module="
                )
            return self.own.module
        return ViT(
            config.model.L,
            **ansatz.model_dump(exclude={"name", "prior"}),
            momentum=config.momentum,
            dtype=jnp.dtype(config.precision),
        )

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
    def observables(self) -> dict[str, UserOperator]:
        L, sz = self.config.model.L, self.config.sector.sz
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
        return random_chains(self.config.seed, count, self.sector.sites, self.sector.sz)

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
                lattice.prior_sites(config.model.L, prior),
                config.precision,
                config.sampling.chunk or machine.chunk(activations),
                self.sector.states if sites <= cost.TABLE_SITES else None,
            )
        return self._networks[prior]

    @cached_property
    def _shapes(self) -> Any:
        if self.config.ansatz.name == "vit":
            return jax.eval_shape(self.module.init, self.key("parameters"), self._example)
        output = jax.eval_shape(self.module.apply, self._variables, self._example)
        if "params" not in self._variables or getattr(output, "shape", None) != (2,):
            raise InputError("module: must have parameters, and map spins [batch, N] to [batch]")
        return self._variables

    def sampler(self, prior: str, chains: int) -> Sampler:
        if (prior, chains) not in self._samplers:
            moves, shard = models.moves(self.config.model), Shard(self.comm, chains)
            self._samplers[prior, chains] = Sampler(
                self.network(prior), moves, shard, self.config.sampling.power
            )
        return self._samplers[prior, chains]

    def group(self, characters: dict[str, str]) -> symmetry.Group:
        group = self.config.bare_group()
        for label, generator in self.config.generators().items():
            if (turn := symmetry.character_turn(characters.get(label, ""))) is not None:
                group = group.adding(generator, turn)
        return group

    def wave(self, state: State) -> Wave:
        return Wave(
            self.network(state.prior), self.group(state.characters), self.config.sampling.power
        )

    def bound(self, state: State) -> Bound:
        network = self.network(state.prior)
        return network.bind(network.flatten(state.parameters))

    def probe(self, state: State, spins: np.ndarray) -> np.ndarray:
        bound = self.bound(state)._replace(table=None)  # the spins may be of another sector
        return np.asarray(self.network(state.prior).evaluate(bound, spins))

    def check_network(self, record: Record) -> None:
        """Stored parameters mean nothing under a module whose code has changed since."""
        if self.config.ansatz.name == "vit":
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
