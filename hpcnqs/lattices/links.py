"""The links of a square torus. Link 2s leaves vertex s along x, and link 2s + 1 along y."""

import numpy as np

from hpcnqs.lattices.lattice import Lattice

TREES = ("comb", "snake")


class Links(Lattice):
    vectors = ((1, 0), (0, 1))
    basis = ((0.5, 0), (0, 0.5))

    def _around(self, *links: tuple[int, int, int]) -> np.ndarray:
        x, y = self.cells()[:, ::2]
        return np.transpose([self.site(x + u, y + v, b) for u, v, b in links])

    def stars(self) -> np.ndarray:
        """The four links that meet at each vertex."""
        return self._around((0, 0, 0), (0, 0, 1), (-1, 0, 0), (0, -1, 1))

    def plaquettes(self) -> np.ndarray:
        """The four links around each face."""
        return self._around((0, 0, 0), (1, 0, 1), (0, 1, 0), (0, 0, 1))

    def loops(self) -> np.ndarray:
        """The straight loops round an L×L torus, as [direction, position, link]."""
        along_x = 2 * np.arange(self.sites // 2).reshape(self.extent)
        return np.array([along_x.T, along_x + 1])

    def checkerboard(self) -> np.ndarray:
        """The links along x."""
        return np.arange(self.sites) % 2 == 0

    def spanning_tree(self, shape: str) -> np.ndarray:
        """L² − 1 links that join all vertices: every row, and a rung between each two rows.

        The rungs lie at one end, or at alternating ends. Gauss's law fixes these links once the
        other L² + 1 are chosen (Appendix C).
        """
        y = np.arange(self.side - 1)
        x = 0 * y if shape == "comb" else (1 - y % 2) * (self.side - 1)
        return np.sort(np.r_[self.loops()[0, :, :-1].ravel(), self.site(x, y, 1)])

    def outside_tree(self, shape: str) -> np.ndarray:
        return np.setdiff1d(np.arange(self.sites), self.spanning_tree(shape))
