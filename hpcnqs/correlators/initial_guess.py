"""Where a real amplitude starts, from two eigenproblems that are small on any lattice.

From random weights these networks stick at a domain wall, and ReLU at any shell of states.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse

from hpcnqs.models import Model
from hpcnqs.spins import pauli
from hpcnqs.spins.exact import lowest
from hpcnqs.spins.sector import Sector

_LINEAR = 5.0  # a bias that leaves u·σ + b positive on nearly every configuration


class InitialGuess(NamedTuple):
    direction: tuple[float, ...] | None  # the unit vector u of the best state c + u·σ, if any
    offset: float = _LINEAR  # a good b for ReLU(u·σ + b)
    peak: np.ndarray | None = None  # where that is largest, if it is 0 on nearly all others


def initial_guess(model: Model, sector: Sector) -> InitialGuess:
    if model.conserves_sz:
        return InitialGuess(None)
    H = model.hamiltonian(sector)
    assert isinstance(H, pauli.Pauli)
    if not np.isin(H.products.sum(axis=1), (1, 2)).any():
        return InitialGuess(None)
    energy, u = _best_linear(H)
    direction = tuple(u.tolist())
    peak = np.where(u < 0, -1, 1).astype(np.int8)
    if model.space(sector).contains(peak[None])[0]:
        peaked, ratio, neighbours = _best_around(H, peak)
        if peaked < energy and (step := np.min((peak - neighbours) @ u)) > 0:
            return InitialGuess(direction, float(step / (1 - ratio) - u @ peak), peak)
    return InitialGuess(direction)


def _best_linear(H: pauli.Pauli) -> tuple[float, np.ndarray]:
    """Averaged over all configurations. Row N of the matrix stands for the constant."""
    N, count = H.flips.shape[1], H.products.sum(axis=1)
    couplings, flips = H.couplings[count == 0], H.flips[count == 0]
    matrix = scipy.sparse.diags_array(np.r_[-2 * couplings @ flips, 0] + couplings.sum()).tolil()
    for term in np.flatnonzero((count == 1) | (count == 2)):
        i, j = [*np.flatnonzero(H.products[term]), N][:2]
        matrix[i, j] = matrix[j, i] = matrix[i, j] + H.couplings[term]
    constant, coupled = matrix[N, N], matrix[[N], :N].nnz > 0
    # On its own the constant may be lowest, and would give no direction.
    matrix, top = matrix.tocsr()[: N + coupled, : N + coupled], 4 * abs(H.couplings).sum()
    energy, vector = lowest(lambda v: matrix @ v - top * v, N + coupled)
    u = vector[:N] * (np.sign(vector[-1]) or 1)
    stars = H.couplings[count == 4].sum()  # constant under Gauss's law
    return min(energy + top, constant) + stars, u / (np.linalg.norm(u) or 1)


def _best_around(H: pauli.Pauli, peak: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Of one configuration and an equal amplitude on those that H joins to it: the energy, the
    ratio of the two amplitudes, and those configurations."""
    here = H.connections(jnp.asarray(peak[None]))
    count = here.elements.shape[1]
    neighbours = here.targets(jnp.zeros(count, int), jnp.arange(count))
    hop = min(float(here.elements.sum()), 0) / count**0.5  # ReLU has no negative amplitude
    outer = float(H.connections(neighbours).diagonal.mean())
    energies, vectors = np.linalg.eigh([[float(here.diagonal[0]), hop], [hop, outer]])
    inner, around = abs(vectors[:, 0])
    ratio = min(around / (inner * count**0.5 + 1e-300), 0.5)  # more would let in the next shell
    one_flip = peak * (1 - 2 * np.eye(len(peak), dtype=np.int8))
    return energies[0], ratio, np.asarray(neighbours) if hop else one_flip
