"""Whether a stage has stopped gaining. Only the history decides, so a resumed run agrees."""

import numpy as np

from hpcnqs.optimisers.optimiser import ROWS_A_PARAMETER
from hpcnqs.store.records import Level, TrainingState

_EVERY, _FIRST = 10, 60  # steps of a stage between looks, and before the first full one
_EXACT = 1e-7  # the variance a site of an eigenstate, in units of J²
_SIGNIFICANT = 3  # errors
MOST_GAIN = 0.75  # of the variance over J: what further training may yet take off an energy
JUDGED = 20  # steps whose mean stands for an unfinished state


def _of_this_stage(state: TrainingState, name: str) -> np.ndarray:
    """Since the user last changed how it is trained."""
    history = {key: column[state.changed_at :] for key, column in state.history.items()}
    return history[name][(history["stage"] == state.stage) & (history["abandoned"] == 0)]


def last_fall(energy: np.ndarray, span: int) -> tuple[float, float]:
    """From the mean of the span of steps before the last to that of the last, with its error."""
    fall = energy[-2 * span : -span].mean() - energy[-span:].mean()
    noise = np.diff(energy[-2 * span :]).std() / np.sqrt(span)  # differences leave out the trend
    return fall, noise


def has_stopped_gaining(
    state: TrainingState,
    least_gain: float,
    coupling: float,
    parameters_a_row: float,
    enough: float | None = None,
) -> bool:
    """Compares the last third of the stage with the middle third.

    The variance shows a gain long after the energy's has sunk into its noise. The energy counts
    too, since the variance rises while a state leaves an excited level.
    `parameters_a_row` is the number of parameters over that of a step's rows of O.
    """
    energy, variance = (_of_this_stage(state, name) for name in ("energy", "variance"))
    if len(energy) < _EVERY or np.sum(state.history["stage"] == state.stage) % _EVERY:
        return False
    if variance[-_EVERY:].max() < (enough or _EXACT) * state.sites * coupling**2:
        return True
    if len(energy) < max(_FIRST, ROWS_A_PARAMETER * parameters_a_row) or not least_gain:
        return False
    third = len(energy) // 3
    middle, last = slice(-2 * third, -third), slice(-third, None)
    fall, noise = last_fall(energy, third)
    is_falling = fall > _SIGNIFICANT * noise
    log_variance = np.log(np.maximum(variance, 1e-300))
    gain = 1 - np.exp(log_variance[last].mean() - log_variance[middle].mean())
    return bool(gain < least_gain and not is_falling)


def began_exact(state: TrainingState, coupling: float) -> bool:
    first = state.history["variance"][:_EVERY]
    return bool(len(first) and np.median(first) < _EXACT * state.sites * coupling**2)


def is_beaten(state: TrainingState, best: TrainingState, coupling: float) -> bool:
    """Whether a state has no hope left of ending below the best. Hope shrinks with the variance.

    It must have settled first, since a state that is leaving an excited level may fall far.
    """
    energy, variance = (_of_this_stage(state, name) for name in ("energy", "variance"))
    if len(energy) < _FIRST or np.sum(state.history["stage"] == state.stage) % _EVERY:
        return False
    fall, noise = last_fall(energy, JUDGED)
    if fall > _SIGNIFICANT * noise or last_fall(np.log(variance + 1e-300), JUDGED)[0] < 0:
        return False
    mine, theirs = reached(state, JUDGED), reached(best)
    doubt = _SIGNIFICANT * np.hypot(mine.error, theirs.error)
    return bool(mine.energy - MOST_GAIN * mine.variance / coupling - doubt > theirs.energy)


def reached(state: TrainingState, least_steps: int = 1) -> Level:
    """Over the last twentieth of the steps."""
    steps = max(state.step // 20, min(state.step // 4, least_steps), 1)
    energy, error, variance = (
        state.lineage(name)[-steps:] for name in ("energy", "energy_error", "variance")
    )
    error = np.linalg.norm(error) / len(error)
    return Level(float(energy.mean()), float(error), float(np.median(variance)))


def spread(state: TrainingState, coupling: float) -> float:
    """Of the local energy, for one site and in units of the coupling."""
    return (
        float(np.sqrt(reached(state, 5).variance / state.sites) / coupling) if state.step else 1.0
    )
