"""Which entries of the pair function f are one parameter, and how f moves to another cell."""

import math

import numpy as np

from hpcnqs.lattices import Lattice
from hpcnqs.lattices.lattice import remembered

Cell = tuple[int, int]  # cells of the lattice along each axis


def _home_and_partner(lattice: Lattice, cell: Cell) -> tuple[np.ndarray, np.ndarray]:
    """Each pair (i, j), translated so that i lies in the first cell: i as [N, 1], j as [N, N]."""
    (x, y), b = lattice.cells(), np.arange(lattice.sites) % len(lattice.basis)
    u, v = np.subtract((x, y), lattice.supercell(cell).reduced(x, y))[..., None]
    home = lattice.site(x[:, None] - u, y[:, None] - v, b[:, None])
    return home, lattice.site(x - u, y - v, b)


@remembered
def index(lattice: Lattice, cell: Cell, symmetric: bool) -> np.ndarray:
    """Entry [i, j] is the number of the parameter that f_ij is."""
    home, partner = _home_and_partner(lattice, cell)
    label = home * lattice.sites + partner
    if symmetric:
        label = np.minimum(label, label.T)
    return np.unique(label, return_inverse=True)[1].reshape(label.shape).astype(np.int32)


def members(numbers: np.ndarray) -> np.ndarray:
    """For each parameter its places in the flattened f, filled up with N², which is none."""
    flat, counts = numbers.ravel(), np.bincount(numbers.ravel())
    places = np.full((len(counts), counts.max()), flat.size, np.int32)
    places[np.arange(counts.max()) < counts[:, None]] = np.argsort(flat, kind="stable")
    return places


def count(lattice: Lattice, cell: Cell, symmetric: bool) -> int:
    """Of the parameters."""
    in_a_cell = math.prod(cell) * len(lattice.basis)
    if not symmetric:
        return in_a_cell * lattice.sites
    # A site with itself, or with its copy half-way round the lattice, is its own transpose.
    x, y = lattice.cells()[:, :: len(lattice.basis)]
    is_copy = ~np.any(lattice.supercell(cell).reduced(x, y), axis=0)
    halves = int(np.sum(is_copy & (lattice.site(2 * x, 2 * y) == 0)))
    return in_a_cell * (lattice.sites + halves) // 2


def parameters(f: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """From f as [determinant, N, N]: the mean of the entries that `index` makes one."""
    sums = np.zeros((numbers.max() + 1, len(f)), complex)
    np.add.at(sums, numbers.ravel(), f.reshape(len(f), -1).T)
    return sums.T / np.bincount(numbers.ravel())


def offsets(lattice: Lattice) -> np.ndarray:
    """Cells from i to j by the shortest way round, as [axis, i, j]."""
    cells, extent = lattice.cells(), np.reshape(lattice.extent, (2, 1, 1))
    straight = cells[:, None, :] - cells[:, :, None]
    wraps = np.reshape([each == "periodic" for each in lattice.boundary], (2, 1, 1))
    return np.where(wraps, (straight + extent // 2) % extent - extent // 2, straight)


def on_lattice(f: np.ndarray, old: Lattice, new: Lattice, cell: Cell) -> np.ndarray:
    """f on a lattice at least as large. It must repeat with a `cell` that fits both.

    Pairs further apart than the old lattice allows get 0.
    """
    (x, y), b = new.cells(), np.arange(new.sites) % len(new.basis)
    x, y, (dx, dy) = (x % cell[0])[:, None], (y % cell[1])[:, None], offsets(new)
    weight = np.ones(dx.shape)
    for step, before, now in zip((dx, dy), old.extent, new.extent, strict=True):
        if now > before:  # half-way round the old torus is one pair, and two of the new
            weight *= np.select([2 * abs(step) < before, 2 * abs(step) == before], [1, 0.5])
    return weight * f[:, old.site(x, y, b[:, None]), old.site(x + dx, y + dy, b)]
