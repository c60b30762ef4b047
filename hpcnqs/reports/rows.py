"""A table's row as the fits see it: the physics, the method and the results, kept apart."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

from hpcnqs.ansatz import Ansatz
from hpcnqs.config import registry
from hpcnqs.config.user_code import is_import_path
from hpcnqs.errors import InputError
from hpcnqs.models import Model
from hpcnqs.reports.physics import IMPLIED, SHAPES, Physics, by_value, swept_axes
from hpcnqs.spins.sector import ANY, MOST_LEVELS

FURTHER_LEVELS = range(1, MOST_LEVELS)
OF_A_LEVEL = ("energy", "gap", "variance", "total_spin_squared")  # as in `energy_1_limit`
_WITH_A_LIMIT = (
    *("energy_per_site", "energy", "gap", "m2", "m_p", "r_neel", "r_plaquette"),
    *("order_parameter", "correlation_ratio"),
    *(f"{name}_{level}" for name in OF_A_LEVEL for level in FURTHER_LEVELS),
)
RESULTS = frozenset(
    [
        *(name + ending for name in _WITH_A_LIMIT for ending in ("", "_limit")),
        *("energy_per_site_lanczos", "energy_lanczos", "variance", "peak_kx", "peak_ky"),
        *("total_spin_squared", "floor", "floor_outside_tree", "ground_energy", "support"),
    ]
)
ERRORS = frozenset(f"{name}_error" for name in RESULTS)
COUPLINGS = ("model.J", "model.J2", "model.j3", "model.j_b", "model.delta", "model.h")
SPINS = ("sector.sz", "sector.spin")
COUNTS = (
    *("model.L", "ansatz.layers", "ansatz.dim", "ansatz.patch", "sector.levels"),
    *("sites", "parameters"),
)
# Asking for further levels leaves the lowest one what it is.
METHOD = (
    *("ansatz.", "sampling.", "optimizer.", "target.", "stages", "steps", "precision"),
    "sector.levels",
)
# A network that is held to some orders aims at another state, so it counts as physics.
_NETWORK = tuple(f"ansatz.{key}" for key in ("name", "order", "parity", "activation", "bias"))
_PAIR = r"[\[(]? *(-?\d+)[,; ]+(-?\d+) *[\])]?"


class Value(NamedTuple):
    mean: float
    error: float | None

    @property
    def is_positive(self) -> bool:
        """By two error bars."""
        return self.mean > 2 * (self.error or 0)

    def times(self, factor: float) -> "Value":
        error = None if self.error is None else self.error * abs(factor)
        return Value(self.mean * factor, error)


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    physics: Physics
    L: int | None
    sites: int | None
    method: dict[str, Any]
    seed: Any
    parameters: int | None
    values: dict[str, Value]
    doubt: str  # why it is not to be trusted
    fingerprint: str | None  # of a user's Hamiltonian

    @property
    def has_limits(self) -> bool:
        return any(name.endswith("_limit") for name in self.values)

    @property
    def layers(self) -> int | None:
        layers = self.method.get("ansatz.layers")  # in a user's ansatz it may be a list of widths
        return layers if _is_count(layers) else None

    def sort_key(self) -> tuple[Any, ...]:
        """By model, size, coupling and sector, and then by network and seed."""
        physics = self.physics
        system = physics.model.sort_key(), self.sites or 0, self.L or 0, physics.sort_key()
        return *system, self.layers or 0, self.parameters or 0, by_value(self.seed[0] or 0)


def along_the_sweep(rows: Sequence[Row]) -> list[Row]:
    """Each with the coupling that these rows vary as its axis."""
    axes = swept_axes(row.physics for row in rows)
    return [
        replace(row, physics=row.physics.along(axis))
        if (axis := axes.get(row.physics["model.name"]))
        else row
        for row in rows
    ]


def count_of_layers(layers: int) -> str:
    return "1 layer" if layers == 1 else f"{layers} layers"


def is_users_key(key: str, cells: Mapping[str, Any]) -> bool:
    """Whether it is a field of a user's class, where even L or J may hold any type."""
    table, dot, _ = key.partition(".")
    return bool(dot) and is_import_path(cells.get(f"{table}.name"))


def row(cells: Mapping[str, Any], fallback_name: str) -> Row:
    """From the columns of `collect`, of which any may be absent, None, NaN or empty."""
    cells = {k: v for k, v in cells.items() if v is not None and v != "" and v == v}
    name = str(cells.get("path", fallback_name))
    if cells.get("ansatz.layers") == 0 and "ansatz.determinants" in cells:
        del cells["ansatz.layers"]  # the pairing state alone
    _check(name, cells)
    _spell_alike(cells)
    L, sites, is_square = _size(cells)
    if L:
        cells.pop("model.L", None)
    elif sites and not is_square and not SHAPES & cells.keys():
        cells["model.sites"] = sites  # only this may tell its sizes apart
    if "sector.momentum" in cells:
        cells |= _momentum(name, cells.pop("sector.momentum"), L, is_square)
    if registry.known(Ansatz, cells.get("ansatz.name")).is_general:
        del cells["ansatz.name"]
    fingerprint = None
    if is_users_key("model.fingerprint", cells):
        fingerprint = cells.pop("model.fingerprint", None)  # it differs from size to size
    physics, method = ({key: cells[key] for key in keys} for keys in _settings(tuple(cells)))
    if "start.run" in cells:
        method["grown"] = True
    return Row(
        name=name,
        physics=Physics.of(physics),
        L=L,
        sites=sites,
        method=method,
        seed=(cells.get("seed"), cells.get("start.run")),
        parameters=cells.get("parameters"),
        values=_values(cells, sites),
        doubt=_doubt(cells),
        fingerprint=fingerprint,
    )


@functools.lru_cache(maxsize=64)
def _settings(columns: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Those of the physics, and those of the method."""
    method = [key for key in columns if key.startswith(METHOD) and not key.startswith(_NETWORK)]
    physics = [key for key in columns if key.startswith(("model.", "sector.", *_NETWORK))]
    return [key for key in physics if key not in method], method


def _spell_alike(cells: dict[str, Any]) -> None:
    """In place, so that two ways to write one calculation give one."""
    whole = (key for key in (*COUNTS, *SPINS) if _is_whole(cells.get(key)))
    cells |= {key: int(cells[key]) for key in whole}
    if "sector.spin" in cells:
        cells.setdefault("sector.sz", cells["sector.spin"])
    if cells.get("sector.levels") == 1:
        del cells["sector.levels"]
    if not cells.get("ansatz.scan", True):
        del cells["ansatz.scan"]
    if "ansatz.bias" in cells and not is_users_key("ansatz.bias", cells):
        cells["ansatz.bias"] = bool(cells["ansatz.bias"])
    if is_import_path(cells.get("model.name")):
        return
    if len(set(words := re.findall("open|periodic", str(cells.get("model.boundary"))))) == 1:
        cells["model.boundary"] = words[0]
    if pair := re.fullmatch(_PAIR, str(cells.get("model.extent"))):
        cells["model.extent"] = f"[{pair[1]}, {pair[2]}]"
        if pair[1] == pair[2]:
            del cells["model.extent"]
            cells["model.L"] = int(pair[1])


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and value.is_integer())


def _is_count(value: Any) -> bool:
    return _is_whole(value) and value >= 1


def _check(name: str, cells: Mapping[str, Any]) -> None:
    for key in COUNTS & cells.keys():
        if not _is_count(cells[key]) and not is_users_key(key, cells):
            raise InputError(f"{name}: {key} must be a whole number, not {cells[key]:g}")
    for key in SPINS & cells.keys():
        if not _is_whole(2 * cells[key]):
            raise InputError(f"{name}: {key} must be a multiple of 1/2, not {cells[key]:g}")
    for key in ERRORS & cells.keys():
        if cells[key] < 0:
            raise InputError(f"{name}: {key} is negative")
    if "sector.k" in cells:
        raise InputError(f"{name}: give sector.K as sector.momentum, like [0, 1]")


def _size(cells: Mapping[str, Any]) -> tuple[int | None, int | None, bool]:
    """L, the number of sites, and whether the lattice is known to have L×L cells."""
    L = cells["model.L"] if _is_count(cells.get("model.L")) else None
    sites = cells.get("sites")
    model = registry.known(Model, cells.get("model.name", IMPLIED["model.name"]))
    if model is Model:  # not built in, so neither number follows from the other
        return L, sites, L is not None and sites == L * L
    is_square = not SHAPES & cells.keys()
    if is_square and cells.get("model.lattice") in (None, IMPLIED["model.lattice"]):
        if L and not sites:
            sites = model.lattice_type(extent=(L, L)).sites
        if sites and not L and math.isqrt(sites) ** 2 == sites:
            L = math.isqrt(sites)
    elif not sites:
        built = Physics.of({k: v for k, v in cells.items() if k.startswith("model.")}).built(None)
        sites = built.sites if built else None
    return L, sites, is_square


def _doubt(cells: Mapping[str, Any]) -> str:
    warnings = str(cells.get("warnings", "")).strip('[]"').replace('", "', "; ")
    if cells.get("trusted", not warnings):
        return ""
    return warnings or "it is marked as not trusted"


def _momentum(name: str, text: Any, L: int | None, is_square: bool) -> dict[str, str]:
    """As a fraction of the zone, since the same (n, m) is another momentum on another lattice."""
    if text == ANY:
        return {"sector.momentum": ANY}
    pair = re.fullmatch(_PAIR, str(text))
    if not pair:
        raise InputError(f"{name}: sector.momentum must be like [0, 1], not {text!r}")
    numbers = [int(n) for n in pair.groups()]
    if any(numbers) and not is_square:
        # The fraction is unknown, so each size keeps its momenta to itself.
        return {"sector.momentum": f"{numbers} at L = {L}" if L else str(numbers)}
    if any(numbers) and not L:
        raise InputError(f"{name}: sector.momentum needs model.L")
    x, y = (Fraction(2 * n, L or 1) % 1 for n in numbers)
    return {"sector.K": f"({x}, {y})"}


def _values(cells: Mapping[str, Any], sites: int | None) -> dict[str, Value]:
    values = {q: Value(cells[q], cells.get(f"{q}_error")) for q in cells if q in RESULTS}
    if sites:
        for known, other, power in [
            ("energy", "energy_per_site", -1),
            ("energy_per_site", "energy", 1),
            ("energy_limit", "energy_per_site_limit", -1),
            ("energy_per_site_limit", "energy_limit", 1),
            ("variance", "variance_per_site", -1),
        ]:
            if known in values:
                values.setdefault(other, values[known].times(sites**power))
    return values
