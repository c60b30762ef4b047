"""The step. It is the same for every ansatz, source of configurations, optimiser and device."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from hpcnqs.vmc.weighted import ConfigurationSource, Weighted

if TYPE_CHECKING:
    from hpcnqs.optimisers import Update


class Stepped(NamedTuple):
    chains: np.ndarray  # which move in any case
    update: "Update | None"  # None if anything was not finite
    figures: dict[str, Any]


def step(
    source: ConfigurationSource,
    optimiser: Callable[[Weighted], "Update"],
    theta: np.ndarray,
    chains: np.ndarray,
    key: jax.Array,
) -> Stepped:
    def is_finite(tree: Any) -> bool:
        mine = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))
        return all(source.comm.collect(mine))

    chains, here = source.draw(theta, chains, key)
    chains, figures = jax.device_get((chains, here.figures))
    if not is_finite(figures):
        return Stepped(chains, None, figures)
    update = jax.device_get(optimiser(here))
    return Stepped(chains, update if is_finite(update) else None, figures | update.figures)
