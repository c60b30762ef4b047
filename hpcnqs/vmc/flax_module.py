"""A user's module, made into what `Network` takes: one of flax.linen, on spins ±1."""

from typing import Any

import flax.linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from hpcnqs.errors import InputError
from hpcnqs.spins.labels import as_labels, up_and_down


def as_linen(module: Any) -> nn.Module:
    if isinstance(module, nn.Module):
        return _in_own_labels(module)
    from flax import nnx

    if not isinstance(module, nnx.Module):
        raise InputError(f"ansatz: needs a Flax module, linen or NNX, and got {module!r}")
    graph, trained, *rest = nnx.split(module, nnx.Param, ...)
    start = flatten_dict(nnx.to_pure_dict(trained))

    class FromNNX(nn.Module):
        @nn.compact
        def __call__(self, spins: Array) -> Array:
            parameters = {
                path: self.param(".".join(map(str, path)), lambda _, value=value: value)
                for path, value in start.items()
            }
            return nnx.merge(graph, unflatten_dict(parameters), *rest, copy=True)(spins)

    return FromNNX()


def _in_own_labels(module: nn.Module) -> nn.Module:
    """Some of NetKet's models hold a Hilbert space, and read configurations by its labels."""
    hilbert = getattr(module, "hilbert", None)
    if not hasattr(hilbert, "states_at_index") or (up_and_down(hilbert).T == (1, -1)).all():
        return module

    class Relabelled(nn.Module):
        @nn.compact
        def __call__(self, spins: Array) -> Array:
            inner = module.clone(parent=self, name="inner")
            nn.share_scope(self, inner)
            return inner(as_labels(hilbert, spins))

    return Relabelled()
