"""Constrained spaces: decision trees, their indicator polynomials, and ranks (Sec. V).

A space is an array [state, spin] of ±1. A path maps spins to their values, and a polynomial maps
tuples of spins to coefficients.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hpcnqs.errors import InputError

Path = dict[int, int]
Polynomial = dict[tuple[int, ...], complex]
MAX_STATES = 4096
MAX_SUBSETS = 2**20


class Branch(NamedTuple):
    """A question. Each answer leads to another, or to the row of a state."""

    spin: int
    up: "Branch | int"
    down: "Branch | int"


def _space(states: ArrayLike) -> np.ndarray:
    array = np.asarray(states)
    if array.ndim != 2 or not array.size or not (abs(array) == 1).all():
        raise InputError("states: must be an array [state, spin] of ±1")
    if len(array) > MAX_STATES:
        raise InputError(f"states: there are {len(array):,}, and the limit is {MAX_STATES:,}")
    if len(np.unique(array, axis=0)) < len(array):
        raise InputError("states: some are listed twice")
    return array.astype(np.int8)


def _subsets(spins: int) -> Iterator[np.ndarray]:
    """[subset, member] for each size in turn."""
    for size in range(spins + 1):
        if math.comb(spins, size) > MAX_SUBSETS:
            raise InputError(
                f"order {size} of {spins} spins is past the limit of {MAX_SUBSETS:,} correlators"
            )
        yield np.array(list(itertools.combinations(range(spins), size)), int)


def decision_tree(states: ArrayLike, order: Sequence[int] | None = None) -> Branch | int:
    """Asks for the spins in `order`, but never for one that the earlier answers have settled."""
    space = _space(states)
    spins = range(space.shape[1]) if order is None else order

    def grow(rows: np.ndarray) -> Branch | int:
        if len(rows) == 1:
            return int(rows[0])
        for spin in spins:
            up = space[rows, spin] > 0
            if 0 < up.sum() < len(rows):
                return Branch(int(spin), grow(rows[up]), grow(rows[~up]))
        raise InputError(f"order: these spins do not tell states {rows[0]} and {rows[1]} apart")

    return grow(np.arange(len(space)))


def paths(tree: Branch | int) -> dict[int, Path]:
    """The answers that lead to each state's row."""
    if isinstance(tree, int):
        return {tree: {}}
    sides = ((1, tree.up), (-1, tree.down))
    return {row: {tree.spin: s} | path for s, side in sides for row, path in paths(side).items()}


def shortest_path(states: ArrayLike, row: int) -> Path:
    """Eq. 20: the fewest spins, over all trees, that single out one state."""
    space = _space(states)
    differing = np.delete(space, row, axis=0) != space[row]
    subsets = itertools.chain.from_iterable(_subsets(space.shape[1]))
    enough = next(spins for spins in subsets if differing[:, spins].any(axis=1).all())
    return {int(spin): int(space[row, spin]) for spin in enough}


def indicator(path: Mapping[int, int]) -> Polynomial:
    """Π (1 + p_i σ_i)/2, multiplied out."""
    if 2 ** len(path) > MAX_SUBSETS:
        raise InputError(
            f"a path of {len(path)} spins is past the limit of {MAX_SUBSETS:,} correlators"
        )
    sizes = range(len(path) + 1)
    subsets = (s for size in sizes for s in itertools.combinations(sorted(path), size))
    return {spins: math.prod(path[i] for i in spins) / 2 ** len(path) for spins in subsets}


def restricted_polynomial(psi: ArrayLike, routes: Mapping[int, Path]) -> Polynomial:
    """Eq. 19 or 20: a polynomial that is psi[row] on the state that routes[row] leads to."""
    values = np.asarray(psi).tolist()
    total: Polynomial = defaultdict(int)
    for row, path in routes.items():
        for spins, coefficient in indicator(path).items():
            total[spins] += values[row] * coefficient
    return {spins: coefficient for spins, coefficient in total.items() if coefficient}


def ranks(states: ArrayLike) -> list[int]:
    """How many correlators of order ≤ n are independent on a space, until they span it."""
    space = _space(states)
    found = []
    overlaps = np.zeros((len(space),) * 2)
    for subsets in _subsets(space.shape[1]):
        for part in np.array_split(subsets, math.ceil(len(subsets) / 1024)):
            correlators = space[:, part].prod(axis=-1, dtype=float)
            overlaps += correlators @ correlators.T
        found.append(int(np.linalg.matrix_rank(overlaps, hermitian=True)))
        if found[-1] == len(space):
            break
    return found
