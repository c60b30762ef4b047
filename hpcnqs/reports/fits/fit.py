"""One entry of fits.json."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcnqs.reports.fits.least_squares import NoFit, chance
from hpcnqs.reports.physics import Physics
from hpcnqs.reports.rows import Row, Value

_POOR = 1e-3  # the chance of so large a χ²


@dataclass(frozen=True, eq=False)
class DataPoint:
    label: str
    x: float
    value: Value
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()
    x_error: float = 0.0


@dataclass(eq=False)
class Fit:
    """Without a `value`, it is one that the data cannot give, and `reason` says why."""

    kind: str
    quantity: str
    physics: Physics
    L: int | None = None
    sizes: tuple[int, ...] = ()
    form: str = ""
    points: Sequence[DataPoint] = ()
    value: Value | None = None
    reason: str = ""
    chi2: float | None = None
    dof: int = 0
    coefficients: Sequence[float] = ()
    without_smallest: Value | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # further fields of its entry
    curve: Callable[[np.ndarray], np.ndarray] | None = None

    def attempt(self, solve: Callable[["Fit"], None]) -> "Fit":
        try:
            solve(self)
        except NoFit as error:
            self.reason = str(error)
        return self

    @property
    def where(self) -> dict[str, Any]:
        return ({"sizes": list(self.sizes)} if self.sizes else {}) | self.physics.where(self.L)

    @property
    def rows(self) -> list[Row]:
        return list(dict.fromkeys(row for point in self.points for row in point.rows))

    @property
    def is_poor(self) -> bool:
        return bool(self.chi2 and self.dof and chance(self.dof, self.chi2) < _POOR)

    @property
    def uses_limits(self) -> bool:
        """Those in depth and in the variance are the paper's own way to a limit."""
        return self.kind not in ("layers", "variance") and any(row.has_limits for row in self.rows)

    def cautions(self) -> list[str]:
        found = [*dict.fromkeys([*self.notes, *(n for point in self.points for n in point.notes)])]
        exact = [point.label for point in self.points if point.value.error == 0]
        if 0 < len(exact) < len(self.points):
            found.append(f"taken as exact, since their error is 0: {'; '.join(exact)}")
        if self.uses_limits and (bare := [row.name for row in self.rows if not row.has_limits]):
            found.append(f"without a limit, and so with too small an error: {'; '.join(bare)}")
        if self.is_poor:
            found.append("χ² is too large: the form does not describe the data within its errors")
        if self.chi2 == 0 and self.dof == 0:
            found.append("no degree of freedom is left to test the form")
        return found

    def differing(self) -> dict[str, list[Any]]:
        """The settings of method that change along the fit, each with its values."""
        methods = [row.method for row in self.rows]
        keys = sorted({key for method in methods for key in method})
        values = {key: list(dict.fromkeys(method.get(key) for method in methods)) for key in keys}
        return {key: found for key, found in values.items() if len(found) > 1}

    def as_dict(self) -> dict[str, Any]:
        entry = {"kind": self.kind, "quantity": self.quantity, "where": self.where}
        if self.value is None:
            nothing = dict.fromkeys(("mean", "error", "chi2", "dof"))
            return entry | nothing | {"kind": "skipped", "fit": self.kind, "reason": self.reason}
        smaller = None
        if self.without_smallest:
            change = self.without_smallest.mean - self.value.mean
            smaller = self.without_smallest._asdict() | {"change": change}
        return entry | {
            **self.value._asdict(),
            **self.details,
            "chi2": self.chi2,
            "dof": self.dof,
            "form": self.form,
            "coefficients": list(self.coefficients),
            "without_smallest": smaller,
            "points": [
                {"label": p.label, "x": p.x, **p.value._asdict(), "runs": [r.name for r in p.rows]}
                for p in self.points
            ],
            "differing": self.differing(),
            "notes": self.cautions(),
        }


def with_errors(fit: Fit, points: Sequence[DataPoint]) -> list[DataPoint]:
    """A point without an error bar has no weight among points that have one."""
    bare = [point for point in points if point.value.error is None]
    if len(bare) in (0, len(points)):
        return list(points)
    fit.notes.append(f"left out for want of an error bar: {'; '.join(p.label for p in bare)}")
    return [point for point in points if point not in bare]


def arrays(points: Sequence[DataPoint]) -> tuple[np.ndarray, np.ndarray, list[float | None]]:
    x, y = np.array([(point.x, point.value.mean) for point in points]).T
    return x, y, [point.value.error for point in points]
