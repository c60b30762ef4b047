"""Sample the final state into bins, and cure what more sampling can cure."""

import math
from collections.abc import Callable, Mapping

import jax
import numpy as np

from hpcnqs.calculation.config import Config
from hpcnqs.errors import RunError
from hpcnqs.observables import lanczos
from hpcnqs.observables.results import summed
from hpcnqs.parallel.comm import shared
from hpcnqs.runner.session import Session
from hpcnqs.runner.time_left import TimeLeft
from hpcnqs.solver import trust
from hpcnqs.solver.estimators import Estimators
from hpcnqs.solver.lanczos import MomentSampling
from hpcnqs.solver.problem import Problem
from hpcnqs.store.records import Bins, Measurement
from hpcnqs.vmc import stats

_BINS = 128
_RESTARTS = 3
_ACCEPTED_A_SITE = 0.15  # moves between two samples of a chain
_MAX_SWEEPS = 16
_EFFECTIVE = 0.25  # of the samples asked for; where uneven weights leave fewer, more are taken
_MAX_EXTENSION = 4
_SUMMED_STEPS = 64  # of Lanczos, for the observables' limits where the whole of ψ is at hand


def measure(problem: Problem, session: Session, is_final: Callable[[], bool]) -> bool:
    """Whether it has completed. The Lanczos step comes first, and `is_final` may end it there."""
    config, record = problem.config, session.record
    if record.measurement is None:
        record.measurement = _empty(_chains(config, record.state.chains))
    data = record.measurement
    for key in outdated(problem, data):
        del data.bins[key]
        data.mixed.pop(key, None)
        session.note(f"measuring {key} again, since its definition has changed")
    data.fingerprints |= {o.key: o.fingerprint for o in problem.observables if o.fingerprint}
    if config.measure.observables:
        data.sign_rule = problem.sign_rule
    if not config.sampling.exact:
        return _Sampling(problem, session).complete(is_final)
    psi, H = problem.amplitudes(record.state), problem.hamiltonian.matrix(problem.space)
    if config.measure.lanczos:
        data.moments = lanczos.summed(H, psi)
    if not is_final():
        return False
    data.bins |= _summed(problem, psi)
    if config.measure.lanczos and problem.observables:
        halfway = lanczos.improved(H, psi, _SUMMED_STEPS // 2)
        last = lanczos.improved(H, halfway, _SUMMED_STEPS // 2)
        both = _summed(problem, halfway), _summed(problem, last)
        for key in (each.key for each in problem.observables):
            sums = np.concatenate([each[key].sums for each in both])
            data.improved[key] = Bins(np.ones(2), sums, len(psi))
    return True


def _summed(problem: Problem, psi: np.ndarray) -> dict[str, Bins]:
    model, sector, space = problem.config.model, problem.config.sector, problem.space
    return summed(model, sector, space, psi[:, None], problem.observables, problem.sign_rule)


def outdated(problem: Problem, data: Measurement) -> list[str]:
    """The observables that were measured under another sign rule, or another definition."""
    return [
        each.key
        for each in problem.config.measure.observables
        if each.key in data.bins
        and (data.sign_rule, data.fingerprints.get(each.key))
        != (problem.sign_rule, each.fingerprint)
    ]


def _chains(config: Config, trained: np.ndarray) -> np.ndarray:
    """Enough chains for the bins, and few enough that each runs long and shows if it mixes."""
    samples = config.measure.samples
    count = min(max(len(trained), 2 * _BINS), max(samples // 16, min(samples, 32)))
    return trained[np.arange(count) % len(trained)]


def _empty(chains: np.ndarray) -> Measurement:
    series = np.zeros((0, min(_BINS, len(chains)), 2))
    return Measurement(chains, np.zeros(len(chains)), series, np.zeros(3))


class _Sampling:
    def __init__(self, problem: Problem, session: Session) -> None:
        record = session.record
        assert record.measurement is not None
        self.session, self.problem, self.config = session, problem, problem.config
        self.data = record.measurement
        self.wave_function = problem.wave_function(record.state)
        self.prepared = self.wave_function.with_factors(problem.prepared(record.state))
        self.programs = Estimators.of(problem, self.wave_function)
        self.sampler = problem.sampler(record.state, len(self.data.chains))
        self.moments = MomentSampling(problem, record.state, self.programs.powers, self.prepared)
        self.observables = {each.key: each for each in problem.observables}

    def complete(self, is_final: Callable[[], bool] = lambda: True) -> bool:
        time_left, moments_time_left = TimeLeft(), TimeLeft()
        while True:
            if self.data.sweeps == 0:
                self._pace_chains()
            elif self.data.settling:
                self._advance(self.data.sweeps)
                self.data.settling -= 1
            elif not (self.moments.samples_left(self.data) or is_final()):
                return False
            elif self.moments.samples_left(self.data):
                self._take_moments(moments_time_left)
            elif rounds := self._rounds_left():
                self._round(list(rounds))
                done, left = len(self.data.series), max(rounds.values()) - 1
                seconds = time_left.seconds_left(1, left)
                self.session.watcher.progress("measuring", done, done + left, seconds, "")
            elif (faults := trust.mixing_faults(self.data)) and self._may_restart():
                self._restart(faults[0])
            else:
                break
            self.session.pause()
        if not self.data.bins["energy"].weights.sum() > 0:
            raise shared(RunError("ψ is 0 on every sample: the projection annihilates the state"))
        return True

    def _take_moments(self, time_left: TimeLeft) -> None:
        data, before = self.data, self.data.moments_taken
        if before % len(data.chains) == 0:
            self._advance(data.sweeps)
        self.moments.take_a_piece(data)
        done, left = data.moments_taken, self.moments.samples_left(data)
        seconds = time_left.seconds_left(done - before, left)
        self.session.watcher.progress("Lanczos step", done, done + left, seconds, "")

    def _rounds_left(self) -> dict[str, int]:
        data, samples = self.data, self.config.measure.samples
        taken = {name: bins.samples for name, bins in data.bins.items()}
        if taken.get("energy", 0) >= samples:
            lacking = _EFFECTIVE / max(data.effective_fraction, 1e-9)
            samples = math.ceil(samples * np.clip(lacking, 1, _MAX_EXTENSION))
        wanted = {"energy": samples}
        for key, observable in self.observables.items():
            if self._wants_a_limit(key):  # which a stored run may have been measured without
                taken[key] = data.mixed[key].samples if key in data.mixed else 0
            wanted[key] = observable.samples(samples, self.config.model)
        left = {name: -((taken.get(name, 0) - n) // len(data.chains)) for name, n in wanted.items()}
        return {name: rounds for name, rounds in left.items() if rounds > 0}

    def _wants_a_limit(self, key: str) -> bool:
        return self.config.measure.lanczos and self.observables[key].has_a_limit

    def _advance(self, sweeps: int) -> np.ndarray:
        data, key = self.data, self.problem.key("measure", self.data.draws, 0)
        data.chains, accepted = self.sampler.advance(self.prepared, data.chains, key, sweeps)
        data.draws += 1
        return accepted

    def _pace_chains(self) -> None:
        """Settling also parts chains that began as copies, which the errors take as independent."""
        sampling, longer = self.config.sampling, 3**self.data.restarts
        acceptance = self._advance(sampling.sweeps).mean()
        needed = math.ceil(_ACCEPTED_A_SITE / max(acceptance, _ACCEPTED_A_SITE / _MAX_SWEEPS))
        self.data.sweeps = max(sampling.sweeps, needed) * longer
        self.data.settling = max(sampling.thermalise, 10)

    def _may_restart(self) -> bool:
        """Not at the price of a user's observable that is not at hand to be measured again."""
        at_hand = self.data.fingerprints.keys() <= self.observables.keys()
        return at_hand and self.data.restarts < _RESTARTS

    def _restart(self, fault: str) -> None:
        self.session.note(f"measuring again with longer chains, because {fault}")
        old, self.data = self.data, _empty(self.data.chains)
        self.data.draws, self.data.restarts = old.draws, old.restarts + 1
        self.data.fingerprints, self.data.sign_rule = old.fingerprints, old.sign_rule
        self.data.moments_wanted, self.data.is_final = old.moments_wanted, old.is_final
        self.session.record.measurement = self.data

    def _round(self, names: list[str]) -> None:
        data, shard = self.data, self.sampler.shard
        accepted, spins = self._advance(data.sweeps), shard.mine(data.chains)
        key = self.problem.key("measure", data.draws, 1)
        uniform = shard.mine(np.asarray(jax.random.uniform(key, (shard.total,))))
        wanted = tuple(filter(self.observables.__contains__, names))
        common = self.prepared, {name: name in names for name in self.observables}
        (log_psi, log_weight, _, energies), found = shard.map(
            self.programs.estimates, common, spins, uniform
        )
        log_w, E = shard.everyone(log_weight), shard.everyone(energies)
        if not len(data.series):
            data.log_scale = float(np.nan_to_num(log_w.max(), neginf=0))
        w = np.exp(log_w - data.log_scale)
        if not np.isfinite(w * E).all():
            raise shared(RunError("the final state has local energies that are not finite"))
        values = {"energy": np.c_[E.real, E.imag, abs(E) ** 2]}
        if self.config.ansatz.is_real:
            square = shard.map(self.programs.square, self.prepared, spins, log_psi, uniform)
            values["energy"][:, 2] = shard.everyone(square)
        mixed = {}
        for name in wanted:
            # The weights hold only for invariant quantities.
            observable, group = self.observables[name], self.wave_function.group
            O = shard.everyone(found[name])
            values[name] = observable.symmetrised(O.real, group)
            if self._wants_a_limit(name):
                with_energy = observable.symmetrised((E.conj()[:, None] * O).real, group)
                mixed[name] = np.c_[E.real, values[name], with_energy]
        count = data.series.shape[1]
        _add(data.bins, count, w, values)
        _add(data.mixed, count, w, mixed)
        by_bin = stats.bin_by_chain(np.c_[w, w * E.real], count)
        data.series = np.concatenate([data.series, by_bin[None]])
        data.accepted = data.accepted + accepted
        data.squares = data.squares + w**2 @ E.real[:, None] ** np.arange(3)


def _add(
    bins: dict[str, Bins], count: int, w: np.ndarray, values: Mapping[str, np.ndarray]
) -> None:
    weights = stats.bin_by_chain(w, count)
    for name, value in values.items():
        sums = stats.bin_by_chain(w[:, None] * value, count)
        old = bins.get(name, Bins(0 * weights, 0 * sums, 0))
        bins[name] = Bins(old.weights + weights, old.sums + sums, old.samples + len(w))
