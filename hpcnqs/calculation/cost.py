"""What a config will cost, put together from what its classes say."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from hpcnqs.calculation.config import Config
from hpcnqs.errors import InputError
from hpcnqs.optimisers.cost import BASE_BYTES, MemoryNeed, Work
from hpcnqs.optimisers.optimiser import NEIGHBOURS_A_SITE

_LANCZOS_SHARE = 0.25  # of the rest of the run, and so a fifth of the whole
_FEWEST, _MOST = 32, 2  # the Lanczos step's samples lie within these factors of `measure.samples`
_DISTINCT = 0.4  # new configurations for each neighbour and each flip of H
_A_PATH = 20_000  # measured on a CPU: finding where two flips lead, in float32 products
_A_LOOKUP = 5_000  # and an amplitude from a table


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
    return Work(config.sector.levels * config.measure.samples * a_sample / ranks)


def _lanczos_sample(config: Config) -> float:
    """In units of a CPU's float32 products, so that every device takes the same samples."""
    model, ansatz = config.model, config.ansatz
    paths = _A_PATH * model.flip_count**2
    a_site = NEIGHBOURS_A_SITE * _DISTINCT * model.flip_count
    terms = len(config.full_group().terms)
    if config.has_table:
        return paths + _A_LOOKUP * a_site * model.sites * terms
    return ansatz.second_order_flops(config, terms, a_site, paths)


def lanczos_samples_a_step(config: Config) -> int:
    """Those that cost as much as a training step."""
    return int(flops(config, step(config, None, 1), 1) / _lanczos_sample(config))


def lanczos_samples(config: Config, steps: Sequence[int], shape: int | None = None) -> int:
    """For a state that was trained for so many steps in each stage, and ended in stage `shape`."""
    training = sum(n * flops(config, step(config, stage, 1), 1) for stage, n in enumerate(steps))
    config = config.in_stage(shape)
    others = training + flops(config, measurement(config, 1), 1)
    affordable, samples = _LANCZOS_SHARE * others / _lanczos_sample(config), config.measure.samples
    by_default = min(max(affordable, samples / _FEWEST), _MOST * samples)
    return max(math.ceil(by_default), config.measure.lanczos_samples or 0)


def lanczos(config: Config, ranks: int) -> Work:
    if config.sampling.exact or not config.measure.lanczos:
        return Work(0)
    samples = config.sector.levels * lanczos_samples(config, [each.steps for each in config.stages])
    return Work(samples * _lanczos_sample(config) / config.ansatz.slowdown(config) / ranks)


def steps_by_stage(config: Config) -> list[int]:
    """Of all priors, or of all heats and one start a level. Each stage counts in full."""
    lengths, tried = [stage.steps for stage in config.stages], len(config.priors())
    if not config.has_heats:
        return [tried * steps for steps in lengths]
    tried += len(config.blocks) if config.ansatz.tries_every_character else 0
    before = itertools.accumulate(lengths, initial=0)
    in_a_heat = (
        min(max(config.heat_steps - done, 0), n) for done, n in zip(before, lengths, strict=False)
    )
    by_stage = zip(lengths, in_a_heat, strict=True)
    return [config.sector.levels * steps + tried * heat for steps, heat in by_stage]


def flops(config: Config, work: Work, cores: int) -> float:
    """In units of float32 matrix products. A GPU has 0 cores."""
    return work.flops(config.ansatz.slowdown(config), cores)
