"""Sign rules: turning some spins by π about z, which reverses XX + YY on the bonds that leave them.

Energies do not notice. Spin correlations, plaquette correlations and S² do.
"""

from typing import Any

import numpy as np

from hpcnqs.errors import InputError
from hpcnqs.lattices import Lattice
from hpcnqs.lattices.bipartition import bipartition
from hpcnqs.spins import probing
from hpcnqs.spins.netket_operator import NetKetOperator

_BACKGROUNDS = 8
# ZZ − XX − YY, the term that `nk.operator.Heisenberg` writes for a bond under its sign rule.
_RULED_BOND = np.array([[1, 0, 0, 0], [0, -1, -2, 0], [0, -2, -1, 0], [0, 0, 0, 1]])


def rotated_sites(operator: NetKetOperator, lattice: Lattice) -> list[int]:
    """Those that NetKet's own operator has rotated. Any other sign rule must be named."""
    pairs = np.array([each for each in probing.flips(operator) if len(each) == 2], int).reshape(
        -1, 2
    )
    relative = _relative_signs(operator, pairs)
    if not (relative < 0).any():
        return []
    is_netkets = {*map(tuple, pairs[relative < 0].tolist())} <= _ruled_bonds(operator.to_netket())
    mask = bipartition(operator.sites, pairs[relative != 0], relative[relative != 0] < 0)
    if mask is None:
        if not is_netkets:  # no rotation would make these couplings alike
            return []
        raise _unnamed("its sign rule is no rotation of spins, so it is not a Heisenberg model", [])
    sites = np.flatnonzero(mask).tolist()
    if not is_netkets:
        is_marshall = (mask == lattice.checkerboard()).all()
        raise _unnamed(
            "its XX + YY and ZZ couplings differ in sign, as under a sign rule, which would change "
            "the spin and plaquette correlations and S²",
            ['"marshall"' if is_marshall else str(sites)],
        )
    return sites


def _unnamed(cause: str, guesses: list[str]) -> InputError:
    cures = [f"{guess} if it has that rule" for guess in guesses]
    cures.append('"none" if it is written in the physical spins')
    return InputError(
        f"hamiltonian: {cause}. Set measure.sign_rule to {', or '.join(cures)}. "
        "With measure.observables = [] it does not matter"
    )


def _ruled_bonds(operator: Any) -> set[tuple[int, ...]]:
    """NetKet keeps no flag, but stores the array that it wrote. Products of σ's are sparse."""
    if not hasattr(operator, "acting_on"):
        return set()
    return {
        tuple(sorted(map(int, sites)))
        for sites, term in zip(operator.acting_on, operator.operators, strict=True)
        if isinstance(term, np.ndarray)
        and term.shape == _RULED_BOND.shape
        and np.allclose(term, term[0, 0] * _RULED_BOND, atol=0)
    }


def _relative_signs(operator: NetKetOperator, pairs: np.ndarray) -> np.ndarray:
    """For each pair, the sign of its XX + YY coupling times that of ZZ; 0 if either is absent."""
    if not len(pairs):
        return np.zeros(0)
    others = probing.backgrounds(operator)[:_BACKGROUNDS]

    def with_pair(first: int, second: int) -> np.ndarray:
        spins = np.repeat(others[:, None], len(pairs), axis=1)
        spins[:, np.arange(len(pairs))[:, None], pairs] = first, second
        return spins.reshape(-1, operator.sites)

    def element(row: tuple[int, int], column: tuple[int, int]) -> np.ndarray:
        found = probing.matrix_elements(operator, with_pair(*row), with_pair(*column))
        return found.real.reshape(len(others), len(pairs))

    exchange = element((1, -1), (-1, 1))
    ising = sum(a * b * element((a, b), (a, b)) for a in (1, -1) for b in (1, -1))
    return _clear_sign(exchange, exchange) * _clear_sign(np.asarray(ising), exchange)


def _clear_sign(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Of the mean over backgrounds, in which terms of more spins cancel but for their noise."""
    mean, noise = values.mean(axis=0), values.std(axis=0) / len(values) ** 0.5
    return np.sign(mean) * (abs(mean) > 3 * noise + 1e-6 * abs(scale).max())
