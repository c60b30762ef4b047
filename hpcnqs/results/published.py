"""Exact and published values that a report sets beside the user's. No fit reads them."""

from typing import NamedTuple

from hpcnqs.results.rows import Physics

EXACT = "exact"
VIT_PAPER = "ViT paper"


class Reference(NamedTuple):
    source: str
    energy_per_site: float


# Shastry-Sutherland total energies on 4×4 by J: the ground state, then the lowest levels with
# Sz = 1 at K·a/2π = (0, 0), (0, 1/2) and (1/2, 1/2).
_4X4 = {
    0.7: (-6.3502519584, -5.8512669599, -5.7995523110, -5.7918339007),
    0.8: (-7.4257724528, -6.8918103647, -6.5574786591, -6.3782462238),
    0.9: (-8.5204769472, -7.9401728170, -7.3996668286, -7.1067181897),
}
_4X4_LEVELS = ((0, "0 0"), (1, "0 0"), (1, "0 1/2"), (1, "1/2 1/2"))
_DIMER_PHASE_ENDS = 0.66

# By (model, coupling, L, |Sz|, K).
_EXACT = {
    **{
        ("shastry-sutherland", J, 4, *level): energy / 16
        for J, energies in _4X4.items()
        for level, energy in zip(_4X4_LEVELS, energies, strict=True)
    },
    ("shastry-sutherland", 0.8, 6, 0, "0 0"): -0.4517531,  # these four: the ViT paper
    ("shastry-sutherland", 0.8, 6, 1, "0 0"): -0.444040,
    ("shastry-sutherland", 0.8, 6, 1, "0 1/3"): -0.435033,
    ("shastry-sutherland", 0.8, 6, 1, "1/3 1/3"): -0.430831,
    ("heisenberg", 1.0, 4, 0, "0 0"): -0.7017802,  # these four: VarBench
    ("heisenberg", 1.0, 6, 0, "0 0"): -0.67887215,
    ("j1-j2", 0.5, 4, 0, "0 0"): -0.52862021,
    ("j1-j2", 0.5, 6, 0, "0 0"): -0.50380965,
}
# Shastry-Sutherland ground states at J = 0.8, by L.
_VARIATIONAL = {
    f"{VIT_PAPER}, 8 layers": {
        **{6: -0.4517072, 8: -0.449829, 10: -0.449329, 12: -0.449078},
        **{14: -0.448929, 16: -0.448881, 18: -0.448859},
    },
    "ConvNext, arXiv:2505.03466": {6: -0.4517324, 8: -0.4498757, 10: -0.449342},
}
# Where plaquette order ends and Néel order begins in the ViT paper, from its crossings.
BOUNDARIES = (0.78, 0.81)


def references(physics: Physics, L: int | None) -> list[Reference]:
    """The exact energy first, where it is known."""
    name, coupling = physics["model.name"], physics[physics.axis]
    rest = physics.without("ansatz", "model.name", physics.axis, "sector.sz", "sector.K")
    if coupling is None or rest.where() not in ({}, {"model.J": 1}):
        return []
    # Momenta that the point group relates have the same levels.
    K = " ".join(map(str, sorted(min(k, 1 - k) for k in physics.momentum)))
    exact = _EXACT.get((name, coupling, L or 0, abs(physics["sector.sz"]), K))
    is_ours = name == "shastry-sutherland" and physics.is_ground
    if is_ours and 0 <= coupling <= _DIMER_PHASE_ENDS:
        exact = -0.375
    found = [Reference(EXACT, exact)] if exact else []
    if is_ours and coupling == 0.8:
        found += [Reference(source, by[L]) for source, by in _VARIATIONAL.items() if L in by]
    return found


def exact(physics: Physics, L: int | None) -> float | None:
    return next((r.energy_per_site for r in references(physics, L) if r.source == EXACT), None)
