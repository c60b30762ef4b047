"""A Flax module as the optimiser sees it: log Ψ of one real parameter vector θ."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from hpcnqs.ansatz.kernel.transformer import Kernel, has_kernel

Tree = dict[str, Any]


class Bound(NamedTuple):
    """θ made ready for evaluation."""

    theta: Array
    leaves: list[Array]
    table: Array | None  # log Ψ by the bits of σ


def in_chunks(function: Callable[[Array], Any], x: Array, chunk: int) -> Any:
    """Apply a batched function to at most `chunk` rows at a time, compiling it once."""
    count = -(-len(x) // chunk)
    size = -(-len(x) // count)
    padded = jnp.pad(x, [(0, count * size - len(x))] + [(0, 0)] * (x.ndim - 1), mode="edge")
    parts = jax.lax.map(function, padded.reshape(count, size, *x.shape[1:]))
    return jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[: len(x)], parts)


def _bits(spins: Array) -> Array:
    powers = 1 << np.arange(spins.shape[-1], dtype=np.int32)
    return jnp.where(spins > 0, powers, 0).sum(axis=-1, dtype=jnp.int32)


class Network:
    """The unprojected Ψ: a module times its sign prior.

    θ lists the parameters in order of their names, a complex one as its real then imaginary part.
    Given `states`, a whole small sector, each is evaluated once per θ and then looked up.
    """

    def __init__(
        self,
        module: nn.Module,
        variables: Mapping[str, Any],
        prior_sites: np.ndarray,
        dtype: Any,
        chunk: int,
        states: np.ndarray | None = None,
    ) -> None:
        self.module, self.prior_sites, self.states = module, prior_sites, states
        self.dtype, self.chunk = jnp.dtype(dtype), chunk
        self.constants = {name: tree for name, tree in variables.items() if name != "params"}
        self._like = dict(sorted(flatten_dict(variables["params"]).items()))
        self._shapes = [(2,) * np.iscomplexobj(x) + x.shape for x in self._like.values()]
        self._ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes])
        self.size = int(self._ends[-1])
        self.kernel = None
        if has_kernel(module, self.dtype):
            starts = zip(map("/".join, self._like), [0, *self._ends.tolist()], strict=False)
            self.kernel = Kernel(module, dict(starts), self.size)
        self.bind = jax.jit(self._bind)
        self.evaluate = jax.jit(self.log_amplitudes)

    def flatten(self, parameters: Tree) -> np.ndarray:
        flat = flatten_dict(parameters)
        leaves = [np.asarray(flat[name]) for name in self._like]
        parts = [np.stack([x.real, x.imag]) if np.iscomplexobj(x) else x for x in leaves]
        return np.concatenate([part.ravel() for part in parts], dtype=np.float64)

    def unflatten(self, theta: np.ndarray) -> Tree:
        return jax.tree.map(np.asarray, self._tree(self._split(theta)))

    def _split(self, theta: Any) -> list[Any]:
        spans = zip([0, *self._ends[:-1]], self._ends, self._shapes, strict=True)
        return [theta[start:end].reshape(shape) for start, end, shape in spans]

    def _tree(self, leaves: list[Any]) -> Tree:
        named = zip(self._like.items(), leaves, strict=True)
        return unflatten_dict(
            {name: x[0] + 1j * x[1] if np.iscomplexobj(like) else x for (name, like), x in named}
        )

    def _bind(self, theta: Array) -> Bound:
        theta = theta.astype(self.dtype)
        bound = Bound(theta, self._split(theta), None)
        if self.states is None:
            return bound
        states = jax.lax.optimization_barrier(self.states)  # folding them in takes seconds
        values = self.log_amplitudes(bound, states)
        table = jnp.zeros(2 ** states.shape[1], values.dtype).at[_bits(states)].set(values)
        return bound._replace(table=table)

    def apply(self, leaves: list[Array], spins: Array) -> Array:
        """log Ψ of one batch, straight from the module. This is what gets differentiated."""
        variables = {"params": self._tree(leaves), **self.constants}
        log_psi = jnp.asarray(self.module.apply(variables, spins.astype(self.dtype)))
        return log_psi.astype(jnp.complex128) + log_prior(self.prior_sites, spins)

    def method(self, theta: Array, spins: Array, name: str) -> Any:
        """Another of the module's methods, without the sign prior."""
        return self.module.apply({"params": self._tree(self._split(theta))}, spins, method=name)

    def log_amplitudes(self, bound: Bound, spins: Array) -> Array:
        """log Ψ of any number of configurations [..., N]."""
        if bound.table is not None:
            return bound.table[_bits(spins)]
        flat = spins.reshape(-1, spins.shape[-1])
        if self.kernel:
            values = self.kernel.log_amplitudes(bound.theta, flat) + log_prior(
                self.prior_sites, flat
            )
        else:
            values = in_chunks(lambda part: self.apply(bound.leaves, part), flat, self.chunk)
        return values.reshape(spins.shape[:-1])

    def rows(self, bound: Bound, images: Array, shares: Array, parts: int) -> Array:
        """Σ_g shares · ∂ log Ψ(images), as [sample, real and maybe imaginary part, parameter]."""
        # For real θ a cotangent c gives Re Σ c ∂ log Ψ, so −ic gives the imaginary part.
        cotangents = jnp.stack([shares, -1j * shares][:parts], axis=1)
        if self.kernel:
            return self.kernel.rows(bound.theta, images, cotangents)

        def of_sample(images: Array, cotangents: Array) -> Array:
            _, pull_back = jax.vjp(lambda leaves: self.apply(leaves, images), bound.leaves)
            (leaves,) = jax.vmap(pull_back)(cotangents)
            return jnp.concatenate([leaf.reshape(parts, -1) for leaf in leaves], axis=1)

        return jax.vmap(of_sample)(images, cotangents)


def log_prior(prior_sites: np.ndarray, spins: Array) -> Array:
    return 1j * np.pi * (((spins > 0) & prior_sites).sum(axis=-1) % 2)
