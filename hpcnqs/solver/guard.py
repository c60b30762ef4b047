"""Keep a recent good state, and go back to it when the energy or the variance runs away.

All that this remembers lies in the state, so a resumed run decides as an undisturbed one does.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hpcnqs.runner.session import Session
from hpcnqs.solver.stepper import Stepper
from hpcnqs.store.records import Fallback, Level
from hpcnqs.vmc.network import Tree

_FIGURES = ("energy", "energy_error", "variance")
_WINDOW = 9  # steps, or rounds of a survey, that make a level
_LONG_WINDOW = 50  # the same, for a drift too slow and small for that
_AS_GOOD, _WORSE = 2, 4  # errors by which an energy may exceed the fallback's
_SPREAD = 0.05  # of the spread of local energies: a rise that a healthy descent may show
_VARIANCE_RATIO = 10
_SLIGHT = 1e-5  # of J in the energy a site, and of J² in the variance a site
_RECOVERY = 100  # steps in which a lowered rate doubles again


def level(figures: Mapping[str, Any]) -> Level:
    """From medians, since one rare sample can carry a mean anywhere."""
    energy, error, variance = (float(np.median(figures[name])) for name in _FIGURES)
    return Level(energy, error * (np.pi / 2 / np.size(figures["energy"])) ** 0.5, variance)


def is_worse(now: Level, good: Level, sites: int, coupling: float) -> bool:
    if not np.isfinite([now.energy, now.variance]).all():
        return True
    rise, slight = now.energy - good.energy, _SLIGHT * sites * coupling
    allowed = _WORSE * np.hypot(now.error, good.error) + _SPREAD * good.variance**0.5 + slight
    # The variance may grow while the energy falls, as on leaving an excited eigenstate.
    scattered = now.variance > _VARIANCE_RATIO * (good.variance + slight * coupling)
    return bool(rise > allowed or (scattered and rise > 0))


class Guard:
    def __init__(self, session: Session, stepper: Stepper) -> None:
        self.session, self.stepper, self.state = session, stepper, stepper.state
        self.problem = stepper.problem
        if self.state.fallback and self.state.fallback.characters != self.state.characters:
            self.state.fallback = self.state.lowest = (
                None  # under another projection it is another state
            )

    def after_step(self, evaluated: Tree) -> None:
        """`evaluated` are the parameters that the history's last row tells of."""
        state, good = self.state, self.state.fallback
        state.caution = min(1.0, state.caution * 2 ** (1 / _RECOVERY))
        last = self._recent(1)
        if good is None:
            self._keep(evaluated, last, since=state.step - 1)
        elif state.step - good.since >= _WINDOW:
            now = self._recent(_WINDOW)
            if self._is_confirmed_worse(now):
                self.retreat(self._described(now))
            elif self._is_as_good(now, last, good.level):
                self._keep(evaluated, min(now, good.level, key=_upper), good.since)
        if state.step % _LONG_WINDOW == 0:
            self._remember_if_lowest()

    def end_stage(self) -> None:
        """The last update has not been evaluated, and the last few fill no window."""
        if self._has_left():
            final = self._surveyed(self.state.parameters, self.state.chains)
            if self._is_confirmed_worse(final):
                self.retreat(self._described(final))
        self._undo_a_drift()

    def _remember_if_lowest(self) -> None:
        state, good = self.state, self.state.fallback
        assert good is not None
        history = {name: column[-_LONG_WINDOW:] for name, column in state.history.items()}
        is_one_state = not history["abandoned"].any() and len(set(history["terms"])) == 1
        if is_one_state and good.step >= state.step - _LONG_WINDOW:
            now = self._agreed(history)
            if state.lowest is None or now.energy < state.lowest.level.energy:
                state.lowest = replace(good, level=now)

    def _undo_a_drift(self) -> None:
        """Each small rise passes as noise, so the good state can follow the energy uphill."""
        state, lowest = self.state, self.state.lowest
        if lowest is None or not self._is_above(self._recent(_LONG_WINDOW), lowest.level):
            return
        final = self._surveyed(state.parameters, state.chains, _LONG_WINDOW)
        again = self._surveyed(lowest.parameters, lowest.chains, _LONG_WINDOW)
        if self._is_above(final, again):
            state.fallback = replace(lowest, level=again)
            self.retreat(self._described(final))

    def _is_above(self, now: Level, good: Level) -> bool:
        slight = _SLIGHT * self.state.sites * self.problem.config.model.coupling
        return bool(now.energy > good.energy + _AS_GOOD * np.hypot(now.error, good.error) + slight)

    def retreat(self, reason: str) -> bool:
        """Whether there was a state to go back to."""
        state, good = self.state, self.state.fallback
        if good is None or not self._has_left():
            return False
        state.parameters, state.chains, state.optimiser = good.parameters, good.chains, None
        state.history["abandoned"][good.step + 1 :] = 1
        state.fallback = replace(good, since=state.step)
        state.caution /= 2
        self.session.note(f"going back to the state of step {good.step}, because {reason}")
        return True

    def _has_left(self) -> bool:
        good, flat = self.state.fallback, self.stepper.network.flatten
        return bool(good and (flat(good.parameters) != flat(self.state.parameters)).any())

    def _keep(self, parameters: Tree, known: Level, since: int) -> None:
        state = self.state
        state.fallback = Fallback(
            parameters, state.chains, dict(state.characters), state.step - 1, since, known
        )

    def _recent(self, steps: int) -> Level:
        return self._agreed({name: self.state.history[name][-steps:] for name in _FIGURES})

    def _surveyed(self, parameters: Tree, chains: np.ndarray, rounds: int = _WINDOW) -> Level:
        rows = self.stepper.survey(parameters, chains, rounds)
        return self._agreed({name: [row[name] for row in rows] for name in _FIGURES})

    def _agreed(self, figures: Mapping[str, Any]) -> Level:
        """Rank 0's for all, since unlike hardware may round differently."""
        return self.problem.comm.on_root(lambda: level(figures))

    def _is_worse(self, now: Level, good: Level) -> bool:
        return is_worse(now, good, self.state.sites, self.problem.config.model.coupling)

    def _is_as_good(self, now: Level, last: Level, good: Level) -> bool:
        """The last step counts by itself too, since a median is late to show a fall."""
        level_holds = now.energy <= good.energy + _AS_GOOD * np.hypot(now.error, good.error)
        last_holds = last.energy <= now.energy + _AS_GOOD * last.error
        return bool(level_holds and last_holds and last.variance <= 2 * now.variance)

    def _is_confirmed_worse(self, now: Level) -> bool:
        """The fallback's level is the luckiest of many, so it is first measured again."""
        good = self.state.fallback
        assert good is not None
        if not self._is_worse(now, good.level):
            return False
        good.level = self._surveyed(good.parameters, good.chains)
        return self._is_worse(now, good.level)

    def _described(self, now: Level) -> str:
        assert self.state.fallback is not None
        good, sites = self.state.fallback.level, self.state.sites
        return (
            f"the energy per site went from {good.energy / sites:.6g} to {now.energy / sites:.6g} "
            f"and the variance from {good.variance:.2g} to {now.variance:.2g}"
        )


def _upper(level: Level) -> float:
    return level.energy + _AS_GOOD * level.error
