"""Reasons not to publish a result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcnqs.calculation.config import Config
from hpcnqs.solver.plateau import last_fall, reached
from hpcnqs.store.records import Measurement, TrainingState
from hpcnqs.vmc import stats

_FROZEN = 0.02  # of the chains
_COLLAPSED = 0.05  # effective fraction
_FALLING, _RISEN = 3e-4, 2e-3  # of the energy
_ROUND_OFF = 1e-7  # of the energy
_MIN_STEPS = 20
_NOTHING_TO_GAIN = 1e-5  # the variance a site in units of J², at which a scan ends a stage too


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
    if data.moments:
        figures["lanczos_samples"] = data.moments_taken
    if rounds := len(data.series):
        figures |= {
            "chains": len(data.chains),
            "sweeps": data.sweeps,
            "acceptance": float(data.accepted.mean() / rounds),
            "autocorrelation": autocorrelation(data),
            "effective_fraction": data.effective_fraction,
        }
    return figures


def mixing_faults(data: Measurement) -> list[str]:
    """Those that longer chains may cure."""
    faults, rounds = [], len(data.series)
    if (frozen := np.mean(data.accepted == 0)) > _FROZEN:
        faults.append(f"{frozen:.0%} of the chains are frozen")
    if rounds >= 8 and data.series.shape[1] >= stats.LEAST_BINS:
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
    config: Config,
    state: TrainingState,
    data: Measurement,
    results: Mapping[str, Any],
    is_lowest: bool = True,
) -> list[str]:
    found = []
    if len(data.series):
        found += mixing_faults(data)
        if (kept := data.effective_fraction) < _COLLAPSED:
            found.append(f"the effective sample size has collapsed to {kept:.1%} of the samples")
        if data.series.shape[1] < stats.LEAST_BINS:
            found.append("too few samples for an error bar; raise measure.samples")
    if results["energy"]["mean"] is None:  # one bin holds all the weight
        return found
    if config.target is None:  # or else the limit's error tells how far the state has got
        found += _cut_short(config, state) or _convergence(state, results["energy"])
    elif not config.has_every_symmetry(state.stage):
        found.append("it ended before all its symmetries were on; raise target.max_steps")
    elif reason := results["energy_limit"].get("reason"):
        found.append(f"the energy has no limit: {reason}")
    energy, lowest = results["energy"], results.get("floor") or results.get("ground_energy")
    if lowest and energy["mean"] + 4.5 * energy["error"] < lowest["mean"] * (1 + _ROUND_OFF):
        found.append(f"the energy is below its exact bound of {lowest['mean']:.6f}")
    found += config.ansatz.doubts(config, results)
    for observable in config.measure.observables:
        found += observable.doubts(config.model, config.sector, results)
    return found + (config.model.doubts(config.sector, results) if is_lowest else [])


def _cut_short(config: Config, state: TrainingState) -> list[str]:
    """A short last stage at a low rate would hide that the one before it was still gaining."""
    stages, model = state.history["stage"], config.model
    enough = _NOTHING_TO_GAIN * model.sites * model.coupling**2
    for number, stage in enumerate(config.stages[:-1]):
        is_capped = (
            stage.least_gain and not stage.ansatz and np.sum(stages == number) == stage.steps
        )
        is_last_long_one = 3 * np.sum(stages > number) < stage.steps
        if is_capped and is_last_long_one and reached(state).variance > enough:
            return [
                f"stage {number + 1} was still gaining after all its {stage.steps} steps; "
                f"raise the last stage's steps to {stage.steps} and run again"
            ]
    return []


def _convergence(state: TrainingState, final: Mapping[str, Any]) -> list[str]:
    """Compare the last two fifths of the last stage, and the measured energy with them."""
    energy, stage = state.lineage("energy"), state.lineage("stage")
    if len(energy) < _MIN_STEPS:
        return [f"{len(energy)} steps are too few to tell whether the energy has converged"]
    span = max(np.sum(stage == stage[-1]) // 5, _MIN_STEPS // 2)
    before, after = energy[-2 * span : -span], energy[-span:]
    fall, noise = last_fall(energy, span)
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
