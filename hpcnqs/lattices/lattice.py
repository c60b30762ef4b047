"""A lattice: cells along two axes, with the same sites in each."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, ParamSpec, cast

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt, ValidationError

from hpcnqs.errors import InputError
from hpcnqs.lattices.bipartition import bipartition
from hpcnqs.lattices.maps import Map
from hpcnqs.lattices.supercell import Periods, Supercell

P = ParamSpec("P")
Boundary = Literal["periodic", "open"]
Vectors = tuple[tuple[float, float], ...]


def _for_both_axes(value: Any) -> Any:
    return (value, value) if isinstance(value, str) else value


def remembered(method: Callable[P, np.ndarray]) -> Callable[P, np.ndarray]:
    """Computed once for equal lattices, since the points of a sweep share a few."""

    def read_only(*arguments: P.args, **options: P.kwargs) -> np.ndarray:
        array = method(*arguments, **options)
        array.flags.writeable = False
        return array

    return cast(Callable[P, np.ndarray], functools.wraps(method)(functools.cache(read_only)))


class Lattice(BaseModel):
    """A subclass gives `vectors` and `basis`. Bonds and symmetries follow from them.

    Site b of cell (x, y) has the index (x * extent[1] + y) * len(basis) + b. A tilted cluster
    is given by its two `periods`, and its extent is then that of its `Supercell`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")
    vectors: ClassVar[Vectors]  # the two primitive vectors, in the plane
    basis: ClassVar[Vectors] = ((0, 0),)  # in units of them, from a centre of rotation

    extent: tuple[PositiveInt, PositiveInt]  # cells along each axis
    boundary: Annotated[tuple[Boundary, Boundary], BeforeValidator(_for_both_axes)] = (
        "periodic",
        "periodic",
    )
    periods: Periods | None = None

    def __init__(self, **fields: Any) -> None:
        if periods := fields.get("periods"):
            (a, b), (c, d) = periods
            if a * d == b * c or "open" in fields.get("boundary", ()):
                raise InputError(
                    f"{type(self).__name__}: periods must not be parallel, nor a boundary open"
                )
            fields["extent"] = Supercell.of(periods)[:2]
        try:
            super().__init__(**fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{type(self).__name__}: {'.'.join(map(str, first['loc']))}: {first['msg']}. "
                "A lattice has two axes, so a chain has extent=(L, 1)"
            ) from None

    @property
    def sites(self) -> int:
        return math.prod(self.extent) * len(self.basis)

    @property
    def side(self) -> int:
        """L of an L×L lattice with at least as many cells."""
        return math.isqrt(math.prod(self.extent) - 1) + 1

    @property
    def is_even_torus(self) -> bool:
        """Whether it is periodic and untilted, with one site a cell and whole 2×2 blocks."""
        is_even = not any(cells % 2 for cells in self.extent) and not self.tilt
        return is_even and len(self.basis) == 1 and "open" not in self.boundary

    @property
    def tilt(self) -> int:
        return Supercell.of(self.periods).tilt if self.periods else 0

    def supercell(self, period: tuple[int, int] | None = None) -> Supercell:
        """That of the cluster, or of a state that repeats after so many cells along each axis."""
        along_x, along_y = period or self.extent
        return Supercell(along_x, along_y, self.tilt % along_y)

    def is_tiled_by(self, period: tuple[int, int]) -> bool:
        block = self.supercell(period)
        return all(block.reduced(*g.shift) == (0, 0) for g in self.supercell().translations)

    def shape(self) -> str:
        return " by ".join(map(str, self.periods)) if self.periods else "{}×{}".format(*self.extent)

    def site(self, x: ArrayLike, y: ArrayLike, b: ArrayLike = 0) -> np.ndarray:
        """Cells beyond the edge wrap round."""
        x, y = self.supercell().reduced(np.asarray(x), np.asarray(y))
        return (x * self.extent[1] + y) * len(self.basis) + np.asarray(b)

    @remembered
    def cells(self) -> np.ndarray:
        """x and y of each site's cell, as [axis, site]."""
        return np.array(np.divmod(np.arange(self.sites) // len(self.basis), self.extent[1]))

    def coordinates(self) -> np.ndarray:
        """In units of the primitive vectors, as [site, axis]."""
        return self.cells().T + np.tile(self.basis, (math.prod(self.extent), 1))

    def positions(self) -> np.ndarray:
        """In the plane, as [site, axis]."""
        return self.coordinates() @ np.array(self.vectors)

    def shortest(self, steps: np.ndarray) -> np.ndarray:
        """Vectors [..., axis] in the plane, each taken the shortest way round the cluster."""
        vectors, is_periodic = np.array(self.vectors), np.equal(self.boundary, "periodic")
        periods = np.diag(self.extent)
        if is_periodic.all():
            periods = np.array(self.supercell().shortest_periods(vectors @ vectors.T))
        if not len(periods := periods[is_periodic] @ vectors):
            return steps
        best = near = steps - np.round(steps @ np.linalg.pinv(periods)) @ periods
        for turns in itertools.product((-1, 0, 1), repeat=len(periods)):
            other = near + turns @ periods
            is_shorter = (other**2).sum(axis=-1) < (best**2).sum(axis=-1) - 1e-9
            best = np.where(is_shorter[..., None], other, best)
        return best

    @remembered
    def distances(self) -> np.ndarray:
        """Between all sites, as [i, j]."""
        positions = self.positions()
        return np.linalg.norm(self.shortest(positions - positions[:, None]), axis=-1)

    def segments(self, bonds: np.ndarray) -> np.ndarray:
        """Their ends in the plane, as [bond, end, axis]. One across the boundary sticks out."""
        starts, ends = self.positions()[bonds.T]
        return np.stack([starts, starts + self.shortest(ends - starts)], axis=1)

    def displaced(self) -> np.ndarray:
        """Entry [i, r] is the site i + r, on a torus with one site a cell."""
        x, y = self.cells()
        return self.site(x[:, None] + x, y[:, None] + y)

    @remembered
    def bonds(self, order: int = 1, along: str | None = None) -> np.ndarray:
        """The nearest neighbours, or the second and so on, as [bond, end].

        `along` = "x" or "y" keeps the bonds parallel to that axis. Round a periodic axis of two
        cells, two sites are neighbours both ways, and their bond is listed twice.
        """
        if along not in (None, "x", "y"):
            raise InputError(f"bonds: along must be 'x' or 'y', not {along!r}")
        found = [np.zeros((0, 2), int)]
        for x, y, start, end in self._hops(order):
            step = np.add((x, y), self.basis[end]) - self.basis[start]
            if along is None or np.isclose(step[1 if along == "x" else 0], 0):
                found.append(self._bonds_by(x, y, start, end))
        return np.concatenate(found)

    def wraps_onto_itself(self, order: int) -> bool:
        """Whether the cluster is so small that a site is its own neighbour of this order."""
        hops = [(x, y) for x, y, start, end in self._hops(order) if start == end]
        is_open = np.equal(self.boundary, "open")
        return any(
            self.site(*hop) == 0 and not (is_open & np.not_equal(hop, 0)).any() for hop in hops
        )

    def _hops(self, order: int) -> list[tuple[int, int, int, int]]:
        """The cell's offset, and the two sites of the basis, for each bond of this order."""
        is_flat = [cells == 1 and not self.periods for cells in self.extent]
        reach = [[0] if flat else range(order + 1, -order - 2, -1) for flat in is_flat]
        members = range(len(self.basis))
        lengths = {}
        for x, y, start, end in itertools.product(*reach, members, members):
            if (x, y, end) > (0, 0, start):  # each bond from one end only
                step = np.add((x, y), self.basis[end]) - self.basis[start]
                lengths[x, y, start, end] = round(math.hypot(*step @ np.array(self.vectors)), 6)
        shell = sorted(set(lengths.values()))[order - 1 : order]
        return [hop for hop, length in lengths.items() if length in shell]

    def _bonds_by(self, dx: int, dy: int, start: int, end: int) -> np.ndarray:
        x, y = self.cells()[:, :: len(self.basis)]
        bonds = np.c_[self.site(x, y, start), self.site(x + dx, y + dy, end)]
        kept = bonds[:, 0] != bonds[:, 1]
        for reached, cells, boundary in zip(
            (x + dx, y + dy), self.extent, self.boundary, strict=True
        ):
            if boundary == "open":
                kept &= (reached >= 0) & (reached < cells)
        return bonds[kept]

    def plaquettes(self) -> np.ndarray:
        """The corners of each four-sided face in cyclic order, as [plaquette, corner]."""
        return np.zeros((0, 4), int)

    @remembered
    def checkerboard(self) -> np.ndarray:
        """A mask with site 0 and no two nearest neighbours. It is empty if there is no such."""
        bonds = self.bonds()
        mask = bipartition(self.sites, bonds, np.ones(len(bonds), bool))
        return np.zeros(self.sites, bool) if mask is None else mask == mask[0]

    @property
    def is_bipartite(self) -> bool:
        starts, ends = self.checkerboard()[self.bonds().T]
        return bool((starts != ends).all())

    def stripes(self) -> np.ndarray:
        """A mask of the sites in cells with odd x."""
        return self.cells()[0] % 2 == 1

    @remembered
    def sources(self, g: Map) -> np.ndarray:
        """Entry i is the site that g moves to i. All are −1 if g is no map of the lattice."""
        matrix = np.reshape(g.matrix, (2, 2))
        moved = self.coordinates() @ matrix.T + g.shift
        found = np.full(self.sites, -1)
        for b, offset in enumerate(self.basis):
            cells = np.round(moved - offset).astype(int)
            landed = np.isclose(cells, moved - offset).all(axis=1)
            x, y = cells[landed].T
            found[self.site(x, y, b)] = np.flatnonzero(landed)
        is_map = (found >= 0).all() and self.supercell().is_kept_by(g)
        return found if is_map else np.full(self.sites, -1)

    def rotations(self) -> tuple[Map, ...]:
        """Those that may be symmetries, by the smallest angle first."""
        return _point_maps(self, 1)

    def reflections(self) -> tuple[Map, ...]:
        return _point_maps(self, -1)


@functools.cache
def _point_maps(lattice: Lattice, determinant: int) -> tuple[Map, ...]:
    """The maps that keep lengths, about the middle of the lattice and about its origin."""
    vectors = np.array(lattice.vectors)
    metric, middle = vectors @ vectors.T, lattice.coordinates().mean(axis=0)
    found = []
    for a, b, c, d in itertools.product((1, 0, -1), repeat=4):
        matrix = np.array([[a, b], [c, d]])
        if a * d - b * c == determinant and np.allclose(matrix.T @ metric @ matrix, metric):
            u, v = np.round(middle - matrix @ middle).astype(int).tolist()
            found += [Map((a, b, c, d), (u, v)), Map((a, b, c, d))]
    # The trace is 2 cos(angle), and c > 0 turns anticlockwise.
    return tuple(sorted(found, key=lambda g: (-g.matrix[0] - g.matrix[3], -g.matrix[2])))
