"""What a config will cost, worked out without building its network."""

from dataclasses import dataclass

from hpcnqs.config import checks
from hpcnqs.config.schema import Config
from hpcnqs.errors import InputError

BASE_BYTES = 10**9  # the interpreter, the compiler and one chunk's activations
GRAM_COPIES = 4  # the shares, the assembled matrix, its shifted copy and the Cholesky factor


def vit_parameters(config: Config) -> int:
    ansatz, d = config.ansatz, config.ansatz.dim
    offsets = (ansatz.window or config.model.L // ansatz.patch) ** 2
    layer = 6 * d * d + 9 * d + ansatz.heads * offsets
    return (ansatz.patch**2 + 1) * d + ansatz.layers * layer + 2 * d * d + 8 * d


def rows(config: Config) -> int:
    """M: the samples, or roughly the orbits that the first stage of a full summation visits."""
    if not config.sampling.exact:
        return config.sampling.samples
    first = next((n for n, stage in enumerate(config.stages) if stage.steps), None)
    return -(
        -checks.sector_states(config) // len(config.full_group(first).with_translations().terms)
    )


@dataclass(frozen=True)
class Memory:
    """Bytes on one rank."""

    jacobian: int
    gram: int

    @property
    def total(self) -> int:
        return BASE_BYTES + self.jacobian + self.gram


def memory(config: Config, parameters: int, ranks: int) -> Memory:
    M, width = rows(config), 4 if config.precision == "float32" else 8
    side = min(2 * M, parameters) if config.sampling.exact else 2 * M
    return Memory(2 * -(-M // ranks) * parameters * width, GRAM_COPIES * 8 * side**2)


def check_memory(config: Config, parameters: int, ranks: int, available: int) -> None:
    need = memory(config, parameters, ranks)
    if need.total <= available:
        return
    fewer = "set sampling.exact = false" if config.sampling.exact else "lower sampling.samples"
    if BASE_BYTES + need.gram > available:
        cure = f"More ranks do not shrink the Gram matrix: {fewer}"
    else:
        cure = f"Use more GPUs or nodes, {fewer}, or lower ansatz.dim or ansatz.layers"
    raise InputError(
        f"this run needs about {need.total / 1e9:,.1f} GB of memory a rank, and a rank has "
        f"{available / 1e9:,.1f} GB. With {rows(config):,} samples, {parameters:,} parameters and "
        f"{ranks} rank(s), the Jacobian takes {need.jacobian / 1e9:,.1f} GB and the Gram matrix "
        f"{need.gram / 1e9:,.1f} GB. {cure}."
    )


def step_work(config: Config, terms: int) -> float:
    """Rough arithmetic of a step, per sample and parameter. Only ratios between stages matter."""
    sites = config.model.sites
    amplitudes = 10 * terms if sites <= 16 else sites + (1.5 * sites + 10) * terms
    return amplitudes * sites / config.ansatz.patch**2 + 4 * config.sampling.samples
