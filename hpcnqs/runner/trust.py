"""Reasons not to publish a result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcnqs import stats
from hpcnqs.config import Config, defaults
from hpcnqs.physics.models import DIMER_ENERGY
from hpcnqs.store.records import Measurement, State

_FROZEN = 0.02  # of the chains
_COLLAPSED = 0.05  # effective fraction
_FALLING, _RISEN = 3e-4, 2e-3  # of the energy
_STUCK = 0.01  # of the floor
_SPIN_TOLERANCE = 0.5  # a quarter of the way from a singlet to a triplet
_ROUND_OFF = 1e-7  # of the energy
_MIN_STEPS, _MIN_BINS = 20, 16


def effective_fraction(data: Measurement) -> float:
    energy = data.bins["energy"]
    return float(energy.weights.sum() ** 2 / max(data.squares[0], 1e-300) / energy.samples)


def autocorrelation(data: Measurement) -> float:
    """How many successive samples of a chain count as one: the squared error over the naive one."""
    energy = data.bins["energy"]
    mean, error = stats.jackknife(energy.sums, energy.weights, lambda m: m[..., 0])
    spread = data.squares @ [mean**2, -2 * mean, 1]
    if not spread > 1e-12 * data.squares[2]:  # an eigenstate: only round-off is left
        return 1.0
    return float(np.nan_to_num(error**2 * energy.weights.sum() ** 2 / spread, nan=1.0))


def diagnostics(data: Measurement) -> dict[str, Any]:
    figures: dict[str, Any] = {"samples": {name: bins.samples for name, bins in data.bins.items()}}
    if rounds := len(data.series):
        figures |= {
            "chains": len(data.chains),
            "sweeps": data.sweeps,
            "acceptance": float(data.accepted.mean() / rounds),
            "autocorrelation": autocorrelation(data),
            "effective_fraction": effective_fraction(data),
        }
    return figures


def mixing_faults(data: Measurement) -> list[str]:
    """Those that longer chains may cure."""
    faults, rounds = [], len(data.series)
    if (frozen := np.mean(data.accepted == 0)) > _FROZEN:
        faults.append(f"{frozen:.0%} of the chains are frozen")
    if rounds >= 8 and data.series.shape[1] >= _MIN_BINS:
        if (tau := autocorrelation(data)) > max(4, rounds / 3):
            faults.append(f"the chains disagree (autocorrelation {tau:.0f} of {rounds} rounds)")
        early, late = data.series[: rounds // 4].sum(0), data.series[rounds // 4 :].sum(0)
        drift, error = stats.jackknife(
            np.c_[early, late],
            np.ones(len(late)),
            lambda m: m[..., 1] / m[..., 0] - m[..., 3] / m[..., 2],
        )
        if abs(drift) > 4.5 * error + _ROUND_OFF * abs(late[:, 1].sum() / late[:, 0].sum()):
            faults.append("the energy drifts along the chains, so they are not thermalised")
    return faults


def warnings(
    config: Config, state: State, data: Measurement, results: Mapping[str, Any]
) -> list[str]:
    found = []
    if len(data.series):
        found += mixing_faults(data)
        if (kept := effective_fraction(data)) < _COLLAPSED:
            found.append(f"the effective sample size has collapsed to {kept:.1%} of the samples")
        if data.series.shape[1] < _MIN_BINS:
            found.append("too few samples for an error bar; raise measure.samples")
    if results["energy"]["mean"] is None:  # one bin holds all the weight
        return found
    found += _convergence(state, results["energy"])
    energy, lowest = results["energy"], results.get("floor") or results.get("ground_energy")
    if lowest and energy["mean"] + 4.5 * energy["error"] < lowest["mean"] * (1 + _ROUND_OFF):
        found.append(f"the energy is below its exact bound of {lowest['mean']:.6f}")
    if config.ansatz.name == "correlator":
        found += _truncation(config, energy, results.get("floor"))
    if config.model.name != "custom" and "total_spin_squared" in results:
        found += _total_spin(config, results["total_spin_squared"])
    if config.model.name == "shastry-sutherland" and config.is_ground_state:
        energy = results["energy_per_site"]
        if energy["mean"] - 3 * (energy["error"] or 0) > DIMER_ENERGY + 1e-3:
            found.append(f"the energy is above the dimer state's {DIMER_ENERGY} a site")
    return found


def _convergence(state: State, final: Mapping[str, Any]) -> list[str]:
    """Compare the last two fifths of the last stage, and the measured energy with them."""
    energy, stage = state.lineage("energy"), state.lineage("stage")
    if len(energy) < _MIN_STEPS:
        return [f"{len(energy)} steps are too few to tell whether the energy has converged"]
    span = max(np.sum(stage == stage[-1]) // 5, _MIN_STEPS // 2)
    before, after = energy[-2 * span : -span], energy[-span:]
    fall = before.mean() - after.mean()
    noise = np.diff(energy[-2 * span :]).std() / np.sqrt(span)  # differences leave out the trend
    if fall > max(3 * noise, _FALLING * abs(after.mean())):
        return [
            f"the energy is still falling, by {fall / abs(after.mean()):.1e} of itself over the "
            f"last {span} steps; raise the last stage's steps and run again"
        ]
    lowest = min(before.mean(), after.mean())
    if final["mean"] - lowest > _RISEN * abs(lowest) + 3 * np.hypot(final["error"] or 0, noise):
        return [
            "the final energy is above what the last steps had reached; "
            "raise the last stage's steps and run again"
        ]
    return []


def _truncation(
    config: Config, energy: Mapping[str, Any], floor: Mapping[str, Any] | None
) -> list[str]:
    order, model = config.ansatz.order, config.model
    unit = max(abs(floor["mean"]) if floor else 0, defaults.coupling(model) / 2)
    if floor and energy["mean"] - 3 * energy["error"] - floor["mean"] > _STUCK * unit:
        return [
            f"the energy is well above its floor of {floor['mean']:.6f}; "
            "try another basis, seed or width"
        ]
    if not floor and model.name == "ising" and order < model.sites / 2:
        return [f"order {order} cannot hold an ordered state of {model.sites} spins"]
    return []


def _total_spin(config: Config, measured: Mapping[str, Any]) -> list[str]:
    if measured["mean"] is None:
        return []
    # At Sz = 0, a momentum or a character may well select a triplet or more.
    plain = config.is_ground_state or config.sector.sz
    S = abs(config.sector.sz) + np.arange(1 if plain else 4)
    expected = min(S * (S + 1), key=lambda value: abs(value - measured["mean"]))
    if abs(measured["mean"] - expected) > _SPIN_TOLERANCE + 3 * measured["error"]:
        return [f"S² is {measured['mean']:.2f}, far from this sector's {expected}"]
    return []
