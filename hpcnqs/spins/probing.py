"""What a user's Hamiltonian is made of, found from its action on a few configurations."""

from collections import defaultdict

import numpy as np

from hpcnqs.errors import InputError
from hpcnqs.spins.netket_operator import NetKetOperator, probes

_ROUND_OFF = 1e-9  # of the largest element
_CHUNK_ENTRIES = 2**24


def backgrounds(operator: NetKetOperator) -> np.ndarray:
    """At the least Sz, where the most terms act, whatever the run's sector."""
    return probes(operator.sites, operator.sites % 2 / 2, np.random.RandomState(0))


def matrix_elements(operator: NetKetOperator, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """⟨σ|H|σ'⟩ for each pair of a row σ and a column σ'."""
    size = max(1, _CHUNK_ENTRIES // operator.connected(rows[:1])[0].size)
    found = []
    for start in range(0, len(rows), size):
        targets, elements = map(np.asarray, operator.connected(rows[start : start + size]))
        wanted = (targets == columns[start : start + size, None]).all(axis=-1)
        found.append((elements * wanted).sum(axis=1))
    return np.concatenate(found)


def flips(operator: NetKetOperator) -> dict[tuple[int, ...], float]:
    """Each set of spins that H flips, with its largest matrix element."""
    spins = backgrounds(operator)
    found: dict[tuple[int, ...], float] = defaultdict(float)
    for spin, targets, elements in zip(
        spins, *map(np.asarray, operator.connected(spins)), strict=True
    ):
        # Terms that flip the same spins add up, and may cancel, as XX and YY do on parallel ones.
        summed: dict[tuple[int, ...], complex] = defaultdict(complex)
        for target, element in zip(targets, elements, strict=True):
            summed[tuple(np.flatnonzero(target != spin).tolist())] += element
        for members, element in summed.items():
            found[members] = max(found[members], abs(element))
    found.pop((), None)
    least = _ROUND_OFF * max(found.values(), default=0)
    return {members: size for members, size in sorted(found.items()) if size > least}


def coupling(operator: NetKetOperator) -> float:
    """J of a Heisenberg model. Where Ising terms or fields dominate, it follows those."""
    spins = backgrounds(operator)
    rows, swapped = np.arange(len(spins)), spins.copy()
    random = np.random.RandomState(1).uniform(size=spins.shape)
    swapped[rows, (random * spins).argmax(axis=1)] = -1
    swapped[rows, (random * spins).argmin(axis=1)] = 1
    before, after = (matrix_elements(operator, each, each).real for each in (spins, swapped))
    # A swap on the square lattice changes the diagonal by 1.4 J in the root mean square.
    diagonal = np.sqrt(np.mean((after - before) ** 2)) / 2
    if not (found := max(2 * max(flips(operator).values(), default=0), diagonal)) > 0:
        raise InputError("hamiltonian: is a constant at fixed Sz, or not finite")
    return float(found)
