"""The host memory and the disk that a run needs."""

from hpcnqs.calculation import cost
from hpcnqs.calculation.config import Config
from hpcnqs.cluster.site import Resources
from hpcnqs.store.records import HISTORY
from hpcnqs.sweeps.points import blaming

_MARGIN, _SPARE = 1.25, 10**9  # on the estimate of a rank's memory
_CUDA_BYTES = 4 * 10**9  # on the host: a guess at its libraries and the compiler
_FILES = 3  # two checkpoints and the result
_STATE_COPIES = 4  # the parameters, the optimiser's memory, and two states to go back to
_BINS, _NUMBERS_A_SITE = 128, 2.4  # of an observable. Its limit takes twice as many again
_FILE_BYTES = 80_000  # of HDF5's own


def check_memory(name: str, config: Config, resources: Resources) -> None:
    if resources.memory is not None:
        with blaming(name):
            cost.check_memory(config, resources.ranks, resources.memory, resources.cores)


def _richest(config: Config) -> Config:
    """A target goes only as far as its memory allows."""
    return config.in_stage(len(config.every_stage) - 1)


def host_bytes(config: Config, resources: Resources) -> int:
    """Of one node."""
    richest = _richest(config)
    need = cost.memory(richest, resources.ranks, resources.cores)
    a_rank = need.total
    if not resources.cores:
        # Without CUDA-aware MPI, what the ranks exchange passes through the host, in and out.
        exchanged = 2 * need.jacobian + need.gram if resources.ranks > 1 else 0
        on_the_card = resources.memory or exchanged
        a_rank = _CUDA_BYTES + min(exchanged, 2 * on_the_card) + 2 * _file_bytes(richest)
    return round(resources.ranks_per_node * (_MARGIN * a_rank + _SPARE))


def _file_bytes(config: Config) -> int:
    sites, steps = config.model.sites, sum(stage.steps for stage in config.every_stage)
    state = _STATE_COPIES * (8 * config.parameter_count + config.sampling.samples * sites)
    bins = 8 * _BINS * _NUMBERS_A_SITE * sites * len(config.measure.observables)
    bins *= 3 if config.measure.lanczos else 1
    hidden = 8 * config.measure.hidden * (sites + 2 * config.ansatz.activations(config)[0] // sites)
    a_level = state + 8 * len(HISTORY) * steps + round(bins) + hidden + _FILE_BYTES
    return config.sector.levels * a_level


def disk_bytes(config: Config) -> int:
    return _FILES * _file_bytes(_richest(config))
