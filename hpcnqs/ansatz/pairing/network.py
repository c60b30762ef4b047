"""The definition of the pairing state: Ψ(σ) = Re V(σ) Σ_k sgn(σ) det f_k[U, D].

U and D are the sites of the up and the down spins, in order. With 2S more spins up than down, f has
2S further columns, the unpaired orbitals, which are always taken. V is a network's factor, or 1.
"""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.spins.sector import ups


@dataclass(frozen=True, eq=False)
class Pairs:
    numbers: np.ndarray  # [i, j]: which parameter f_ij is
    determinants: int
    sz: float

    @property
    def sites(self) -> int:
        return len(self.numbers)

    @property
    def ups(self) -> int:
        return ups(self.sites, abs(self.sz))

    @property
    def unpaired(self) -> int:
        return 2 * self.ups - self.sites

    def is_up(self, spins: Array) -> Array:
        """At negative Sz the down spins play this part."""
        return spins > 0 if self.sz >= 0 else spins < 0

    def matrices(self, parameters: dict[str, Array]) -> Array:
        """Each f with its orbitals, as [determinant, N, N + 2S]."""
        f = parameters["pairs"][:, self.numbers]
        return jnp.concatenate([f, parameters["orbitals"]], axis=-1) if self.sz else f

    def ordered(self, spins: Array) -> tuple[Array, Array]:
        """U followed by D, as [..., N], and sgn(σ), the sign of that permutation."""
        is_up = self.is_up(spins)
        order = jnp.argsort(~is_up, axis=-1, stable=True).astype(jnp.int32)
        crossings = (order[..., : self.ups] - jnp.arange(self.ups, dtype=jnp.int32)).sum(axis=-1)
        return order, 1 - 2 * (crossings % 2)

    def with_orbitals(self, sites: Array) -> Array:
        """The columns of f for these sites, and then those that are always taken."""
        always = self.sites + jnp.arange(self.unpaired, dtype=sites.dtype)
        return jnp.concatenate([sites, jnp.tile(always, (*sites.shape[:-1], 1))], axis=-1)


def log_real_sum(log_terms: Array) -> Array:
    """log Re Σ exp, over the last axis."""
    top = jax.lax.stop_gradient(log_terms.real.max(axis=-1, keepdims=True))
    top = jnp.where(jnp.isfinite(top), top, 0)
    total = jnp.exp(log_terms - top).sum(axis=-1).real
    modulus = jnp.log(abs(total)) + top[..., 0]
    return jax.lax.complex(modulus, jnp.where(total < 0, jnp.pi, 0).astype(modulus.dtype))


class Determinants(nn.Module):
    """Spins ±1 of shape [batch, N] to log Ψ of shape [batch]. `starts` gives the parameters."""

    pairs: Pairs
    precision: str
    factor: nn.Module | None = None

    @nn.compact
    def __call__(self, spins: Array) -> Array:
        pairs, K = self.pairs, self.pairs.determinants
        shapes: dict[str, tuple[int, ...]] = {"pairs": (K, int(pairs.numbers.max()) + 1)}
        if pairs.sz:
            shapes["orbitals"] = (K, pairs.sites, pairs.unpaired)
        start = nn.initializers.normal(1.0)
        f = pairs.matrices(
            {name: self.param(name, start, shapes[name], complex) for name in shapes}
        )
        f = f.astype(jnp.promote_types(self.precision, jnp.complex64))

        order, sign = pairs.ordered(spins)
        U, D = order[..., : pairs.ups], pairs.with_orbitals(order[..., pairs.ups :])
        phase, log_modulus = jnp.linalg.slogdet(f[:, U[..., :, None], D[..., None, :]])
        log_terms = log_modulus.astype(float) + 1j * jnp.angle(sign * phase).astype(float)
        if self.factor is not None:
            log_terms += self.factor(spins)
        return log_real_sum(jnp.moveaxis(log_terms, 0, -1))
