"""From a measured run to its results, and to the reasons not to trust them."""

from hpcnqs.correlators import floors
from hpcnqs.observables import energy_limit, limits
from hpcnqs.observables.energy_limit import Limit
from hpcnqs.observables.observable import Results
from hpcnqs.observables.results import derive, with_the_plain_means
from hpcnqs.solver import stuck, target, trust
from hpcnqs.solver.problem import Problem
from hpcnqs.solver.representations import representations
from hpcnqs.store.records import Measurement, Outcome, Record, TrainingState

_ZERO = 1e-12  # of the largest amplitude
_CLEAR = 3  # errors


def outcome(problem: Problem, record: Record) -> Outcome:
    config, state, data = problem.config, record.state, record.measurement
    assert data is not None
    known, results, limit = _exactly_known(problem, state), Results(), None
    if config.measure.lanczos and data.moments:
        limit = _beside(energy_limit.limit(config, data.moments, data.bins["energy"]), known)
        results = energy_limit.results(config, data.moments, data.bins["energy"], limit)
    numbers, correlations = _derived(problem, data, limit)
    results |= numbers | {name: {"mean": value, "error": 0.0} for name, value in known.items()}
    results = {name: each for name, each in results.items() if name.endswith("_limit")} | results
    diagnostics = trust.diagnostics(data)
    warnings = trust.warnings(config, state, data, results, is_lowest=not record.above)
    if limit:
        warnings += stuck.doubts(record, limit)
    if config.target:
        diagnostics["target"] = target.verdict(problem.whole, state, results["energy_limit"])
    return Outcome(results, correlations, diagnostics, warnings, representations(problem, state))


def _beside(limit: Limit, known: dict[str, float]) -> Limit:
    """A network that is held to low orders may lie near another eigenstate than the lowest."""
    if "ground_energy" in known and limit.mean - known["ground_energy"] > _CLEAR * limit.error:
        return limit._replace(reason=limit.reason or "the state is not near the ground state")
    return limit


def _derived(problem: Problem, data: Measurement, limit: Limit | None) -> tuple[Results, Results]:
    """A class that the config no longer names keeps the results that it last gave."""
    model, at_hand = problem.config.model, problem.observables
    absent = data.results.keys() - {each.key for each in at_hand}
    bins = {key: each for key, each in data.bins.items() if key not in absent}
    results, correlations = derive(model, at_hand, bins)
    for key in sorted(absent):
        results |= data.results[key]
    # An operator that was passed to an earlier call has only its bins left.
    for each in with_the_plain_means(at_hand, bins):
        numbers, maps = Results(), Results()
        if limit and each.has_a_limit and each.key in (data.mixed | data.improved):
            numbers, maps = limits.of(model, each, data, limit)
        results |= numbers
        correlations |= maps
        if each.is_users:
            data.results[each.key] = each.results(model, bins[each.key])[0] | numbers
    return results, correlations


def _exactly_known(problem: Problem, state: TrainingState) -> dict[str, float]:
    config, model = problem.config, problem.config.model

    def bounds() -> dict[str, float]:
        ground = floors.of_pauli(model, config.sector, model.sites).energy
        return {"ground_energy": ground} | config.ansatz.floors(config, problem.sector(state))

    found = {}
    if config.sums_a_real_amplitude:
        size = abs(problem.amplitudes(state))
        found["support"] = float((size > _ZERO * size.max()).sum())
    if not model.conserves_sz and model.is_enumerable(config.sector):
        found |= problem.comm.on_root(bounds)
    return found
