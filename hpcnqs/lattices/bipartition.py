"""Split sites into two sets, given which bonds must run between them."""

import numpy as np


def bipartition(sites: int, bonds: np.ndarray, crossing: np.ndarray) -> np.ndarray | None:
    """A mask that differs at the two ends of the `crossing` bonds and of no others, if one exists.

    Each site has two copies, inside and outside, and a bond joins the copies that go together.
    """
    import scipy.sparse.csgraph  # slow, and planning seldom gets here

    i, j = bonds.T
    ends = np.r_[i, i + sites], np.r_[j + sites * crossing, j + sites * ~crossing]
    graph = scipy.sparse.coo_array((np.ones(2 * len(bonds)), ends), shape=(2 * sites, 2 * sites))
    inside, outside = scipy.sparse.csgraph.connected_components(graph, False)[1].reshape(2, sites)
    return None if (inside == outside).any() else inside < outside
