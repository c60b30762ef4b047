"""The files that docs/extending.md shows, and the ladder's matrix written without the package."""

import functools
import re

import numpy as np

from tests import support


def write_examples(folder):
    page = (support.ROOT / "docs" / "extending.md").read_text()
    folder.mkdir(exist_ok=True)
    for text, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", page, re.DOTALL):
        (folder / name).write_text(text)
    return folder / "ladder.toml"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


PAULI = {"x": [[0, 1], [1, 0]], "y": [[0, -1j], [1j, 0]], "z": [[1, 0], [0, -1]]}


def string(letters, members, sites):
    """Site 0 is the first factor, and up is its first state."""
    chosen = dict(zip(members, letters, strict=True))
    factors = [PAULI[chosen[i]] if i in chosen else np.eye(2) for i in range(sites)]
    return functools.reduce(np.kron, factors)


def heisenberg(bonds, sites):
    return sum(string(2 * letter, bond, sites) for bond in bonds for letter in "xyz").real / 4


def ladder(rung, L=4):
    """The ground state's energy, and its mean Sᵢ·Sⱼ on a rung."""
    legs = heisenberg([(i, (i + 2) % (2 * L)) for i in range(2 * L)], 2 * L)
    rungs = heisenberg([(2 * x, 2 * x + 1) for x in range(L)], 2 * L)
    energies, vectors = np.linalg.eigh(legs + rung * rungs)
    return energies[0], vectors[:, 0] @ rungs @ vectors[:, 0] / L
