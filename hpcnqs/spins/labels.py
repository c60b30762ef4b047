"""Our spins are ±1, with +1 up. Each of NetKet's spaces has labels of its own."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array


def up_and_down(hilbert: Any) -> np.ndarray:
    """For each site. NetKet's σᶻ is +1 on its first state, be that labelled 1, −1 or 0."""
    return np.array([hilbert.states_at_index(i) for i in range(hilbert.size)], np.int8).T


def as_labels(hilbert: Any, spins: Any) -> Array:
    up, down = up_and_down(hilbert)
    return jnp.where(spins > 0, up, down)


def as_spins(hilbert: Any, labels: Any) -> Array:
    return jnp.where(labels == up_and_down(hilbert)[0], jnp.int8(1), jnp.int8(-1))
