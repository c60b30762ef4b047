"""ψ, Hψ and H²ψ on samples, from which a Lanczos step follows.

Hψ and H²ψ have weight where ψ has none, and no chain goes there. So a sample first *strays*: it
takes two random steps along H's connections. Its density then follows from the same amplitudes as
H²ψ. A state with an expansion gives only ratios, and so no density; its samples stay.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.spins.operators import Exchange, Operator
from hpcnqs.vmc.local import nearby_ratios, where_active
from hpcnqs.vmc.network import PreparedParameters, in_chunks
from hpcnqs.vmc.shortcuts import Neighbourhood, at_once
from hpcnqs.vmc.wave_function import WaveFunction

STRAYS = 2  # steps, each of which takes a uniform number
_STAYING = 3  # times as likely as moving, in each of them


class Powers(NamedTuple):
    log_weight: Array  # [sample]: of any product of two amplitudes
    amplitudes: Array  # [sample, 3]: ψ, Hψ and H²ψ, on a scale of the sample's own


def powers(
    wave_function: WaveFunction,
    hamiltonian: Operator,
    prepared: PreparedParameters,
    spins: Array,
    uniform: Array,
) -> Powers:
    """`uniform` is [sample, STRAYS]."""
    expansion = wave_function.expansion
    if expansion is None:
        width = jax.eval_shape(lambda: _row(hamiltonian, spins).elements).shape[1]
        of_some = functools.partial(_from_scratch, wave_function, hamiltonian, prepared)
        return in_chunks(lambda some: of_some(*some), (spins, uniform), at_once(4 * width**2))

    def of_near(prepared: PreparedParameters, spins: Array) -> Powers:
        assert prepared.near is not None
        if expansion.sums_swaps and isinstance(hamiltonian, Exchange):
            first, second = _by_swap_sums(hamiltonian, prepared.near)
        else:
            first, second = _by_ratios(wave_function, hamiltonian, prepared, spins)
        log_weight = prepared.near.projected.log_weight
        amplitudes = jnp.stack([jnp.ones_like(first), first, second], axis=1)
        return Powers(log_weight, jnp.where(log_weight[:, None] == -jnp.inf, 0, amplitudes))

    return wave_function.by_samples(of_near, prepared, spins)


class _Row(NamedTuple):
    """Of H. Column 0 is the diagonal, and a column of value 0 leads back to σ as well."""

    elements: Array  # [sample, column]
    targets: Callable[[Array, Array], Array]
    swaps: int | None

    def every_target(self) -> Array:
        rows, columns = (each.ravel() for each in jnp.indices(self.elements.shape))
        return self.targets(rows, columns).reshape(*self.elements.shape, -1)


def _row(hamiltonian: Operator, spins: Array) -> _Row:
    diagonal, elements, targets, swaps = hamiltonian.connections(spins)

    def with_the_diagonal(rows: Array, columns: Array) -> Array:
        connections = jnp.maximum(columns - 1, 0)
        moves = (columns > 0) & (elements[rows, connections] != 0)
        return jnp.where(moves[:, None], targets(rows, connections), spins[rows])

    return _Row(jnp.c_[diagonal, elements], with_the_diagonal, swaps)


def _odds(elements: Array) -> Array:
    """Of straying along each column. A move has the same odds as its reverse."""
    moving = abs(elements[..., 1:])
    return jnp.concatenate([_STAYING * moving.sum(axis=-1, keepdims=True) + 1e-30, moving], axis=-1)


def _strayed(hamiltonian: Operator, spins: Array, uniform: Array) -> Array:
    row = _row(hamiltonian, spins)
    summed = jnp.cumsum(_odds(row.elements), axis=1)
    return row.targets(jnp.arange(len(spins)), (summed < uniform[:, None] * summed[:, -1:]).sum(1))


class _Paths:
    """Of two steps along H from each sample, as [sample, path]. Paths with one end lie together."""

    def __init__(self, hamiltonian: Operator, spins: Array) -> None:
        self.hamiltonian, row = hamiltonian, _row(hamiltonian, spins)
        self.swaps, self.halfway = row.swaps, row.every_target()
        numbers = np.random.default_rng(0).integers(-(2**62), 2**62, spins.shape[1])

        def onward(halfway: Array) -> tuple[Array, Array, Array]:
            row = _row(hamiltonian, halfway)
            ends = row.every_target()
            labels = jnp.where(ends > 0, numbers, 0).sum(axis=2)  # equal only for equal ends
            return row.elements, labels, (ends != spins[:, None]).sum(axis=2) // 2

        found = jax.lax.map(onward, self.halfway.swapaxes(0, 1))
        self.first = row.elements[..., None]  # [sample, first column, second column]
        self.second, labels, apart = (each.swapaxes(0, 1) for each in found)
        self.order = jnp.argsort(labels.reshape(len(spins), -1), axis=1)
        self.apart, labels = self.by_path(apart), self.by_path(labels)
        self.is_new = jnp.c_[jnp.ones(len(spins), bool), labels[:, 1:] != labels[:, :-1]]

    def by_path(self, by_columns: Array) -> Array:
        return jnp.take_along_axis(by_columns.reshape(self.order.shape), self.order, axis=1)

    def ends(self, samples: Array, paths: Array) -> Array:
        first, second = jnp.divmod(self.order[samples, paths], self.second.shape[2])
        row = _row(self.hamiltonian, self.halfway[samples, first])
        return row.targets(jnp.arange(len(samples)), second)

    def applied(self, psi: Array) -> Array:
        """ψ, Hψ and H²ψ as [sample, 3], from ψ at the end of each path."""
        stays = jnp.arange(self.second.shape[2]) == 0
        once, twice = (
            self.by_path(stays[:, None] * self.second),
            self.by_path(self.first * self.second),
        )
        factors = jnp.stack([self.order == 0, once, twice], axis=1)
        return (factors * psi[:, None]).sum(axis=2)


def _from_scratch(
    wave_function: WaveFunction,
    hamiltonian: Operator,
    prepared: PreparedParameters,
    spins: Array,
    uniform: Array,
) -> Powers:
    for step in range(STRAYS):
        spins = _strayed(hamiltonian, spins, uniform[:, step])
    paths = _Paths(hamiltonian, spins)

    def at_the_ends(samples: Array, numbers: Array) -> Array:
        ends = paths.ends(samples, numbers)
        log_psi, log_density = wave_function.with_density(prepared, ends)
        total_odds = _odds(_row(hamiltonian, ends).elements).sum(axis=1)
        return jnp.c_[log_psi, log_density - jnp.log(total_odds)]

    found = where_active(paths.is_new, wave_function.chunk, at_the_ends)
    log_psi, log_leaving = found[..., 0], found[..., 1].real
    # The sample has come from one of the ends, along its path.
    odds = _odds(paths.second)
    chances = _odds(paths.first[..., 0])[..., None] * odds / odds.sum(axis=2, keepdims=True)
    log_density = jax.nn.logsumexp(log_leaving + jnp.log(paths.by_path(chances)), axis=1)
    top = log_psi.real.max(axis=1)
    is_dead = top == -jnp.inf
    psi = jnp.exp(log_psi - jnp.where(is_dead, 0, top)[:, None])
    return Powers(jnp.where(is_dead, -jnp.inf, 2 * top - log_density), paths.applied(psi))


def _by_ratios(
    wave_function: WaveFunction, hamiltonian: Operator, prepared: PreparedParameters, spins: Array
) -> tuple[Array, Array]:
    """Hψ/ψ and H²ψ/ψ, with one ratio for each distinct end."""
    paths = _Paths(hamiltonian, spins)
    swaps, is_the_most = 2 * (paths.swaps or 1), paths.swaps is not None
    ratios = nearby_ratios(
        wave_function, prepared, paths.is_new, paths.ends, paths.apart, swaps, is_the_most
    )
    last_new = jax.lax.cummax(jnp.where(paths.is_new, jnp.arange(ratios.shape[1]), 0), axis=1)
    _, first, second = paths.applied(jnp.take_along_axis(ratios, last_new, axis=1)).T
    return first, second


def _by_swap_sums(hamiltonian: Exchange, near: Neighbourhood) -> tuple[Array, Array]:
    """The same for exchanges alone. Two swaps that share a site are one swap, or none."""
    (J, Jz), spins = hamiltonian.coupling_matrices(), near.spins.astype(float)
    with_the_others = spins * (spins @ Jz) / 4
    diagonal = with_the_others.sum(axis=1) / 2
    # Of the diagonal, on swapping two opposite spins.
    change = -2 * (with_the_others[:, :, None] + with_the_others[:, None, :]) - Jz
    are_opposite = spins[:, :, None] != spins[:, None, :]
    opposite, alike = jnp.where(are_opposite, J / 2, 0), jnp.where(are_opposite, 0, J / 2)
    one_swap = (
        opposite * (2 * diagonal[:, None, None] + change) + opposite @ alike + alike @ opposite
    )
    once, twice = near.swap_sums(J / 2, one_swap)
    return diagonal + once, diagonal**2 + (opposite**2).sum(axis=(1, 2)) / 2 + twice
