"""What a config will cost, put together from what its classes say."""

import itertools
from dataclasses import replace

from hpcnqs.calculation.config import Config
from hpcnqs.errors import InputError
from hpcnqs.optimisers.cost import BASE_BYTES, MemoryNeed, Work
from hpcnqs.optimisers.optimiser import NEIGHBOURS_A_SITE


def memory(config: Config, ranks: int, cores: int = 0) -> MemoryNeed:
    """Each of a rank's CPU cores works on a sample of its own. A GPU has 0 cores."""
    need = config.optimizer.memory(config, config.parameter_count, ranks)
    return replace(need, scratch=max(cores, 1) * config.ansatz.scratch_bytes(config))


def check_memory(config: Config, ranks: int, available: int, cores: int = 0) -> None:
    need = memory(config, ranks, cores)
    if need.total <= available:
        return
    shortfall = (
        f"this run needs about {need.total / 1e9:,.1f} GB of memory a rank, and a rank has "
        f"{available / 1e9:,.1f} GB."
    )
    smaller = f"make the network smaller, as with ansatz.{config.ansatz.key_for_its_size}"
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
    return config.optimizer.work(config.in_stage(stage), stage, ranks)


def measurement(config: Config, ranks: int) -> Work:
    if config.has_table or config.sampling.exact:
        return Work(config.ansatz.amplitude_flops(config) * config.state_count / ranks)
    a_site = NEIGHBOURS_A_SITE + sum(each.amplitudes_a_site for each in config.measure.observables)
    a_sample = config.ansatz.sample_flops(config, len(config.full_group().terms), a_site, rows=0)
    return Work(config.measure.samples * a_sample / ranks)


def steps_by_stage(config: Config) -> list[int]:
    """Of all priors, or of all heats and one start. A stage that may end early counts in full."""
    lengths, tried = [stage.steps for stage in config.stages], len(config.priors())
    if not config.has_heats:
        return [tried * steps for steps in lengths]
    before = itertools.accumulate(lengths, initial=0)
    in_a_heat = (
        min(max(config.heat_steps - done, 0), n) for done, n in zip(before, lengths, strict=False)
    )
    return [steps + tried * heat for steps, heat in zip(lengths, in_a_heat, strict=True)]


def flops(config: Config, work: Work, cores: int) -> float:
    """In units of float32 matrix products. A GPU has 0 cores."""
    return work.flops(config.ansatz.slowdown(config), cores)
