"""Layers on named parameters, remembered so that they can be pulled back."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from hpcnqs.ansatz.machine_code.llvm import Memory
from hpcnqs.ansatz.vit.kernel import layers


class Tensor(NamedTuple):
    start: int  # in the scratch memory
    rows: int
    dim: int


class Scratch:
    """Where tensors lie. Unless all are kept, those of one slot overlap, to fit the cache."""

    def __init__(self, keep: bool) -> None:
        self.keep, self.size = keep, 0
        self._slots: dict[tuple[str, int], int] = {}

    def new(self, slot: str, rows: int, dim: int) -> Tensor:
        key = (slot, rows * dim)
        if self.keep or key not in self._slots:
            self._slots[key], self.size = self.size, self.size + rows * dim
        return Tensor(self._slots[key], rows, dim)


class Tape:
    def __init__(
        self, theta: Memory, starts: Mapping[str, int], memory: Memory, keep: bool
    ) -> None:
        self.theta, self.starts, self.memory, self.scratch = theta, starts, memory, Scratch(keep)
        self._pullbacks: list[Callable[[Callable, Callable], None]] = []

    def values(self, x: Tensor) -> Memory:
        return self.memory.at(x.start)

    def _parameter(self, name: str) -> Memory:
        return self.theta.at(self.starts[name])

    def pull_back(self, slopes: Memory, gradient: Memory) -> None:
        """`slopes` is laid out as the scratch memory, and `gradient` as θ."""
        for pullback in reversed(self._pullbacks):
            pullback(lambda x: slopes.at(x.start), lambda name: gradient.at(self.starts[name]))

    def dense(
        self,
        name: str,
        x: Tensor,
        dim: int,
        slot: str,
        skip: Tensor | None = None,
        relu: bool = False,
    ) -> Tensor:
        y, at, shape = self.scratch.new(slot, x.rows, dim), self.values, (x.rows, x.dim, dim)
        kernel, bias = f"{name}/kernel", f"{name}/bias"
        weights = self._parameter
        layers.dense(at(x), weights(kernel), weights(bias), skip and at(skip), at(y), *shape, relu)

        def pullback(d: Callable, dtheta: Callable) -> None:
            known = (at(x), weights(kernel), at(y) if relu else None, d(y))
            layers.dense_pullback(
                *known, d(x), dtheta(kernel), dtheta(bias), skip and d(skip), *shape
            )

        self._pullbacks.append(pullback)
        return y

    def norm(self, name: str, x: Tensor, slot: str) -> Tensor:
        y, at, weights = self.scratch.new(slot, x.rows, x.dim), self.values, self._parameter
        scale, bias, shape = f"{name}/scale", f"{name}/bias", (x.rows, x.dim)
        layers.norm(at(x), weights(scale), weights(bias), at(y), *shape)
        self._pullbacks.append(
            lambda d, dtheta: layers.norm_pullback(
                at(x), weights(scale), d(y), d(x), dtheta(scale), dtheta(bias), *shape
            )
        )
        return y

    def attend(
        self, name: str, x: Tensor, sources: Memory, heads: int, offsets: int, slot: str
    ) -> Tensor:
        """`sources` is [2, patch, offset]: i − offset, then i + offset."""
        y, at = self.scratch.new(slot, x.rows, x.dim), self.values
        shape = (x.rows, x.dim, heads, offsets)
        layers.attend(at(x), self._parameter(name), sources, at(y), *shape, False)

        def pullback(d: Callable, dtheta: Callable) -> None:
            reversed_sources = sources.at(x.rows * offsets)
            layers.attend(d(y), self._parameter(name), reversed_sources, d(x), *shape, True)
            layers.alpha_pullback(at(x), sources, d(y), dtheta(name), *shape)

        self._pullbacks.append(pullback)
        return y

    def pool(self, x: Tensor, factor: float, slot: str) -> Tensor:
        y, shape = self.scratch.new(slot, 1, x.dim), (x.rows, x.dim, factor)
        layers.pool(self.values(x), self.values(y), *shape)
        self._pullbacks.append(lambda d, _: layers.pool_pullback(d(y), d(x), *shape))
        return y
