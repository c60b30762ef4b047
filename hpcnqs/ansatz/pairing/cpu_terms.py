"""`Terms` through the CPU's kernels. They are used only once they have agreed with it."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from hpcnqs.ansatz.machine_code.llvm import LANES
from hpcnqs.ansatz.pairing import cpu_kernel, cpu_swap_sums
from hpcnqs.ansatz.pairing.network import Pairs
from hpcnqs.ansatz.pairing.tableau import Tableau, swap_sums
from hpcnqs.ansatz.pairing.terms import Terms
from hpcnqs.vmc.kernels import require_agreement, unoptimised

LEAST_LANES = 3  # with fewer, the empty lanes cost more than the kernel gains
_call = functools.partial(jax.ffi.ffi_call, vmap_method="sequential")


class KernelTerms(Terms):
    """Its tableaus keep the kernel's layout, apart from log det."""

    def _in_groups(self, x: Array, mode: str) -> Array:
        """[..., lane] to [..., group, lane]."""
        padded = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -self.lanes % LANES)], mode=mode)
        return padded.reshape(*x.shape[:-1], -1, LANES)

    def prepare(self, f: Array) -> Array:
        """Each lane's own f, so that a sample takes whole vectors."""
        (copies,) = self.ordered(f, jnp.arange(self.pairs.sites)[None])
        grouped = jnp.moveaxis(self._in_groups(jnp.moveaxis(copies, 0, -1), "edge"), 2, 0)
        return jnp.stack([grouped.real, grouped.imag], axis=-2)

    def tableaus(self, f: Array, order: Array) -> Tableau:
        return self._computed(f, order, with_blocks=True)

    def log_dets(self, f: Array, order: Array) -> Array:
        return self._computed(f, order, with_blocks=False).log_det

    def _computed(self, f: Array, order: Array, with_blocks: bool) -> Tableau:
        samples, groups, N, n = len(order), len(f), self.pairs.sites, self.pairs.ups
        target, scratch = cpu_kernel.tableaus(N, n, with_blocks)
        results = (
            ShapeDtypeStruct((samples, groups, n + 2, LANES), f.dtype),
            ShapeDtypeStruct((samples * groups, n, cpu_kernel.row_length(n), 2, LANES), f.dtype),
            ShapeDtypeStruct((samples, groups, 2, 2, N - n, n, LANES), jnp.complex64),
            ShapeDtypeStruct((scratch, LANES), f.dtype),
        )
        columns = self.pairs.with_orbitals(order).astype(jnp.int64)
        pivots, inverses, blocks, _ = _call(target, results)(f, columns)
        log_modulus = jnp.log(pivots[:, :, :n]).sum(axis=2, dtype=float) / 2
        angle = jnp.arctan2(pivots[:, :, n + 1], pivots[:, :, n]).astype(float)
        angle = jnp.where(jnp.isfinite(log_modulus), angle, jnp.nan)  # or it would pass for a 0
        log_dets = jax.lax.complex(log_modulus, angle).reshape(samples, -1)[:, : self.lanes]
        return Tableau(log_dets, inverses, blocks)

    def blocks(self, tableaus: Tableau, where: tuple[Array, Array, Array]) -> Any:
        sample, down, up = where

        def block(a: int, b: int) -> Array:
            grouped = tableaus.blocks[sample, :, a, b, down, up]
            return grouped.reshape(*grouped.shape[:-2], -1)[..., : self.lanes]

        return [[block(a, b) for b in (0, 1)] for a in (0, 1)]

    def swap_sums(
        self, tableaus: Tableau, bonds: Array, one_swap: Array, most_bonds: int
    ) -> tuple[Array, Array]:
        samples, groups, _, _, downs, n, _ = tableaus.blocks.shape
        count = min(max(most_bonds, 1), downs)
        _, partners = jax.lax.top_k(abs(bonds.mT), count)
        strengths = jnp.take_along_axis(bonds.mT, partners, axis=2)
        rows = jnp.concatenate([partners, partners + downs], axis=2).astype(jnp.int64)
        target, scratch = cpu_swap_sums.kernel(groups, downs, n, count)
        results = (
            ShapeDtypeStruct((samples, groups, 2, 2, LANES), bonds.dtype),
            ShapeDtypeStruct((scratch, LANES), bonds.dtype),
        )
        parts, _ = _call(target, results)(tableaus.blocks, rows, strengths, one_swap)
        sums = jnp.moveaxis(jax.lax.complex(parts[..., 0, :], parts[..., 1, :]), 2, 0)
        once, twice = sums.reshape(2, samples, -1)[..., : self.lanes]
        return once, twice

    def cotangents_of_f(self, tableaus: Tableau, order: Array, cotangents: Array) -> Array:
        (samples, rows, terms, K), n = cotangents.shape, self.pairs.ups
        shape = samples, rows, K, self.pairs.sites, 2 * n
        by_row = self._in_groups(cotangents.reshape(samples, rows, -1).swapaxes(0, 1), "constant")
        # The rows' places also say which of the result's matrices is meant.
        first = math.prod(shape[3:]) * np.arange(math.prod(shape[:3])).reshape(shape[:3])
        down, across = (x[:, :, None] for x in self.places(order))
        down = down[..., :n] + first.swapaxes(0, 1)[:, :, None, :, None]
        places = jnp.stack(jnp.broadcast_arrays(down, across[..., n:]), axis=-2)
        places = places.reshape(rows, samples, terms * K, 2 * n)
        places = jnp.pad(places, ((0, 0), (0, 0), (0, -self.lanes % LANES), (0, 0)), mode="edge")
        results = (
            ShapeDtypeStruct(shape, jnp.complex64),
            ShapeDtypeStruct(tableaus.inverse.shape[1:], jnp.float32),
        )
        scatter = _call(cpu_kernel.scatter(n), results, input_output_aliases={3: 0})
        parts = jnp.stack([by_row.real, by_row.imag], axis=-2)
        return scatter(tableaus.inverse, parts, places, jnp.zeros(shape, jnp.complex64))[0]


@functools.cache
def check(N: int, sz: float) -> None:
    """Compares the kernels with NumPy's determinants and inverses, for a random f."""
    random, pairs = np.random.default_rng(0), Pairs(np.zeros((N, N), int), LANES, sz)
    terms, n = KernelTerms(pairs, np.arange(N)[None], np.array([False])), pairs.ups
    f = random.normal(size=(LANES, N, 2 * n, 2)) @ [1, 1j]

    bonds = random.normal(size=(1, N - n, n)).astype(np.float32)

    def in_kernel(f: Array) -> tuple[Array, ...]:
        order = jnp.arange(N)[None]
        found = terms.tableaus(terms.prepare(f), order)
        slopes = terms.cotangents_of_f(found, order, jnp.ones((1, 1, 1, LANES), f.dtype))
        _, twice = terms.swap_sums(found, jnp.asarray(bonds), jnp.asarray(bonds), N)
        return found.log_det[0], found.blocks[0, 0], slopes[0, 0, :, :n, n:], twice[0]

    log_dets, blocks, slopes, twice = jax.device_get(unoptimised(in_kernel)(f.astype(np.complex64)))
    (phase, log_modulus), inverse = np.linalg.slogdet(f[:, :n, n:]), np.linalg.inv(f[:, :n, n:])
    wanted = f[:, n:, :n] - f[:, n:, n:] @ inverse @ f[:, :n, :n]
    blocks = [list(row) for row in np.moveaxis(blocks, -1, 2)]
    _, summed = jax.device_get(unoptimised(swap_sums)(blocks, bonds, bonds))
    require_agreement(
        determinants=np.exp(log_dets - log_modulus) / phase - 1,
        tableaus=(blocks[1][0] - wanted) / abs(wanted).max(),
        derivatives=(slopes.mT - inverse) / abs(inverse).max(),
        sums=twice / summed - 1,
    )
