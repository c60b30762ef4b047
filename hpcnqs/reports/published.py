"""Exact and published values that a report sets beside the user's. No fit reads them."""

from hpcnqs.models.model import EXACT, Reference
from hpcnqs.reports.rows import Physics


def references(physics: Physics, L: int | None) -> list[Reference]:
    """The exact energy first, where it is known."""
    coupling = physics.coupling
    rest = physics.without("ansatz", "model.name", physics.axis, "sector.sz", "sector.K")
    if coupling is None or rest.where() not in ({}, {"model.J": 1}):
        return []
    # Momenta that the point group relates have the same levels.
    K = " ".join(map(str, sorted(min(k, 1 - k) for k in physics.momentum)))
    return physics.model_class.references(coupling, L or 0, abs(physics["sector.sz"]), K)


def exact(physics: Physics, L: int | None) -> float | None:
    return next((r.energy_per_site for r in references(physics, L) if r.source == EXACT), None)
