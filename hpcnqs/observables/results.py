"""All the observables of a run together: from a whole ψ to bins, and from bins to results."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hpcnqs.config import registry
from hpcnqs.errors import InputError
from hpcnqs.models import Model
from hpcnqs.observables import energy, energy_limit
from hpcnqs.observables.observable import Observable, Results
from hpcnqs.observables.total_spin import TotalSpin
from hpcnqs.spins.sector import Sector
from hpcnqs.spins.signs import sign
from hpcnqs.store.records import Bins

if TYPE_CHECKING:
    from hpcnqs.spins.operators import Space

# What a run's table holds beside its observables.
_OTHER_COLUMNS = (
    *("support", "ground_energy", "floor", "floor_outside_tree", "gap", "path", "seed", "sites"),
    *("precision", "stages", "parameters", "steps", "prior", "trusted", "characters", "warnings"),
)


def check_keys(observables: Sequence[Observable]) -> None:
    built_in = registry.built_in(Observable)
    taken = {*energy.RESULT_NAMES, *energy_limit.RESULT_NAMES, *_OTHER_COLUMNS, *built_in}
    taken.update(name for each in built_in.values() for name in each.result_names)
    taken.update([f"{name}_limit" for name in (*taken, *(each.key for each in observables))])
    for observable in observables:
        key = observable.key
        is_its_own = key == observable.name
        if not is_its_own and (key in taken or not re.fullmatch(r"\w[\w -]*", key)):
            raise InputError(
                f"observables: the label {key!r} must be a new name of letters, digits, _ and -"
            )
        taken.add(key)


def summed(
    model: Model,
    sector: Sector,
    space: "Space",
    psi: np.ndarray,
    observables: Sequence[Observable],
    sign_rule: Sequence[int] = (),
) -> dict[str, Bins]:
    """One exact bin for each observable, averaged over the columns of psi."""
    psi = psi / np.linalg.norm(psi)
    physical = psi * sign(np.isin(np.arange(model.sites), sign_rule), space.states)[:, None]
    means = {"energy": energy.summed(model.hamiltonian(sector).matrix(space), psi)}
    for each in observables:
        state = physical if each.is_in_physical_spins else psi
        means[each.key] = each.summed(model, sector, space, state)
    return {key: Bins(np.ones(1), np.array([m], float), space.size) for key, m in means.items()}


def of_further_levels(observables: Sequence[Observable]) -> list[Observable]:
    """Those that tell what kind of level it is."""
    return [each for each in observables if isinstance(each, TotalSpin)]


def numbered(results: Results, level: int) -> Results:
    """What a further level adds to a run's results, as `energy_1` and `energy_1_limit`."""
    return {
        f"{name}_{level}{ending}": results[name + ending]
        for name in ("energy", "variance", "total_spin_squared")
        for ending in ("", "_limit")
        if name + ending in results
    }


def with_the_plain_means(
    observables: Sequence[Observable], bins: Mapping[str, Bins]
) -> list[Observable]:
    """An observable that is no longer at hand keeps its mean, if it has only one."""
    absent = sorted(bins.keys() - {"energy", *(each.key for each in observables)})
    return [
        *observables,
        *(Observable(label=key) for key in absent if bins[key].sums.shape[1] == 1),
    ]


def derive(
    model: Model, observables: Sequence[Observable], bins: Mapping[str, Bins]
) -> tuple[Results, Results]:
    """The numbers and the maps."""
    numbers, maps = energy.results(model, bins["energy"]), Results()
    for observable in with_the_plain_means(observables, bins):
        more_numbers, more_maps = observable.results(model, bins[observable.key])
        numbers |= more_numbers
        maps |= more_maps
    return numbers, maps
