"""Exact and published values that a report sets beside the user's. No fit reads them."""

from hpcnqs.models.model import EXACT, Reference
from hpcnqs.reports.physics import Physics
from hpcnqs.spins.sector import ANY


def references(physics: Physics, L: int | None) -> list[Reference]:
    """The exact energy first, where it is known."""
    settings = physics.where()
    coupling, sz = settings.pop(physics.own_axis, None), abs(physics["sector.sz"])
    rest = Physics.of(settings).without("ansatz", "model.name", "sector.sz", "sector.K").where()
    momentum = physics.momentum
    if not sz and rest.get("sector.momentum") == ANY:  # every listed ground state has K = 0
        momentum = Physics(()).momentum
        del rest["sector.momentum"]
    # Every listed state has the least spin of its Sz, and is at J = 1 unless J is the axis.
    is_plain = rest.items() <= {"model.J": 1, "sector.spin": sz}.items()
    if not (is_plain and momentum and isinstance(coupling, int | float)):
        return []
    # Momenta that the point group relates have the same levels.
    K = " ".join(map(str, sorted(min(k, 1 - k) for k in momentum)))
    return physics.model_class.references(coupling, L or 0, sz, K)


def exact(physics: Physics, L: int | None) -> float | None:
    return next((r.energy_per_site for r in references(physics, L) if r.source == EXACT), None)
