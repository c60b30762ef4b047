"""The defaults that an ansatz has unless it brings its own. They are tuned on L = 4 to 8."""

from typing import Any

from hpcnqs.models import Model
from hpcnqs.optimisers.optimiser import Advice
from hpcnqs.spins.sector import Sector


def size(value: Any) -> int:
    """A user's number that a default depends on, or 1 for a bad one, which is reported later."""
    return int(value) if isinstance(value, int | float) and 1 <= value < 1e9 else 1


def learns_signs(model: Model, sector: Sector) -> bool:
    """Whether to go on to the signs that the prior gets wrong.

    On 6×6 they are worth 2×10⁻³ of the energy. They sit on rare configurations, which takes depth,
    a flat density and, once the noise allows it, a small shift.
    """
    return model.has_rare_signs and model.lattice().side == 6 and sector.is_ground_state


def sampling(model: Model, sector: Sector) -> dict[str, Any]:
    L = model.lattice().side
    # The spread of log |Ψ| grows like L, so about half of the samples stay effective.
    power = round(2 - 2.4 / max(L, 2), 2)
    if L == 4:  # a flatter density pays, since it reaches every configuration
        power = 1.0
    elif learns_signs(model, sector):
        power = 1.4
    samples = 2048 if L >= 10 else 384 if L > 4 else 256
    return {"samples": samples, "power": power, "exact": False}


def advice(model: Model, sector: Sector) -> Advice:
    L = model.lattice().side
    # Few samples and a small shift fit noise, with steps too long to stay linear.
    shift = 1e-4 if L == 4 else 3e-3 if L < 8 else 1e-2 if L < 10 else 1e-3
    # The rate is an imaginary time, so its unit is the inverse of the largest coupling.
    rate = (0.05 if L <= 6 else 0.03) / model.coupling
    # A lower rate averages out noise, which fades on 4×4 and grows with a small shift.
    decay = 2 if L == 4 else 10 if learns_signs(model, sector) else 4
    return Advice(shift, rate, decay)


def one_stage(exact: bool) -> list[dict[str, Any]]:
    """No point group: the best state of odd order is odd under spin flip, and would be lost."""
    return [{"steps": 180 if exact else 900, "symmetry": []}]


def named_symmetries(model: Model, sector: Sector) -> list[str]:
    """Those of the user's characters. Unprojected, a state would sink to another sector."""
    generators = model.space_group.generators((0, 0))
    return [name for name, maps in generators.items() if maps.keys() & sector.characters.keys()]


def two_stages(
    model: Model, sector: Sector, has_translations: bool, exact: bool
) -> list[dict[str, Any]]:
    """A cheap stage in which the state finds its characters, then one that projects on them."""
    L, generators = model.lattice().side, model.space_group.generators((0, 0))
    steps = {4: (60, 300), 6: (200, 300), 8: (400, 600)}
    plain, projected = next((steps[most] for most in steps if most >= L), (4000, 2000))
    if exact:
        plain, projected = 40, 300
    if sector.has_momentum:  # levels lie close, but the little group makes steps cheap
        projected *= 5 if L == 4 else 3
    wanted = ["rotation", "reflection"]
    if not has_translations or model.space_group.shifts:
        wanted.insert(0, "translation")
    if sector.sz == 0 and L <= 4:
        wanted.append("spin-flip")
    first = named_symmetries(model, sector)
    if not has_translations and (first or sector.has_momentum) and "translation" not in first:
        first.insert(0, "translation")
    wanted = [name for name in wanted if generators[name]]
    return [{"steps": plain, "symmetry": first}, {"steps": projected, "symmetry": wanted}]
