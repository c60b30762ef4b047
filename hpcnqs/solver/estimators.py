"""The compiled programs that measure a state."""

import functools
from typing import Any

import jax
import numpy as np

from hpcnqs.observables.observable import Estimator, Observable
from hpcnqs.solver.problem import Problem
from hpcnqs.spins.signs import log_sign
from hpcnqs.vmc.local import Local, local_energies
from hpcnqs.vmc.powers import powers
from hpcnqs.vmc.variance import second_moment
from hpcnqs.vmc.wave_function import Unrotated, WaveFunction

Estimates = tuple[Local, dict[str, Any]]


def estimator(problem: Problem, observable: Observable, wave_function: WaveFunction) -> Estimator:
    """With the Hamiltonian's sign rule undone if the observable asks for that."""
    model, sector = problem.config.model, problem.config.sector
    if not (problem.sign_rule and observable.is_in_physical_spins):
        return observable.estimator(model, sector, wave_function)
    rotated = np.isin(np.arange(model.sites), problem.sign_rule)
    estimate = observable.estimator(model, sector, Unrotated(wave_function, rotated))
    return lambda prepared, spins, log_psi, uniform: estimate(
        prepared, spins, log_psi + log_sign(rotated, spins), uniform
    )


class Estimators:
    @classmethod
    def of(cls, problem: Problem, wave_function: WaveFunction) -> "Estimators":
        """A run's levels share them. They must be given the projection's factors."""
        key = cls, wave_function.network, wave_function.projection.shape
        if key not in problem.sources:
            problem.sources[key] = cls(problem, wave_function)
        return problem.sources[key]

    def __init__(self, problem: Problem, wave_function: WaveFunction) -> None:
        self.wave_function = wave_function
        self.powers = jax.jit(functools.partial(powers, wave_function, problem.hamiltonian))
        # Estimators that share a sample's neighbourhood are compiled as one, and others each alone.
        shares_work = self.wave_function.expansion is not None
        alone: Any = (lambda function: function) if shares_work else jax.jit
        self.estimators = {
            each.key: alone(estimator(problem, each, self.wave_function))
            for each in problem.observables
        }
        self._local = alone(
            functools.partial(local_energies, self.wave_function, problem.hamiltonian)
        )
        self.estimates = jax.jit(self._estimate_in_chunks) if shares_work else self._estimate
        self.square = jax.jit(
            functools.partial(second_moment, self.wave_function, problem.hamiltonian)
        )

    def _estimate(self, common: tuple[Any, dict[str, bool]], spins: Any, uniform: Any) -> Estimates:
        prepared, is_wanted = common
        local = self._local(prepared, spins)
        wanted = filter(is_wanted.get, self.estimators)
        return local, {
            n: self.estimators[n](prepared, spins, local.log_psi, uniform) for n in wanted
        }

    def _estimate_in_chunks(self, common: tuple[Any, dict[str, Any]], *rows: Any) -> Estimates:
        """An observable that has its samples gives zeros, so that nothing is compiled again."""
        parameters, is_wanted = common

        def of_some(prepared: Any, spins: Any, uniform: Any) -> Estimates:
            local, found = self._local(prepared, spins), {}
            for name, estimator in self.estimators.items():
                call = jax.jit(
                    functools.partial(estimator, prepared, spins, local.log_psi, uniform)
                )
                zeros = functools.partial(jax.numpy.zeros_like, jax.eval_shape(call))
                found[name] = jax.lax.cond(is_wanted[name], call, zeros)
            return local, found

        return self.wave_function.by_samples(of_some, parameters, *rows)
