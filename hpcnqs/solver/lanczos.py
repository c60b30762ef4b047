"""Sample the products of ψ, Hψ and H²ψ, a few chains at a time."""

from collections.abc import Callable

import jax
import numpy as np

from hpcnqs.calculation import cost
from hpcnqs.errors import RunError
from hpcnqs.observables import lanczos
from hpcnqs.parallel.comm import shared
from hpcnqs.parallel.shard import Shard
from hpcnqs.solver.problem import Problem
from hpcnqs.store.records import Bins, Measurement, Moments, TrainingState
from hpcnqs.vmc import stats
from hpcnqs.vmc.network import PreparedParameters
from hpcnqs.vmc.powers import STRAYS, Powers


class MomentSampling:
    """A round of all chains can take as long as a hundred steps, so it is cut into pieces."""

    def __init__(
        self,
        problem: Problem,
        state: TrainingState,
        powers: Callable[..., Powers],
        prepared: PreparedParameters,
    ) -> None:
        self.problem, self.prepared, config = problem, prepared, problem.config
        self._powers = powers
        self._least = cost.lanczos_samples(problem.whole.config, state.steps_by_stage, state.shape)
        self._piece = max(cost.lanczos_samples_a_step(config), Shard.least(problem.comm))

    def samples_left(self, data: Measurement) -> int:
        """Up to the end of a round, so that all chains count alike."""
        if not self.problem.config.measure.lanczos:
            return 0
        chains, wanted = len(data.chains), max(self._least, data.moments_wanted)
        return max(-(-wanted // chains) * chains - data.moments_taken, 0)

    def take_a_piece(self, data: Measurement) -> None:
        """From the chains as they stand, going on where the last piece ended."""
        chains, first = len(data.chains), data.moments_taken % len(data.chains)
        pieces = max(chains // self._piece, 1)
        shard = Shard(self.problem.comm, -(-chains // pieces))
        numbers = shard.mine(np.minimum(first + np.arange(shard.total), chains - 1))
        key = self.problem.key("measure", data.draws, 2)
        uniform = np.asarray(jax.random.uniform(key, (chains, STRAYS)))
        found = shard.map(self._powers, self.prepared, data.chains[numbers], uniform[numbers])
        log_weight, amplitudes = (shard.everyone(each)[: chains - first] for each in found)
        _add(data, first, log_weight, amplitudes)


def _add(data: Measurement, first: int, log_weight: np.ndarray, amplitudes: np.ndarray) -> None:
    count = data.series.shape[1]
    if data.moments is None:
        log_scale = float(np.nan_to_num(log_weight.max(), neginf=0))
        centre = lanczos.energy_of(np.exp(log_weight - log_scale), amplitudes)
        data.moments = Moments(Bins(np.zeros(count), np.zeros((count, 9)), 0), centre, log_scale)
    moments = data.moments
    weights = np.exp(log_weight - moments.log_scale)
    products = weights[:, None] * lanczos.products(amplitudes, moments.centre)
    if not np.isfinite(products).all():
        raise shared(RunError("the final state has local energies that are not finite"))
    sums, old = stats.bin_by_chain(np.pad(products, ((first, 0), (0, 0))), count), moments.bins
    moments.bins = Bins(old.weights + sums[:, 0], old.sums + sums, old.samples + len(weights))
