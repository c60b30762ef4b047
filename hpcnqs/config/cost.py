"""What a config will cost, worked out without building its network."""

from dataclasses import dataclass

from hpcnqs import symmetry
from hpcnqs.config import checks
from hpcnqs.config.schema import Config, Model
from hpcnqs.errors import InputError

TABLE_SITES = 16  # up to here a step asks for more amplitudes than the sector has states
BASE_BYTES = 10**9  # the interpreter, the compiler and one chunk's activations
GRAM_COPIES = 4  # the shares, the assembled matrix, its shifted copy and the Cholesky factor
# Measured on a CPU, each in units of the ViT's matrix products.
_ELEMENTWISE, _AMPLITUDES_A_ROW = 20, 5
_PASSES = 250  # copying and centring an entry of X
_XLA_SLOWER, _FLOAT64_SLOWER = 5, 3
_groups: dict[tuple, symmetry.Group] = {}


def vit_parameters(config: Config) -> int:
    ansatz, d = config.ansatz, config.ansatz.dim
    offsets = (ansatz.window or config.model.L // ansatz.patch) ** 2
    layer = 6 * d * d + 9 * d + ansatz.heads * offsets
    return (ansatz.patch**2 + 1) * d + ansatz.layers * layer + 2 * d * d + 8 * d


def correlator_parameters(model: Model, order: int, patch: int, dim: int) -> int:
    """Eq. 53."""
    patches = max(model.L // patch, 1) ** 2
    return (model.sites // patches + patches) * dim + 3 * (order - 1) * dim**2 + order + 1


def parameters(config: Config) -> int:
    """Of a built-in network."""
    ansatz = config.ansatz
    if ansatz.name == "correlator":
        return correlator_parameters(config.model, ansatz.order, ansatz.patch, ansatz.dim)
    if ansatz.name == "single-layer":
        return ansatz.dim * (config.model.sites + ansatz.bias + 1)
    if ansatz.name == "rbm":
        return ansatz.dim * (config.model.sites + ansatz.bias) + 1
    return vit_parameters(config)


def descends(config: Config) -> bool:
    """Whether a step is one of L-BFGS, and not of stochastic reconfiguration."""
    return config.sampling.exact and config.ansatz.is_real


def has_table(config: Config) -> bool:
    return config.model.conserves_sz and config.model.sites <= TABLE_SITES


def _features(config: Config) -> int:
    return config.ansatz.order + 1 if config.ansatz.name == "correlator" else config.ansatz.dim


def _group(config: Config, stage: int | None) -> symmetry.Group:
    """`full_group`, once for all the points of a sweep that share it."""
    so_far = config.stages[: None if stage is None else stage + 1]
    key = (config.bare_group(), config.model.cell, *(tuple(each.symmetry) for each in so_far))
    if key not in _groups:
        _groups[key] = config.full_group(stage)
    return _groups[key]


def rows(config: Config) -> int:
    """M: the samples, or roughly the orbits that the first stage of a full summation visits."""
    if not config.sampling.exact:
        return config.sampling.samples
    first = next((n for n, stage in enumerate(config.stages) if stage.steps), None)
    return -(-checks.sector_states(config) // len(_group(config, first).with_translations().terms))


@dataclass(frozen=True)
class Memory:
    """Bytes on one rank."""

    jacobian: int
    gram: int

    @property
    def total(self) -> int:
        return BASE_BYTES + self.jacobian + self.gram


def memory(config: Config, parameters: int, ranks: int) -> Memory:
    if descends(config):  # a few copies of every state's features, H, and of the L-BFGS memory
        a_state = 6 * _features(config) + 6 * config.model.sites
        return Memory(8 * (checks.sector_states(config) * a_state + 400 * parameters), 0)
    M, width = rows(config), 4 if config.precision == "float32" else 8
    side = min(2 * M, parameters) if config.sampling.exact else 2 * M
    return Memory(2 * -(-M // ranks) * parameters * width, GRAM_COPIES * 8 * side**2)


def check_memory(config: Config, parameters: int, ranks: int, available: int) -> None:
    need = memory(config, parameters, ranks)
    if need.total <= available:
        return
    if descends(config):
        raise InputError(
            f"this run needs about {need.total / 1e9:,.1f} GB of memory a rank, and a rank has "
            f"{available / 1e9:,.1f} GB. Lower ansatz.dim or ansatz.parameters."
        )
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


def _amplitude_flops(config: Config) -> int:
    if config.ansatz.is_real:  # small products run at about a fifth of the ViT's rate
        d, patches = config.ansatz.dim, (config.model.L // config.ansatz.patch) ** 2
        layer = d * d * (patches + 2 * d) if d < patches else patches * d * (d + 2 * patches)
        return 10 * (config.model.sites * d + (config.ansatz.order - 1) * layer)
    ansatz, patches = config.ansatz, max(config.model.sites // config.ansatz.patch**2, 1)
    a_layer = 6 * ansatz.dim + (ansatz.window**2 or patches) + _ELEMENTWISE
    pooled = 0 if any(config.momentum) else 2 * ansatz.dim  # the last dense layer, on one patch
    return 2 * patches * ansatz.dim * (ansatz.layers * a_layer - pooled)


@dataclass(frozen=True)
class Work:
    """Of one rank: floating-point operations, and the bytes that it receives."""

    network: float
    gram: float = 0
    solve: float = 0
    traffic: float = 0

    def flops(self, config: Config, cores: int) -> float:
        """Each part weighed by how much slower it runs than the ViT does. A GPU has `cores` 0."""
        if not cores:
            return self.network + self.gram + self.solve
        has_kernel = config.ansatz.name == "vit" and config.precision == "float32"
        in_float64 = self.gram + cores * self.solve  # the solve has one thread
        return self.network * (1 if has_kernel else _XLA_SLOWER) + _FLOAT64_SLOWER * in_float64


def step(config: Config, stage: int | None, ranks: int) -> Work:
    """If the state carries every symmetry that is listed up to this stage, or in any."""
    if descends(config):  # the features, then the gradient, and now and then both again
        return Work(6 * _amplitude_flops(config) * checks.sector_states(config) / ranks)
    M, sites, P = rows(config), config.model.sites, parameters(config)
    group = _group(config, stage)
    terms, height = len(group.terms), M * (2 if group.conjugation is None else 1)
    walked = M * sites * (config.sampling.sweeps + 1.5 * terms) / ranks
    amplitudes = checks.sector_states(config) if has_table(config) else walked
    side = min(height, P) if config.sampling.exact else height
    jacobian = height * P * (4 if config.precision == "float32" else 8) * (side == height)
    return Work(
        network=_amplitude_flops(config)
        * (amplitudes + _AMPLITUDES_A_ROW * height * terms / ranks),
        gram=height * P * (side + _PASSES) / ranks,
        solve=side**3 / 3,
        traffic=(jacobian + 5 * side**2) * (1 - 1 / ranks),  # 5: float64, of a padded triangle
    )


def measurement(config: Config, ranks: int) -> Work:
    if has_table(config) or config.sampling.exact:
        return Work(_amplitude_flops(config) * checks.sector_states(config) / ranks)
    a_site = {"spin": 0.5, "plaquette": 2.5, "total-spin": 4}
    terms = len(_group(config, None).terms)
    amplitudes = 1 + terms * (1.5 + sum(a_site[o] for o in set(config.measure.observables)))
    sites = config.measure.samples * config.model.sites
    return Work(_amplitude_flops(config) * sites * amplitudes / ranks)
