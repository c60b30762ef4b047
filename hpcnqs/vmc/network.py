"""A Flax module as the optimiser sees it: log Ψ of one real parameter vector θ."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from hpcnqs.spins.signs import log_sign
from hpcnqs.vmc.projection import Projection
from hpcnqs.vmc.shortcuts import Expansion, Neighbourhood, Walk

Tree = dict[str, Any]
_CHUNK_ENTRIES = 2**21  # of the Jacobian in one chunk, which is held a few times over


class PreparedParameters(NamedTuple):
    theta: Array  # in the network's precision
    leaves: list[Array]
    table: Array | None  # log Ψ by the bits of σ
    factors: Array | None = None  # in place of the projection's own, so that blocks share programs
    # Only within one compiled function, from `WaveFunction.by_samples`:
    expanded: Any = None
    near: Neighbourhood | None = None


def in_chunks(function: Callable[[Any], Any], arrays: Any, chunk: int) -> Any:
    """Apply a batched function to at most `chunk` rows at a time, compiling it once."""
    total = len(jax.tree.leaves(arrays)[0])
    count = -(-total // chunk)
    size = -(-total // count)

    def cut(x: Array) -> Array:
        padded = jnp.pad(x, [(0, count * size - total)] + [(0, 0)] * (x.ndim - 1), mode="edge")
        return padded.reshape(count, size, *x.shape[1:])

    parts = jax.lax.map(function, jax.tree.map(cut, arrays))
    return jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[:total], parts)


def _bits(spins: Array) -> Array:
    powers = 1 << np.arange(spins.shape[-1], dtype=np.int32)
    return jnp.where(spins > 0, powers, 0).sum(axis=-1, dtype=jnp.int32)


class Layout:
    """θ lists the parameters in order of their names, a complex one as real then imaginary part."""

    def __init__(self, parameters: Tree) -> None:
        self._like = dict(sorted(flatten_dict(parameters).items()))
        self._shapes = [(2,) * np.iscomplexobj(x) + x.shape for x in self._like.values()]
        self._ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes]).tolist()
        self.starts = dict(zip(map("/".join, self._like), [0, *self._ends], strict=False))
        self.size: int = self._ends[-1]

    def flatten(self, parameters: Tree) -> np.ndarray:
        flat = flatten_dict(parameters)
        leaves = [np.asarray(flat[name]) for name in self._like]
        parts = [np.stack([x.real, x.imag]) if np.iscomplexobj(x) else x for x in leaves]
        return np.concatenate([part.ravel() for part in parts], dtype=np.float64)

    def unflatten(self, theta: np.ndarray) -> Tree:
        return jax.tree.map(np.asarray, self.tree(self.leaves(theta)))

    def leaves(self, theta: Any) -> list[Any]:
        spans = zip(self.starts.values(), self._ends, self._shapes, strict=True)
        return [theta[start:end].reshape(shape) for start, end, shape in spans]

    def tree(self, leaves: list[Any]) -> Tree:
        named = zip(self._like.items(), leaves, strict=True)
        return unflatten_dict(
            {name: x[0] + 1j * x[1] if np.iscomplexobj(like) else x for (name, like), x in named}
        )


class FlaxBackend:
    """The module's log Ψ and its derivatives. An ansatz may bring a faster subclass."""

    note: str | None = None  # for the user, if this is not the back end that was hoped for
    is_real = False  # whether Ψ is, so that real characters leave the Jacobian no imaginary part

    def __init__(self, module: nn.Module, variables: Mapping[str, Any], dtype: Any) -> None:
        self.module, self.dtype = module, jnp.dtype(dtype)
        self.layout = Layout(variables["params"])
        self.constants = {name: tree for name, tree in variables.items() if name != "params"}

    def apply(self, leaves: list[Array], spins: Array) -> Array:
        """One batch, straight from the module. This is the definition."""
        variables = {"params": self.layout.tree(leaves), **self.constants}
        log_psi = self.module.apply(variables, spins.astype(self.dtype))
        return jnp.asarray(log_psi).astype(jnp.complex128)

    def log_amplitudes(self, prepared: PreparedParameters, spins: Array, chunk: int) -> Array:
        return in_chunks(lambda part: self.apply(prepared.leaves, part), spins, chunk)

    def rows(self, prepared: PreparedParameters, images: Array, cotangents: Array) -> Array:
        """Re Σ_g c ∂ log Ψ(images) for c [sample, row, g], as [sample, row, parameter]."""

        def of_sample(images: Array, cotangents: Array) -> Array:
            _, pull_back = jax.vjp(lambda leaves: self.apply(leaves, images), prepared.leaves)
            (leaves,) = jax.vmap(pull_back)(cotangents)
            return jnp.concatenate([leaf.reshape(len(cotangents), -1) for leaf in leaves], axis=1)

        return jax.vmap(of_sample)(images, cotangents)

    def samples_at_once(self, terms: int, chunk: int) -> int:
        """The most that `rows` should be given."""
        entries = _CHUNK_ENTRIES * max(1, chunk // 256)
        return max(1, min(2 * chunk // max(terms, 8), entries // self.layout.size))

    def walk(self) -> Walk | None:
        """What makes a chain's swap cheaper than an amplitude, if anything does."""
        return None

    def expansion(self, projection: Projection, power: float) -> Expansion | None:
        """The same for a sample's neighbours in the projected state."""
        return None


class Network:
    """The unprojected Ψ: a module times its sign prior.

    Given `states`, a whole small sector, each is evaluated once per θ and then looked up.
    """

    def __init__(
        self,
        backend: FlaxBackend,
        prior_mask: np.ndarray,
        chunk: int,
        states: np.ndarray | None = None,
    ) -> None:
        self.backend, self.prior_mask, self.chunk, self.states = backend, prior_mask, chunk, states
        self.dtype, self.size = backend.dtype, backend.layout.size
        self.flatten, self.unflatten = backend.layout.flatten, backend.layout.unflatten
        self.prepare = jax.jit(self._prepare)
        self.evaluate = jax.jit(self.log_amplitudes)

    def _prepare(self, theta: Array) -> PreparedParameters:
        theta = theta.astype(self.dtype)
        prepared = PreparedParameters(theta, self.backend.layout.leaves(theta), None)
        if self.states is None:
            return prepared
        states = jax.lax.optimization_barrier(self.states)  # folding them in takes seconds
        values = self.log_amplitudes(prepared, states)
        table = jnp.zeros(2 ** states.shape[1], values.dtype).at[_bits(states)].set(values)
        return prepared._replace(table=table)

    def method(self, theta: Array, spins: Array, name: str) -> Any:
        """Another of the module's methods, without the sign prior."""
        layout = self.backend.layout
        parameters = layout.tree(layout.leaves(theta))
        return self.backend.module.apply({"params": parameters}, spins, method=name)

    def log_amplitudes(self, prepared: PreparedParameters, spins: Array) -> Array:
        """log Ψ of any number of configurations [..., N]."""
        if prepared.table is not None:
            return prepared.table[_bits(spins)]
        flat = spins.reshape(-1, spins.shape[-1])
        values = self.backend.log_amplitudes(prepared, flat, self.chunk)
        return (values + log_sign(self.prior_mask, flat)).reshape(spins.shape[:-1])

    def rows(self, prepared: PreparedParameters, images: Array, shares: Array, parts: int) -> Array:
        """Σ_g shares · ∂ log Ψ(images), as [sample, real and maybe imaginary part, parameter]."""
        # For real θ a cotangent c gives Re Σ c ∂ log Ψ, so −ic gives the imaginary part.
        cotangents = jnp.stack([shares, -1j * shares][:parts], axis=1)
        return self.backend.rows(prepared, images, cotangents)
