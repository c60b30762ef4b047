"""The momenta at which a cluster's structure factor is taken."""

import itertools
import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from hpcnqs.lattices.lattice import Lattice

_TIE = 1e-9


class Zone(NamedTuple):
    k: np.ndarray  # [k, axis], in the plane
    neighbours: np.ndarray  # [k, step]: the nearest other k
    outline: np.ndarray  # [corner, axis]: of the first Brillouin zone


def _whole_pairs(reach: int) -> np.ndarray:
    return np.array(list(itertools.product(range(reach, -reach - 1, -1), repeat=2)))


@cache
def zone(lattice: Lattice) -> Zone:
    """Every k that fits the cluster, up to where S(k) repeats. An open axis counts as a ring.

    With several sites a cell, that is beyond the first zone: three times its area on the
    honeycomb lattice, and four times on the kagome.
    """
    reciprocal = 2 * np.pi * np.linalg.inv(lattice.vectors).T
    within = np.subtract(lattice.basis, lattice.basis[0])
    zones = math.lcm(*(Fraction(x).limit_denominator(12).denominator for x in within.ravel()))
    periods = np.array([g.shift for g in lattice.supercell().translations])
    spacing = np.linalg.inv(periods).T  # in units of the reciprocal vectors

    def labels(fractions: np.ndarray) -> np.ndarray:
        """Equal for momenta that give all sites the same phases."""
        turns = fractions @ np.r_[np.eye(2), within].T
        return np.round(turns * zones * lattice.sites).astype(int) % (zones * lattice.sites)

    counts = np.indices([zones * cells for cells in lattice.extent]).reshape(2, -1).T
    copies = ((counts @ spacing) % zones)[:, None] + zones * _whole_pairs(1)
    lengths = np.round(np.linalg.norm(copies @ reciprocal, axis=2), 9).ravel()
    by_length = copies.reshape(-1, 2)[np.argsort(lengths, kind="stable")]
    fractions = by_length[np.sort(np.unique(labels(by_length), axis=0, return_index=True)[1])]

    lengths = np.linalg.norm(fractions @ reciprocal, axis=1)
    steps = fractions[(lengths > _TIE) & (lengths < lengths[1] + _TIE)]
    place = {label.tobytes(): number for number, label in enumerate(labels(fractions))}
    around = labels(fractions[:, None] + np.r_[steps, -steps])
    neighbours = np.array([[place[label.tobytes()] for label in row] for row in around])
    return Zone(fractions @ reciprocal, neighbours, _outline(reciprocal))


def _outline(reciprocal: np.ndarray) -> np.ndarray:
    """The corners of the region that lies nearer to 0 than to any other reciprocal point."""
    from scipy.spatial import Voronoi

    points = _whole_pairs(2) @ reciprocal
    cells = Voronoi(points)
    corners = cells.vertices[cells.regions[cells.point_region[len(points) // 2]]]
    return corners[np.argsort(np.arctan2(corners[:, 1], corners[:, 0]))]
