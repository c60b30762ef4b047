"""The recipe: what an expert would choose for a model, a size and a sector."""

import bisect
from collections.abc import Collection
from typing import Any

from hpcnqs import symmetry
from hpcnqs.config import cost
from hpcnqs.config.schema import Config, Model, Sector


def model(given: Model) -> Model:
    filled: dict[str, dict[str, Any]] = {
        "heisenberg": {"J": 1.0},
        "j1-j2": {"J": 1.0},
        "ising": {"J": 1.0, "h": 0.0, "basis": "z", "rotate": "none", "boundary": "periodic"},
        "toric-code": {"J": 1.0, "h": 0.0, "basis": "x", "rotate": "none"},
    }
    return given.model_copy(update=filled.get(given.name, {}) | given.model_dump(exclude_none=True))


def network(model: Model, keys: Collection[str], enumerable: bool) -> str:
    """`keys` are those that the user gave under [ansatz]."""
    if model.conserves_sz:
        return "vit"
    if {"activation", "bias"} & set(keys):
        return "single-layer"
    # On a large lattice an ordered state needs more orders than a polynomial can afford.
    takes_vit = model.boundary == "periodic" and model.L % 2 == 0 and not enumerable
    if takes_vit and not {"order", "parity", "parameters"} & set(keys):
        return "vit"
    return "rbm" if _is_sign_free(model) and set(keys) <= {"prior"} else "correlator"


def _is_sign_free(model: Model) -> bool:
    """Whether a sign prior gives all the signs of an Ising ground state in this basis."""
    frustrated = (model.J or 0) > 0 and model.boundary == "periodic" and model.L % 2 == 1
    return model.name == "ising" and (model.basis == "z" or (model.basis == "x" and not frustrated))


def _moving(model: Model, sector: Sector) -> bool:
    """At K ≠ 0 levels lie close and signs are hard, but the little group makes steps cheap."""
    return any(k % (model.L // 2) for k in sector.momentum)


def _learns_signs(model: Model, sector: Sector) -> bool:
    """Whether to go on to the signs that the Marshall rule gets wrong.

    On 6×6 they are worth 2×10⁻³ of the energy. They sit on rare configurations, which takes depth,
    a flat density and, once the noise allows it, a small shift.
    """
    past_dimers = model.name == "shastry-sutherland" and (model.J or 0) >= 0.7
    is_ground_state = not (sector.sz or sector.characters or _moving(model, sector))
    return model.L == 6 and past_dimers and is_ground_state


def settings(model: Model, sector: Sector, exact: bool) -> dict[str, Any]:
    """Defaults of everything but `[model]`, `[sector]`, heads, stages and rate."""
    large, signs = model.L >= 10, _learns_signs(model, sector)
    return {
        "seed": 0,
        "precision": "float32",
        "ansatz": {
            "name": "vit",
            "layers": 4 if large or signs or (model.L > 4 and _moving(model, sector)) else 2,
            "dim": 16 if exact or model.L == 4 else 72 if large else 24,
            "patch": 2,
            "prior": "auto",
            "momentum_factor": "log",
        },
        "start": {},
        "sampling": {
            "samples": 2048 if large else 384 if model.L > 4 else 256,
            # The spread of log |Ψ| grows like L, so about half of the samples stay effective.
            # On 4×4 a flatter density pays, since it reaches every configuration.
            "power": 1.0 if model.L == 4 else 1.4 if signs else round(2 - 2.4 / model.L, 2),
            "sweeps": 1,
            "thermalise": 20,
            "chunk": 0,
            "exact": False,
        },
        "optimizer": {
            # Few samples and a small shift fit noise, with steps too long to stay linear.
            "shift": 1e-4 if model.L == 4 else 1e-3 if large else 3e-3,
            "momentum": 0.9,
            "clip": 10.0,
            "max_step": 0.3,
        },
        "measure": {
            "samples": 65536 if model.L == 4 else 16384,
            "observables": ["spin", "plaquette", "total-spin"] if model.conserves_sz else [],
            "hidden": 0,
        },
        "checkpoint": {"every_seconds": 300.0},
    }


def real_settings(model: Model, name: str, enumerable: bool) -> dict[str, Any]:
    """What the real amplitudes take in place of the ViT's defaults."""
    ansatz: dict[str, Any] = {"name": name, "prior": "auto"}
    if name == "single-layer":
        ansatz |= {"dim": 1, "activation": "relu", "bias": True}
    elif name == "rbm":
        is_even = model.name == "ising" and model.basis == "z"
        ansatz |= {"dim": 2 * model.sites, "bias": not is_even}
    else:
        # The encoding cannot alternate between patches, so a Néel pattern must fit within one.
        patch = 1 if model.name == "toric-code" else model.L if model.L % 2 else 2
        order = min(model.sites, 16 if model.name == "ising" else 8)
        ansatz |= {"order": order, "parity": "all", "patch": patch}
    return {
        "precision": "float64",  # the orders of a polynomial cancel each other
        "ansatz": ansatz,
        # With power 1 the chains reach the small amplitudes, which must be able to change sign.
        "sampling": {"exact": enumerable, "samples": 256}
        | ({"power": 1.0} if model.L <= 4 else {}),
        # The high orders of a polynomial have rare, large derivatives.
        "optimizer": {"shift": 1e-3 if name == "rbm" else 1e-2},
    }


def correlator_dim(model: Model, order: int, patch: int, budget: int | None) -> int:
    """The width whose count of parameters is nearest to the budget."""
    if budget is None:
        return 4

    def count(dim: int) -> int:
        return cost.correlator_parameters(model, order, patch, dim)

    above = max(bisect.bisect_left(range(budget + 1), budget, key=count), 2)
    return min(above - 1, above, key=lambda dim: abs(count(dim) - budget))


def heads(dim: int) -> int:
    """Up to the paper's 12, each at least 4 wide."""
    return max(h for h in range(1, 13) if dim % h == 0 and (dim // h >= 4 or h == 1))


def window(L: int, patch: int) -> int:
    """Appendix D: 5×5 patches from L = 16 on."""
    return 5 if 8 * patch <= L else 0


def stages(
    model: Model, sector: Sector, own_translations: bool, exact: bool, own_shift: bool
) -> list[dict]:
    """A cheap stage in which the state finds its characters, then those that project on them."""
    if own_translations and _learns_signs(model, sector):
        shift = {} if own_shift else {"shift": 2e-4}
        return [
            {"steps": 400, "symmetry": []},
            {"steps": 400, "symmetry": ["rotation", "reflection"]} | shift,
            {"steps": 700, "symmetry": ["spin-flip"]},
        ]
    plain, projected = {4: (60, 300), 6: (200, 300), 8: (400, 600)}.get(model.L, (4000, 2000))
    if exact:
        plain, projected = 40, 300
    if moving := _moving(model, sector):
        projected *= 5 if model.L == 4 else 3
    wanted = ["rotation", "reflection"]
    if not own_translations or model.cell == 1:
        wanted.insert(0, "translation")
    if sector.sz == 0 and model.L == 4:
        wanted.append("spin-flip")
    # Without its projection, a state would sink to the lowest level of another sector.
    known = symmetry.generators(model.L, (0, 0), model.cell)
    first = [name for name, maps in known.items() if maps.keys() & sector.characters.keys()]
    if not own_translations and (first or moving) and "translation" not in first:
        first.insert(0, "translation")
    return [{"steps": plain, "symmetry": first}, {"steps": projected, "symmetry": wanted}]


def plain_stages(model: Model, sector: Sector, order: int, parity: str, exact: bool) -> list[dict]:
    """No point group: the best state of odd order is odd under spin flip, and would be lost."""
    steps = 180 if exact else 900
    # From this order on every function is a polynomial, so a projected one has no higher order.
    spans = parity == "all" and min(order, 8) >= 2 * model.L
    if model.has_gauss_law and sector.winding is None and spans:
        first = {"steps": steps // 6, "symmetry": []}
        return [first, {"steps": steps - steps // 6, "symmetry": ["winding"]}]
    return [{"steps": steps, "symmetry": []}]


def coupling(model: Model) -> float:
    """The largest coupling of a built-in model, as one between spins 1/2."""
    if not model.conserves_sz:  # written in Pauli matrices
        return 2 * max(abs(model.J or 0), abs(model.h or 0))
    return max(model.J or 0, model.J2 or 0, model.cell - 1)


def rate(given: Any, model: Model, sector: Sector, total_steps: int, coupling: float) -> Any:
    """A complete schedule from a number, from part of a schedule, or from nothing."""
    if isinstance(given, int | float):
        return {"schedule": "constant", "start": given, "end": given, "steps": 1, "warmup": 0}
    if not isinstance(given, dict):
        return given
    # The rate is an imaginary time, so its unit is the inverse of the largest coupling.
    start = given.get("start", (0.05 if model.L <= 6 else 0.03) / coupling)
    # A lower rate averages out noise, which fades on 4×4 and grows with a small shift.
    decay = 2 if model.L == 4 else 10 if _learns_signs(model, sector) else 4
    end = start / decay if isinstance(start, int | float) else 1.0
    whole = {"schedule": "cosine", "start": start, "end": end, "steps": max(total_steps, 1)}
    return whole | {"warmup": 0} | given


def priors(config: Config) -> list[str]:
    """The sign priors to try. Near a level crossing only a run with each can tell."""
    model = config.model
    if config.ansatz.prior != "auto":
        return [config.ansatz.prior]
    if not model.conserves_sz:
        # The correlator paper's networks find their own signs, since a prior has an order too.
        needs_signs = _is_sign_free(model) and config.ansatz.name in ("vit", "rbm")
        has_signs = model.basis == "x" or model.rotate == "z" or (model.h or 0) < 0
        return ["marshall" if needs_signs and has_signs else "none"]
    if model.name == "custom" or config.ansatz.name == "custom":
        return ["none"]  # the user's basis or network may already hold a sign rule
    assert model.J is not None
    if model.name == "shastry-sutherland":
        marshall = (0.64 if config.is_ground_state else 0.55) < model.J
        dimer = model.J < 0.7
    else:  # the stripe order at large J2 has the dimer sign
        marshall, dimer = (model.J2 or 0) < 0.7 * model.J, (model.J2 or 0) > 0.55 * model.J
    return ["marshall"] * marshall + ["dimer"] * dimer
