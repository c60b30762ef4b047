"""The kernels as back ends. Each is used only once it has agreed with the Flax module."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array

from hpcnqs.ansatz.vit.network import Transformer
from hpcnqs.parallel import device
from hpcnqs.vmc.kernels import fault, require_agreement, unoptimised
from hpcnqs.vmc.network import FlaxBackend, PreparedParameters, in_chunks

if TYPE_CHECKING:
    from hpcnqs.ansatz.vit.kernel.transformer import Kernel

_MOST_GPU_FEATURES = 96  # its kernel keeps them in registers
_DIFFERENCE = 1e-8  # of a parameter, in float64


class KernelBackend(FlaxBackend):
    def __init__(self, kernel: "Kernel", variables: Mapping[str, Any]) -> None:
        super().__init__(kernel.module, variables, np.float32)
        self.kernel = kernel

    def log_amplitudes(self, prepared: PreparedParameters, spins: Array, chunk: int) -> Array:
        return self.kernel.log_amplitudes(prepared.theta, spins)

    def rows(self, prepared: PreparedParameters, images: Array, cotangents: Array) -> Array:
        return self.kernel.rows(prepared.theta, images, cotangents)

    def samples_at_once(self, terms: int, chunk: int) -> int:
        return self.kernel.lanes


class GpuBackend(FlaxBackend):
    """Amplitudes come from the GPU's kernel. Derivatives are far fewer, and stay with Flax."""

    module: Transformer

    def log_amplitudes(self, prepared: PreparedParameters, spins: Array, chunk: int) -> Array:
        from hpcnqs.ansatz.vit.gpu_kernel import log_amplitudes

        of_some = functools.partial(log_amplitudes, self.module, self.layout.tree(prepared.leaves))
        return in_chunks(of_some, spins, chunk).astype(np.complex128)


def fastest(module: Transformer, variables: Mapping[str, Any], dtype: Any) -> FlaxBackend:
    flax, on_cpu = FlaxBackend(module, variables, dtype), device.on_cpu()
    if flax.dtype != np.float32 or not (on_cpu or module.dim <= _MOST_GPU_FEATURES):
        return flax
    if cause := fault(lambda: checked_kernel(module) if on_cpu else check_gpu_kernel(module)):
        flax.note = f"the ViT runs in Flax, which is slower, since its kernel failed: {cause}"
        return flax
    if on_cpu:
        return KernelBackend(checked_kernel(module), variables)
    return GpuBackend(module, variables, dtype)


def _random_case(module: Transformer, samples: int) -> tuple[FlaxBackend, np.ndarray, np.ndarray]:
    """The definition in float64, θ and spins."""
    random = np.random.default_rng(0)
    spins = random.choice(np.array([-1, 1], np.int8), (samples, module.L**2))
    variables = jax.eval_shape(module.init, jax.random.key(0), spins)
    definition = FlaxBackend(module.clone(dtype=np.float64), variables, np.float64)
    return definition, random.normal(0, 0.4, definition.layout.size).astype(np.float32), spins


@functools.lru_cache(maxsize=16)
def check_gpu_kernel(module: Transformer) -> None:
    """Compares log Ψ at random weights. Two layers hold every step, and compile sooner."""
    from hpcnqs.ansatz.vit.gpu_kernel import log_amplitudes

    module = module.clone(layers=min(module.layers, 2))
    definition, theta, spins = _random_case(module, 128)

    def both(theta: Array, spins: Array) -> tuple[Array, Array]:
        leaves = definition.layout.leaves(theta)
        found = log_amplitudes(module, definition.layout.tree(leaves), spins)
        return found, definition.apply(leaves, spins)

    found, wanted = jax.device_get(jax.jit(both)(theta, spins))
    alive = np.isfinite(wanted)
    require_agreement(amplitudes=np.exp(found[alive] - wanted[alive]) - 1)


@functools.lru_cache(maxsize=16)
def checked_kernel(module: Transformer) -> "Kernel":
    """Compares log Ψ, and its slope along one random direction, at random weights."""
    from hpcnqs.ansatz.vit.kernel.transformer import Kernel

    definition, theta, spins = _random_case(module, Kernel.lanes)
    random, layout = np.random.default_rng(1), definition.layout
    kernel = Kernel(module, layout.starts, layout.size)
    direction = random.normal(size=layout.size)

    in_flax = unoptimised(lambda theta, spins: definition.apply(layout.leaves(theta), spins))
    before, after = (np.asarray(in_flax(theta + h * direction, spins)) for h in (0, _DIFFERENCE))
    alive = np.isfinite(before)
    slope = (np.exp(after[alive] - before[alive]) - 1) / _DIFFERENCE

    def in_kernel(theta: Array, spins: Array, cotangents: Array) -> tuple[Array, Array]:
        return kernel.log_amplitudes(theta, spins), kernel.rows(theta, spins[:, None], cotangents)

    # Each cotangent c gives Re(c ∂ log Ψ), so random phases test both parts in one row.
    phases = np.exp(2j * np.pi * random.random(len(spins)))
    log_psi, rows = jax.device_get(unoptimised(in_kernel)(theta, spins, phases[:, None, None]))
    slope_errors = [
        abs(row @ direction - wanted) / np.linalg.norm(row)
        for row, wanted in zip(rows[alive, 0], (phases[alive] * slope).real, strict=True)
    ]
    require_agreement(
        amplitudes=np.exp(log_psi[alive] - before[alive]) - 1, derivatives=np.array(slope_errors)
    )
    return kernel
