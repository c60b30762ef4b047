"""What a run is of: its model and sector, as the columns of a table tell them."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from hpcnqs.config import registry
from hpcnqs.config.table import validate
from hpcnqs.errors import InputError
from hpcnqs.models import Model
from hpcnqs.spins.sector import ANY

SHAPES = ("model.extent", "model.periods", "model.sites")  # of a cluster that is not L×L
# What a table means by leaving a column out, as the older ones do.
IMPLIED = {
    "model.name": registry.first_name("model"),
    "model.lattice": "square",
    "model.boundary": "periodic",
    "model.J2": 0.0,
    "model.j3": 0.0,
    "model.delta": 1.0,
    "model.rotate": "none",
    "sector.sz": 0,
    "sector.K": "(0, 0)",
    "sector.level": 0,
    "ansatz.parity": "all",
}
_LONGEST_VALUE = 60  # characters; a list of bonds has thousands


@dataclass(frozen=True)
class Physics:
    """The model and sector, apart from L. Runs that differ in it are never pooled."""

    settings: tuple[tuple[str, Any], ...]  # sorted, and without the implied ones but for the axis
    swept: str = field(default="", compare=False)  # the axis, where it is not the model's own

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Physics":
        axis = _own_axis(settings.get("model.name", IMPLIED["model.name"]))
        kept = ((k, v) for k, v in settings.items() if v != IMPLIED.get(k) or k == axis)
        return cls(tuple(sorted(kept)))

    def __getitem__(self, key: str) -> Any:
        return dict(self.settings).get(key, IMPLIED.get(key))

    def where(self, L: int | None = None) -> dict[str, Any]:
        return ({"model.L": L} if L else {}) | dict(self.settings)

    def without(self, *keys: str) -> "Physics":
        """A key stands for the table of that name too."""
        tables = tuple(f"{key}." for key in keys)
        kept = tuple(s for s in self.settings if not f"{s[0]}.".startswith(tables))
        return Physics(kept, self.swept)

    def adding(self, key: str, value: Any) -> "Physics":
        return replace(self, settings=tuple(sorted((self.where() | {key: value}).items())))

    # The model

    @property
    def model_class(self) -> type[Model]:
        return registry.known(Model, self["model.name"])

    def built(self, L: int | None) -> Model | None:
        """The model itself, if it is built in and the table has all its keys."""
        return _built(self.without("sector", "ansatz"), L)

    @property
    def own_axis(self) -> str:
        """The coupling that drives the model's transitions."""
        return _own_axis(self["model.name"])

    @property
    def axis(self) -> str:
        """The coupling along which figures and crossings run."""
        return self.swept or self.own_axis

    def along(self, axis: str) -> "Physics":
        named = self if self[axis] is None else self.adding(axis, self[axis])
        return replace(named, swept=axis)

    @property
    def coupling(self) -> float | None:
        """The value on that axis. A user's model may have none, or a list under that key."""
        value = self.where().get(self.axis)
        return value if isinstance(value, int | float) else None

    @property
    def model(self) -> "Physics":
        """What a phase diagram holds fixed."""
        return self.without("sector", "ansatz", self.axis, *SHAPES, "model.proportions")

    @property
    def is_open(self) -> bool:
        """Along either axis."""
        return "open" in str(self["model.boundary"])

    # The sector

    @property
    def is_ground(self) -> bool:
        """Whether it is the lowest level at the least Sz, under whatever characters."""
        rest = self.without("model", "ansatz", "sector.characters", "sector.sz", "sector.spin")
        return abs(self["sector.sz"]) < 1 and rest.where() in ({}, {"sector.momentum": ANY})

    @property
    def momentum(self) -> tuple[Fraction, Fraction] | None:
        """K·a/2π, where that is known."""
        if self["sector.momentum"] is not None:
            return None
        x, y = map(Fraction, self["sector.K"].strip("()").split(","))
        return x, y

    def sort_key(self) -> tuple[Any, ...]:
        return tuple((key, by_value(value)) for key, value in self.settings)


def _own_axis(name: Any) -> str:
    return f"model.{registry.known(Model, name).axis}"


@functools.lru_cache(maxsize=256)
def _built(physics: Physics, L: int | None) -> Model | None:
    if physics.model_class is Model or physics["model.name"] == registry.PASSED:
        return None
    keys = {"model.name": physics["model.name"]} | physics.where(L)
    try:
        table = {key.removeprefix("model."): _listed(value) for key, value in keys.items()}
        model = validate(physics.model_class, table, "model")
        model.check()
    except (InputError, json.JSONDecodeError):
        return None
    return model


def _listed(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) and value.startswith("[") else value


@functools.lru_cache(maxsize=4096)
def by_value(value: Any) -> tuple[Any, ...]:
    """Sorts numbers before texts, and "[4, 4]" before "[10, 4]"."""
    if not isinstance(value, str):
        return (False, value)
    parts = re.split(r"(-?\d+(?:/[1-9]\d*|\.\d+)?)", value)
    return (True, *(Fraction(part) if n % 2 else part for n, part in enumerate(parts)))


def swept_axes(every: Iterable[Physics]) -> dict[str, str]:
    """By model: the coupling with most values, where the model's own axis has only one."""
    values: dict[str, dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
    for physics in set(every):
        for key, value in (IMPLIED | physics.where()).items():
            is_coupling = isinstance(value, float) or key == physics.own_axis
            if is_coupling and key.startswith("model.") and key not in SHAPES:
                values[physics["model.name"]][key].add(value)
    axes = {}
    for name, by_key in values.items():
        richest = max(sorted(by_key), key=lambda key: len(by_key[key]))
        if len(by_key[richest]) > 1 and len(by_key[_own_axis(name)]) < 2:
            axes[name] = richest
    return axes


def describe(where: Mapping[str, Any]) -> str:
    """Settings in short, as in "L = 6, J = 0.8"."""

    def text(key: str, value: Any) -> str:
        if key.endswith(".name"):
            return str(value)
        is_long = str(value).startswith("[") and len(str(value)) > _LONGEST_VALUE
        return f"{key.rpartition('.')[2]} = {value[:_LONGEST_VALUE] + '…' if is_long else value}"

    def place(key: str) -> tuple[bool, bool, bool]:
        return key.startswith("ansatz"), not key.endswith(".name"), key not in ("model.L", *SHAPES)

    return ", ".join(text(key, where[key]) for key in sorted(where, key=place))
