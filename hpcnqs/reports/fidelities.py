"""The runs that are neighbours in the coupling, and `fidelity.json`, which has their overlaps."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hpcnqs.errors import InputError
from hpcnqs.reports import collect
from hpcnqs.reports.fits.states import PooledState, grouped
from hpcnqs.reports.rows import Row, Value
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign

NAME = "fidelity.json"
_MEASURED: tuple[str, ...] = ("fidelity", "exact")


@dataclass(frozen=True)
class Neighbours:
    first: Row
    second: Row
    states: list[Any]  # which tell whether either has been trained further, or replaced
    stored: dict[str, Any] | None  # of these very states
    is_stale: bool  # whether what is stored is of earlier ones

    @property
    def couplings(self) -> tuple[float, float]:
        return self.first.physics.coupling or 0, self.second.physics.coupling or 0

    def value(self, key: str = "fidelity") -> Value | None:
        found = (self.stored or {}).get(key)
        return Value(found["mean"], found["error"]) if found and found["mean"] is not None else None

    def susceptibility(self, key: str = "fidelity") -> Value | None:
        """−2 ln F / (N δ²), a site. Orthogonal states have none."""
        if not (F := self.value(key)) or not F.is_positive or F.mean < 1e-9:
            return None
        low, high = self.couplings
        scale = 2 / ((self.first.sites or 1) * (high - low) ** 2)
        return Value(-math.log(F.mean), (F.error or 0) / F.mean).times(scale)

    def as_dict(self) -> dict[str, Any]:
        measured = [key for key in _MEASURED if key in (self.stored or {})]
        found = {key: self.value(key) for key in measured}
        found["susceptibility"] = self.susceptibility()
        return {
            "runs": [self.first.name, self.second.name],
            "coupling": self.first.physics.axis,
            "at": list(self.couplings),
            "trusted": not (self.first.doubt or self.second.doubt),
        } | {key: value and value._asdict() for key, value in found.items()}


def neighbours(
    campaign: Campaign, rows: Iterable[Row], summaries: Mapping[str, Mapping[str, Any]]
) -> list[Neighbours]:
    """Of several runs at one coupling, a trusted one with the lowest energy stands for it."""
    stored = {tuple(entry["runs"]): entry for entry in _entries(campaign)}
    found = []
    coupled = (row for row in rows if row.physics.coupling is not None)
    for line in grouped(coupled, lambda r: (r.physics.without(r.physics.axis), r.L)).values():
        at = grouped(line, lambda row: row.physics.coupling or 0)
        best = [min(at[coupling], key=_rank) for coupling in sorted(at)]
        for pair in itertools.pairwise(best):
            states = [_mark(summaries[row.name]) for row in pair]
            entry = stored.get(tuple(row.name for row in pair))
            is_stale = entry is not None and entry["states"] != states
            found.append(Neighbours(*pair, states, None if is_stale else entry, is_stale))
    return found


def of_a_sweep(campaign: Campaign, points: Sequence[str] | None) -> list[Neighbours]:
    """Among all its finished runs, or those that are named."""
    runs = collect.picked(collect.summaries(campaign, correlations=False), points)
    if not (found := neighbours(campaign, collect.tabulated(runs), runs)):
        raise InputError(
            f"{campaign.path} has no two finished runs of one cluster and sector that differ only "
            "in a coupling"
        )
    return found


def _rank(row: Row) -> tuple[Any, ...]:
    return bool(row.doubt), PooledState.of([row], row.values).rank()


def _mark(summary: Mapping[str, Any]) -> list[Any]:
    return [summary["step"], summary["last_energy_per_site"]]


def _entries(campaign: Campaign) -> Sequence[dict[str, Any]]:
    with campaign.reading():
        is_there = files.is_file(campaign.path / NAME)
    return files.read_json(campaign.path / NAME)["pairs"] if is_there else []


def store(campaign: Campaign, pair: Neighbours, found: Mapping[str, Any]) -> Neighbours:
    """Beside what is already known of these states, and what other processes have stored."""
    runs = [pair.first.name, pair.second.name]
    entry = (pair.stored or {}) | {"runs": runs, "states": pair.states} | dict(found)
    with campaign.claimed():
        others = [each for each in _entries(campaign) if each["runs"] != runs]
        files.write_json(campaign.path / NAME, {"pairs": [*others, entry]})
    return replace(pair, stored=entry, is_stale=False)
