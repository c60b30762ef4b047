"""Sample the final state into bins, and cure what more sampling can cure."""

import functools
import math
from collections.abc import Mapping

import jax
import numpy as np

from hpcnqs import stats
from hpcnqs.comm import shared
from hpcnqs.config import Config
from hpcnqs.errors import RunError
from hpcnqs.physics import exact
from hpcnqs.runner import trust
from hpcnqs.runner.pace import Pace
from hpcnqs.runner.problem import Problem
from hpcnqs.runner.session import Session
from hpcnqs.store.records import Bins, Measurement
from hpcnqs.vmc.estimators import estimators
from hpcnqs.vmc.step import local_energies
from hpcnqs.vmc.variance import second_moment

_BINS = 128
_RESTARTS = 3
_ACCEPTED_A_SITE = 0.15  # moves between two samples of a chain
_MAX_SWEEPS = 16
_EFFECTIVE = 0.25  # of the samples asked for; where uneven weights leave fewer, more are taken
_MAX_EXTENSION = 4


def measure(session: Session) -> None:
    problem, record = session.problem, session.record
    if record.measurement is None:
        record.measurement = _empty(_chains(problem.config, record.state.chains))
    record.measurement.fingerprints |= {
        n: op.fingerprint() for n, op in problem.observables.items()
    }
    if is_in_another_basis(problem, record.measurement):
        for name in problem.config.measure.observables:
            record.measurement.bins.pop(name, None)
        record.measurement.sign_rule = problem.sign_rule
    if problem.config.sampling.exact:
        record.measurement.bins |= _full_summation(session)
    else:
        _Sampling(session).complete()


def is_in_another_basis(problem: Problem, measured: Measurement) -> bool:
    """Whether the built-in observables were taken under another sign rule than today's."""
    return bool(problem.config.measure.observables) and measured.sign_rule != problem.sign_rule


def _chains(config: Config, trained: np.ndarray) -> np.ndarray:
    """Enough chains for the bins, and few enough that each runs long and shows if it mixes."""
    samples = config.measure.samples
    count = min(max(len(trained), 2 * _BINS), max(samples // 16, min(samples, 32)))
    return trained[np.arange(count) % len(trained)]


def _empty(chains: np.ndarray) -> Measurement:
    series = np.zeros((0, min(_BINS, len(chains)), 2))
    return Measurement(chains, np.zeros(len(chains)), series, np.zeros(3))


def _full_summation(session: Session) -> dict[str, Bins]:
    problem, config, sector = session.problem, session.problem.config, session.problem.sector
    psi = problem.amplitudes(session.record.state)[:, None]
    H = exact.matrix(problem.hamiltonian, sector)
    names, own = config.measure.observables, problem.observables
    return exact.summed(config.model, sector, psi, H, names, own, problem.sign_rule)


class _Sampling:
    def __init__(self, session: Session) -> None:
        problem, record = session.problem, session.record
        assert record.measurement is not None
        self.session, self.problem, self.config = session, problem, problem.config
        self.data = record.measurement
        self.wave = problem.wave(record.state)
        self.bound = problem.bound(record.state)
        self.sampler = problem.sampler(record.state, len(self.data.chains))
        self.estimators = estimators(
            self.wave, self.config.model, problem.observables, problem.sign_rule
        )
        self._local = jax.jit(functools.partial(local_energies, self.wave, problem.hamiltonian))
        self._square = jax.jit(functools.partial(second_moment, self.wave, problem.hamiltonian))

    def complete(self) -> None:
        pace = Pace()
        while True:
            if self.data.sweeps == 0:
                self._pace_chains()
            elif self.data.settling:
                self._advance(self.data.sweeps)
                self.data.settling -= 1
            elif rounds := self._rounds_left():
                self._round(list(rounds))
                done, left = len(self.data.series), max(rounds.values()) - 1
                seconds = pace.seconds_left(1, left)
                self.session.watcher.progress("measuring", done, done + left, seconds, "")
            elif (faults := trust.mixing_faults(self.data)) and self._may_restart():
                self._restart(faults[0])
            else:
                break
            self.session.pause()
        if not self.data.bins["energy"].weights.sum() > 0:
            raise shared(RunError("ψ is 0 on every sample: the projection annihilates the state"))

    def _rounds_left(self) -> dict[str, int]:
        data, samples = self.data, self.config.measure.samples
        taken = {name: bins.samples for name, bins in data.bins.items()}
        if taken.get("energy", 0) >= samples:
            lacking = _EFFECTIVE / max(trust.effective_fraction(data), 1e-9)
            samples = math.ceil(samples * np.clip(lacking, 1, _MAX_EXTENSION))
        names = ["energy", *self.config.measure.observables, *self.problem.observables]
        wanted = dict.fromkeys(names, samples)
        if "total-spin" in wanted:  # N²/4 amplitudes a sample, so fewer keep the cost O(N)
            wanted["total-spin"] = math.ceil(samples * 16 / self.config.model.sites)
        left = {name: -((taken.get(name, 0) - n) // len(data.chains)) for name, n in wanted.items()}
        return {name: rounds for name, rounds in left.items() if rounds > 0}

    def _advance(self, sweeps: int) -> np.ndarray:
        data, key = self.data, self.problem.key("measure", self.data.draws, 0)
        data.chains, accepted = self.sampler.advance(self.bound, data.chains, key, sweeps)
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
        at_hand = self.data.fingerprints.keys() <= self.problem.observables.keys()
        return at_hand and self.data.restarts < _RESTARTS

    def _restart(self, fault: str) -> None:
        self.session.note(f"measuring again with longer chains, because {fault}")
        old, self.data = self.data, _empty(self.data.chains)
        self.data.draws, self.data.restarts = old.draws, old.restarts + 1
        self.data.fingerprints, self.data.sign_rule = old.fingerprints, old.sign_rule
        self.session.record.measurement = self.data

    def _round(self, names: list[str]) -> None:
        data, shard = self.data, self.sampler.shard
        accepted, spins = self._advance(data.sweeps), shard.mine(data.chains)
        log_psi, log_weight, _, energies = shard.map(self._local, self.bound, spins)
        log_w, E = shard.everyone(log_weight), shard.everyone(energies)
        if not len(data.series):
            data.log_scale = float(np.nan_to_num(log_w.max(), neginf=0))
        w = np.exp(log_w - data.log_scale)
        if not np.isfinite(w * E).all():
            raise shared(RunError("the final state has local energies that are not finite"))
        values = {"energy": np.c_[E.real, E.imag, abs(E) ** 2]}
        uniform = np.asarray(
            jax.random.uniform(self.problem.key("measure", data.draws, 1), w.shape)
        )
        if self.config.ansatz.is_real:
            square = shard.map(self._square, self.bound, spins, log_psi, shard.mine(uniform))
            values["energy"][:, 2] = shard.everyone(square)
        for name in filter(self.estimators.__contains__, names):
            found = shard.map(
                self.estimators[name], self.bound, spins, log_psi, shard.mine(uniform)
            )
            values[name] = shard.everyone(found)
            if name in ("spin", "plaquette"):  # the weights hold only for invariant quantities
                values[name] = self.wave.group.symmetrise(values[name])
        self._add(w, values)
        data.accepted = data.accepted + accepted
        data.squares = data.squares + w**2 @ E.real[:, None] ** np.arange(3)

    def _add(self, w: np.ndarray, values: Mapping[str, np.ndarray]) -> None:
        data, count = self.data, self.data.series.shape[1]
        weights = stats.bin_by_chain(w, count)
        for name, value in values.items():
            sums = stats.bin_by_chain(w[:, None] * value, count)
            old = data.bins.get(name, Bins(0 * weights, 0 * sums, 0))
            data.bins[name] = Bins(old.weights + weights, old.sums + sums, old.samples + len(w))
            if name == "energy":
                data.series = np.concatenate([data.series, np.c_[weights, sums[:, 0]][None]])
