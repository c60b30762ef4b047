"""The lowest energy over the polynomials of a given order (Eq. 17)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from hpcnqs import fourier
from hpcnqs.correlators import orders
from hpcnqs.errors import InputError
from hpcnqs.lattices.links import Links
from hpcnqs.models import Model
from hpcnqs.spins.exact import lowest
from hpcnqs.spins.flip_space import FlipSpace
from hpcnqs.spins.pauli import Pauli
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.signs import sign
from hpcnqs.spins.sz_space import SzSpace


class Floor(NamedTuple):
    energy: float
    psi: np.ndarray  # on the states of the model's space
    dimension: int  # of the polynomials


def of_pauli(
    model: Model, sector: Sector, order: int, parity: str = "all", tree: str | None = None
) -> Floor:
    """Of a model that does not conserve Sz."""
    lattice, space, H = model.lattice(), model.space(sector), model.hamiltonian(sector)
    assert isinstance(space, FlipSpace) and isinstance(H, Pauli)
    spins = lattice.outside_tree(tree) if tree and isinstance(lattice, Links) else None
    rows = orders.correlators(space, order, parity, spins)
    if not len(rows):
        raise InputError(f"--order: no correlator up to order {order} is {parity}")
    matrix, top = H.matrix(space, rows), 2 * abs(H.couplings).sum()
    if (conserved := model.ground_parity()) and len(rows) == space.size:
        string = Pauli.of([conserved], lattice, model.spin_basis).matrix(space, rows)
        matrix = matrix + model.coupling / 2 * (scipy.sparse.eye_array(len(rows)) - string)
    energy, vector = lowest(lambda v: matrix @ v - top * v, len(rows))
    coefficients = np.zeros(space.size)
    coefficients[rows] = vector
    return Floor(float(energy + top), fourier.walsh_hadamard(coefficients), len(rows))


def at_fixed_sz(model: Model, sector: Sector, order: int, priors: Sequence[str]) -> Floor:
    """Of a polynomial times the best of these sign priors."""
    space = SzSpace(model.sites, sector.sz)
    H, within = model.hamiltonian(sector).matrix(space), orders.FixedSz(space)
    top = 2 * abs(H).sum(axis=1).max()

    def floor(prior: str) -> Floor:
        signs = sign(model.prior_mask(prior), space.states)

        def apply(v: np.ndarray) -> np.ndarray:
            v = within.up_to(order, v)
            return within.up_to(order, signs * (H @ (signs * v)) - top * v)

        energy, vector = lowest(apply, space.size)
        return Floor(energy + top, signs * vector, within.dimension(order))

    return min(map(floor, priors), key=lambda found: found.energy)
