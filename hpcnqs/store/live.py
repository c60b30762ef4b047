"""How an optimisation is going, in few enough bytes to be written every other second."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcnqs.store.records import Record, TrainingState

_POINTS = 16  # of a curve
_WINDOW = 10  # steps, whose median is judged
_RECENT = 50  # steps for which a mishap stays in view
_LEAST_ACCEPTANCE, _LEAST_EFFECTIVE = 0.01, 0.05
_CLEAR, _SLIGHT = 4, 1e-3  # errors, and of the energy


def at_work(record: Record) -> tuple[int, Record]:
    """The level that is being trained or measured, and its record."""
    for number, level in record.further.items() if record.measurement else ():
        is_waiting = 0 < level.state.changed_at == level.state.step
        if not (level.outcome or is_waiting):
            return int(number), level
    return 0, record


def figures(record: Record) -> dict[str, Any] | None:
    """Those of the latest step."""
    level, record = at_work(record)
    state = record.state
    if not state.step:
        return None
    last = {name: float(column[-1]) for name, column in state.history.items()}
    energies = state.lineage("energy") / state.sites
    pieces = np.array_split(energies, min(_POINTS, len(energies)))
    return {
        "level": level,
        "step": state.step,
        "energy_per_site": last["energy"] / state.sites,
        "energy_per_site_error": _finite(last["energy_error"] / state.sites),
        "variance": _finite(last["variance"]),
        "acceptance": _finite(last["acceptance"]),
        "effective_fraction": _finite(last["effective_fraction"]),
        "samples": None if record.config["sampling"]["exact"] else len(state.chains),
        "curve": [round(float(piece.mean()), 9) for piece in pieces],
        "trouble": list(_trouble(state, not record.config["sampling"]["exact"])),
    }


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None


def _trouble(state: TrainingState, is_sampled: bool) -> Iterator[str]:
    """Early signs. Whether a result can be trusted is judged at the end, by `solver/trust.py`."""
    history = state.history
    if is_sampled and state.step >= _WINDOW:
        if (accepted := np.median(history["acceptance"][-_WINDOW:])) < _LEAST_ACCEPTANCE:
            yield f"the chains hardly move (acceptance {accepted:.1%})"
        if (kept := np.median(history["effective_fraction"][-_WINDOW:])) < _LEAST_EFFECTIVE:
            yield f"only {kept:.1%} of the samples are effective"
    if skipped := int(history["skipped"][-_RECENT:].sum()):
        yield f"{skipped} recent update(s) were not finite"
    if abandoned := int(history["abandoned"][-_RECENT:].sum()):
        yield f"it has gone back on {abandoned} recent step(s)"
    energy = state.lineage("energy")
    if len(energy) >= 2 * _WINDOW:
        whole = energy[len(energy) % _WINDOW :].reshape(-1, _WINDOW)
        medians, error = np.median(whole, axis=1), state.lineage("energy_error")[-_WINDOW:]
        rise = medians[-1] - medians.min()
        if rise > _CLEAR * np.median(error) + _SLIGHT * abs(medians.min()):
            yield f"E/N has risen by {rise / state.sites:.2g} from its lowest"
