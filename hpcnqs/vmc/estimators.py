"""Per-sample estimators of the observables. Each gives real values [sample, quantity]."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs import lattice
from hpcnqs.ansatz.network import Bound, log_prior
from hpcnqs.ansatz.projection import Unrotated, Wave
from hpcnqs.config.schema import Model
from hpcnqs.physics import models
from hpcnqs.physics.operators import Operator, exchanged
from hpcnqs.vmc.local import local_values, off_diagonal

# (bound, spins, log ψ, a uniform number in [0, 1) for each sample) → values
Estimator = Callable[[Bound, Array, Array, Array], Array]


def estimators(
    wave: Wave, model: Model, own: Mapping[str, Operator], sign_rule: Sequence[int] = ()
) -> dict[str, Estimator]:
    """The built-in ones undo the Hamiltonian's sign rule. A user's own share its basis."""
    rotated = np.isin(np.arange(model.sites), sign_rule)
    physical = Unrotated(wave, rotated)

    def built_in(estimator: Callable[..., Array], *given: Any) -> Estimator:
        return lambda bound, spins, log_psi, uniform: estimator(
            physical, *given, bound, spins, log_psi + log_prior(rotated, spins), uniform
        )

    found = {
        "spin": built_in(spin_correlation, model),
        "plaquette": built_in(plaquette_correlation, model),
        "total-spin": built_in(total_spin),
    } | {name: functools.partial(any_operator, wave, op) for name, op in own.items()}
    return {name: jax.jit(estimator) for name, estimator in found.items()}


def _pick(options: np.ndarray, uniform: Array) -> Array:
    return jnp.asarray(options)[(uniform * len(options)).astype(int)]


def _spin_products(
    wave: Wave, bound: Bound, spins: Array, log_psi: Array, origin: Array, wanted: Array | bool
) -> Array:
    """S_origin·S_j for each wanted site j, by the full exchange estimator."""
    aligned = jnp.take_along_axis(spins, origin[:, None], axis=1) * spins
    flips = off_diagonal(
        wave,
        bound,
        log_psi,
        jnp.where((aligned < 0) & wanted, 0.5, 0),
        lambda rows, j: exchanged(spins[rows], origin[rows], j),
    )
    return flips.real + jnp.where(wanted, aligned / 4, 0)


def spin_correlation(
    wave: Wave, model: Model, bound: Bound, spins: Array, log_psi: Array, uniform: Array
) -> Array:
    """G(r) from one random origin a sample: N/2 amplitudes."""
    origin = _pick(np.arange(model.sites), uniform)
    products = _spin_products(wave, bound, spins, log_psi, origin, True)
    by_distance = jnp.take_along_axis(products, jnp.asarray(lattice.displaced(model.L))[origin], 1)
    return by_distance.at[:, 0].set(0.75)


def total_spin(wave: Wave, bound: Bound, spins: Array, log_psi: Array, uniform: Array) -> Array:
    """S² from all pairs, N²/4 amplitudes. Only then does its noise vanish on a multiplet."""
    samples, sites = spins.shape

    def pairs_above(i: Array) -> Array:
        origin, above = jnp.full(samples, i), jnp.arange(sites) > i
        return _spin_products(wave, bound, spins, log_psi, origin, above).sum(axis=1)

    return 0.75 * sites + 2 * jax.lax.map(pairs_above, jnp.arange(sites)).sum(axis=0)[:, None]


def plaquette_correlation(
    wave: Wave, model: Model, bound: Bound, spins: Array, log_psi: Array, uniform: Array
) -> Array:
    """C(r) of Eq. 7 as (Q_{p+r} Q_p ψ)/ψ from one random origin p: at most 4N amplitudes.

    A product of two local estimators would be cheaper, and wrong wherever ψ has zeros.
    """
    cycles = jnp.asarray(lattice.plaquette_cycles(model.L))
    corners = jnp.asarray(lattice.plaquettes(model.L))
    origin = _pick(models.plaquette_origins(model), uniform)

    def halves(ring: Array) -> Array:
        """The factors on P and P⁻¹. Where both give the same spins, one stands for the two."""
        same = (ring[..., :2] == ring[..., 2:]).all(axis=-1, keepdims=True)
        return jnp.where(same, jnp.array([1.0, 0.0]), 0.5)

    turned = jnp.take_along_axis(spins[:, None], cycles[origin], axis=2)  # [sample, P or P⁻¹, N]
    first = halves(jnp.take_along_axis(spins, corners[origin], axis=1))
    elements = first[:, :, None, None] * halves(turned[:, :, corners])

    def targets(rows: Array, columns: Array) -> Array:
        direction, plaquette, second = jnp.unravel_index(columns, elements.shape[1:])
        return jnp.take_along_axis(turned[rows, direction], cycles[plaquette, second], axis=1)

    terms = off_diagonal(wave, bound, log_psi, elements.reshape(len(spins), -1), targets)
    products = terms.real.reshape(elements.shape).sum(axis=(1, 3))
    return jnp.take_along_axis(products, jnp.asarray(lattice.displaced(model.L))[origin], axis=1)


def any_operator(
    wave: Wave, operator: Operator, bound: Bound, spins: Array, log_psi: Array, uniform: Array
) -> Array:
    """Evaluated on a random image of σ, since the weights hold only for invariant quantities."""
    term = _pick(np.arange(wave.projection.terms), uniform)
    image = wave.projection.images(spins)[jnp.arange(len(spins)), term]
    log_image = log_psi + jnp.log(wave.projection.characters.astype(complex))[term]
    return local_values(wave, bound, image, log_image, operator).real[:, None]
