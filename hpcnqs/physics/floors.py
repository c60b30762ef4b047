"""The lowest energy over the polynomials of a given order (Eq. 17)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse.linalg

from hpcnqs import fourier, lattice, links
from hpcnqs.config import Config, defaults
from hpcnqs.errors import InputError
from hpcnqs.physics import orders, pauli
from hpcnqs.physics.sector import Sector

_DENSE = 200
# What a unit without bias keeps of the orders; ReLU keeps order 1 and all the even ones.
_UNBIASED = {"cosh": "even", "sinh": "odd", "tanh": "odd", "sigmoid": "constant-plus-odd"}


class Floor(NamedTuple):
    energy: float
    psi: np.ndarray  # on the states of the model's space
    dimension: int  # of the polynomials


def lowest(apply: Callable[[np.ndarray], np.ndarray], size: int) -> tuple[float, np.ndarray]:
    """`apply` must have a negative lowest eigenvalue, since Lanczos misses one at 0."""
    if size <= _DENSE:
        energies, vectors = np.linalg.eigh(np.array([apply(row) for row in np.eye(size)]))
    else:
        operator = scipy.sparse.linalg.LinearOperator((size, size), apply, dtype=float)
        start = np.random.default_rng(0).normal(size=size)
        energies, vectors = scipy.sparse.linalg.eigsh(
            operator, 1, which="SA", v0=start, ncv=30, tol=1e-13
        )
    return float(energies[0]), vectors[:, 0]


def of_pauli(config: Config, order: int, parity: str = "all", tree: str | None = None) -> Floor:
    model, space = config.model, pauli.space(config.model, config.sector.winding)
    rows = orders.correlators(
        space, order, parity, links.outside_tree(model.L, tree) if tree else None
    )
    if not len(rows):
        raise InputError(f"--order: no correlator up to order {order} is {parity}")
    H = pauli.hamiltonian(model)
    matrix, top = H.matrix(space, rows), 2 * abs(H.couplings).sum()
    if model.name == "ising" and len(rows) == space.size:
        # The two Néel states split by less than round-off. A field selects this parity of ΠX.
        wrong = scipy.sparse.eye_array(len(rows)) - pauli.ground_parity(model).matrix(space, rows)
        matrix = matrix + defaults.coupling(model) / 2 * wrong
    energy, vector = lowest(lambda v: matrix @ v - top * v, len(rows))
    coefficients = np.zeros(space.size)
    coefficients[rows] = vector
    return Floor(float(energy + top), fourier.walsh_hadamard(coefficients), len(rows))


def at_fixed_sz(config: Config, order: int, H: Any, sector: Sector) -> Floor:
    """Of a sign prior times a polynomial, with the best of the priors that a run would try."""
    within, top = orders.FixedSz(sector), 2 * abs(H).sum(axis=1).max()

    def floor(prior: str) -> Floor:
        up = (sector.states > 0) & lattice.prior_sites(config.model.L, prior)
        sign = 1 - 2 * (up.sum(axis=1) % 2)

        def apply(v: np.ndarray) -> np.ndarray:
            v = within.up_to(order, v)
            return within.up_to(order, sign * (H @ (sign * v)) - top * v)

        energy, vector = lowest(apply, sector.size)
        return Floor(energy + top, sign * vector, within.dimension(order))

    return min(map(floor, defaults.priors(config)), key=lambda found: found.energy)


def of_run(config: Config, winding: list[int] | None) -> dict[str, float]:
    """The exact energies that a run of the Ising model or the toric code is to be judged by."""
    ansatz, model = config.ansatz, config.model
    found = {"ground_energy": of_pauli(config, model.sites).energy}
    sector = config.sector.model_copy(update={"winding": winding})
    config = config.model_copy(update={"sector": sector})  # as projected
    if ansatz.name == "correlator":
        found["floor"] = of_pauli(config, ansatz.order, ansatz.parity).energy
        if model.has_gauss_law:
            found["floor_outside_tree"] = of_pauli(
                config, ansatz.order, ansatz.parity, "comb"
            ).energy
    elif ansatz.name == "single-layer" and not ansatz.bias and ansatz.activation in _UNBIASED:
        found["floor"] = of_pauli(config, model.sites, _UNBIASED[ansatz.activation]).energy
    return found
