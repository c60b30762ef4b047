"""What a config will cost, put together from what its classes say."""

from hpcnqs.calculation.config import Config
from hpcnqs.errors import InputError
from hpcnqs.optimisers.cost import BASE_BYTES, MemoryNeed, Work


def memory(config: Config, ranks: int) -> MemoryNeed:
    return config.optimizer.memory(config, config.parameter_count, ranks)


def check_memory(config: Config, ranks: int, available: int) -> None:
    need = memory(config, ranks)
    if need.total <= available:
        return
    shortfall = (
        f"this run needs about {need.total / 1e9:,.1f} GB of memory a rank, and a rank has "
        f"{available / 1e9:,.1f} GB."
    )
    smaller = "make the network smaller, as with ansatz.dim"
    if not need.gram:
        raise InputError(f"{shortfall} Set sampling.exact = false, or {smaller}.")
    fewer = "set sampling.exact = false" if config.sampling.exact else "lower sampling.samples"
    if BASE_BYTES + need.gram > available:
        cure = f"More ranks do not shrink the Gram matrix: {fewer}"
    else:
        cure = f"Use more GPUs or nodes, {fewer}, or {smaller}"
    raise InputError(
        f"{shortfall} With {config.batch_size():,} samples, {config.parameter_count:,} parameters "
        f"and {ranks} rank(s), the Jacobian takes {need.jacobian / 1e9:,.1f} GB and the Gram "
        f"matrix {need.gram / 1e9:,.1f} GB. {cure}."
    )


def step(config: Config, stage: int | None, ranks: int) -> Work:
    return config.optimizer.work(config, stage, ranks)


def measurement(config: Config, ranks: int) -> Work:
    if config.has_table or config.sampling.exact:
        amplitudes = float(config.state_count)
    else:
        a_site = 1.5 + sum(each.amplitudes_a_site for each in config.measure.observables)
        a_sample = config.model.sites * (1 + len(config.full_group().terms) * a_site)
        amplitudes = config.measure.samples * a_sample
    return Work(config.ansatz.amplitude_flops(config) * amplitudes / ranks)


def flops(config: Config, work: Work, cores: int) -> float:
    """In units of float32 matrix products. A GPU has 0 cores."""
    return work.flops(config.ansatz.slowdown(config), cores)
