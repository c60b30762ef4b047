"""⟨H²⟩ by sampling a state that has zeros.

The mean of |E_L|² misses every σ' with ψ(σ') = 0 and (Hψ)(σ') ≠ 0, since no chain visits it. But
⟨H²⟩ is a sum of (Hψ)(σ')* H(σ', σ) ψ(σ) over pairs, and a pair can be counted from either end: from
σ' as usual, or from σ where ψ(σ') is much the smaller.
"""

import jax.numpy as jnp
from jax import Array

from hpcnqs.spins.operators import Operator
from hpcnqs.vmc.local import off_diagonal
from hpcnqs.vmc.network import PreparedParameters
from hpcnqs.vmc.wave_function import WaveFunction

_SMALL = 0.01


def second_moment(
    wave_function: WaveFunction,
    hamiltonian: Operator,
    prepared: PreparedParameters,
    spins: Array,
    log_psi: Array,
    uniform: Array,
) -> Array:
    """For each sample. It is |E_L|² where no neighbour's amplitude is far from the sample's."""
    diagonal, elements, targets, _ = hamiltonian.connections(spins)
    terms = off_diagonal(wave_function, prepared, spins, log_psi, elements, targets)
    energies = diagonal + terms.sum(axis=1)
    given_away = jnp.where(_SMALL * abs(terms) > abs(elements), terms, 0).sum(axis=1)

    # One of the small neighbours, at random, stands for them all.
    small = (abs(terms) < _SMALL * abs(elements)) & (log_psi.real > -jnp.inf)[:, None]
    count, rows = small.sum(axis=1), jnp.arange(len(spins))
    chosen = jnp.argmax(jnp.cumsum(small, axis=1) > (uniform * count).astype(int)[:, None], axis=1)
    there = hamiltonian.connections(targets(rows, chosen))
    onward = jnp.where(count[:, None] > 0, there.elements, 0)
    beyond = off_diagonal(wave_function, prepared, spins, log_psi, onward, there.targets).sum(
        axis=1
    )
    taken_over = count * (terms[rows, chosen] * there.diagonal + elements[rows, chosen] * beyond)
    return (energies.conj() * (energies - given_away) + taken_over).real
