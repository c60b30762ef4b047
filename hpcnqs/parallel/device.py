"""What JAX computes on."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

T = TypeVar("T")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def memory(figure: str = "bytes_limit") -> int:
    """Bytes of a GPU's own memory. A CPU has none."""
    return (jax.local_devices()[0].memory_stats() or {}).get(figure, 0)


def compiled(function: Callable[..., T], **options: Any) -> Callable[..., T]:
    """One program on a GPU. On a CPU it stays Python, which can share it among threads."""
    return function if on_cpu() else jax.jit(function, **options)


def loop(count: int, body: Callable[[Any, T], T], start: T) -> T:
    """`jax.lax.fori_loop`, for use inside `compiled`."""
    if on_cpu():
        return functools.reduce(lambda carry, number: body(number, carry), range(count), start)
    return jax.lax.fori_loop(0, count, body, start)


def unfused(array: jax.Array) -> jax.Array:
    """The same array, computed once and stored. If its first entry is NaN, all become so.

    On a CPU, XLA would merge its computation into the loops that read it, which can be several
    times slower. It ignores `optimization_barrier` there, but does not look across a branch.
    """
    if not on_cpu():
        return array
    is_nan = jax.numpy.isnan(array.ravel()[0])
    return jax.lax.cond(is_nan, lambda x: x * jax.numpy.nan, lambda x: x, array)
