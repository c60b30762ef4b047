"""The pairing state's defaults, as rules in the number of sites and the scale of the couplings."""

import math

from hpcnqs.ansatz import recipe
from hpcnqs.ansatz.ansatz import Tree
from hpcnqs.ansatz.pairing import cell as cells
from hpcnqs.models import Model
from hpcnqs.optimisers.optimiser import ROWS_A_PARAMETER, Advice
from hpcnqs.spins.sector import Sector

_TERMS = 200  # determinants in the projected sum. The error falls nearly as their inverse
_SPARE = 8  # the most parameters for each amplitude, under a scan
_LEAST_GAIN = 0.2
_ENOUGH = 1e-5  # the variance a site for a scan, which trains many states. The error is a fifth
_SEARCH_SHIFT, SHIFT = 1e-3, 3e-5
_ANY_STAGES_SHIFT = 1e-4  # for the user's own stages, which may begin from a random state


def least_cell(model: Model, sector: Sector) -> cells.Cell:
    """A state that repeats with a cell has no momentum under it, unless its orbitals give one."""
    space_group = model.space_group if sector.sz else model.symmetries(sector)
    momentum = (0, 0) if sector.sz else space_group.reduced(sector.wave_numbers)
    if any(momentum) and model.lattice().tilt:
        return model.lattice().extent
    axes = zip(space_group.steps, space_group.momenta, momentum, strict=True)
    along_x, along_y = (step * count // math.gcd(count, k) for step, count, k in axes)
    return along_x, along_y


def has_least_spin(model: Model, sector: Sector) -> bool:
    """Whether the levels that are asked for can be taken to have S = |Sz|."""
    is_expected = model.is_isotropic_antiferromagnet and not model.may_be_a_ferrimagnet
    return sector.has_least_spin and (is_expected or sector.spin is not None)


def _symmetries(model: Model, sector: Sector, symmetric: bool) -> list[str]:
    known = model.symmetries(sector).generators((0, 0))
    wanted = ["translation", "rotation", "reflection"]
    if sector.sz == 0 and (not symmetric or "spin-flip" in sector.characters):
        wanted.append("spin-flip")
    return [name for name in wanted if known[name]]


def _scans(model: Model, sector: Sector) -> bool:
    """Whether a start cannot be relied on to find the characters of the level that is asked for.

    Where nearest neighbours are frustrated, or a spin is left over, many levels lie close.
    """
    is_bipartite = model.has_positions and model.lattice().is_bipartite
    has_free_spins = model.sites % 2 == 1 or (model.may_be_a_ferrimagnet and not model.is_users)
    return sector.levels > 1 or sector.has_any_momentum or not is_bipartite or has_free_spins


def _most_steps(model: Model) -> int:
    return max(1000, 8 * model.sites)


def defaults(model: Model, sector: Sector) -> Tree:
    N, lattice, space_group = model.sites, model.lattice(), model.symmetries(sector)
    symmetric, momentum = has_least_spin(model, sector), space_group.reduced(sector.wave_numbers)
    known = space_group.generators(momentum)
    maps = [g for name in _symmetries(model, sector, symmetric) for g in known[name].values()]
    terms = len(space_group.group(momentum).with_all(tuple(maps)).terms)
    # More parameters than there are amplitudes would gain nothing. A block may have no symmetry.
    scans, states = _scans(model, sector), model.state_count(sector)
    needed = -(-_SPARE * states // (N * N)) if scans else -(-states // (terms * N * N))
    samples = max(256, 4 * N)
    # Nor would more than the samples can fit. A determinant has about N², or 2N² if f ≠ fᵀ.
    rows = samples * _most_steps(model) * (2 if any(momentum) else 1)
    fitted = rows // (ROWS_A_PARAMETER * N * N * (1 if symmetric else 2))
    determinants = max(1, min(-(-_TERMS // terms), needed, fitted))
    # The spread of log |Ψ| grows like √N, so about half of the samples stay effective.
    power = round(2 - 2.4 / math.sqrt(max(N, 4)), 2)
    return {
        "precision": "float32",
        "ansatz": {
            "determinants": determinants,
            "cell": list(lattice.extent),
            "symmetric": symmetric,
            "scan": scans,
        },
        "sampling": {"samples": samples, "power": power, "exact": False},
        "measure": {"samples": 16384},
    }


def advice(model: Model) -> Advice:
    """The rate is an imaginary time, and must stay short beside the fastest local excitation."""
    return Advice(
        _ANY_STAGES_SHIFT, round(0.4 / model.coupling_at_a_site, 12), decay=8, momentum=0.8
    )


def stages(
    model: Model, sector: Sector, plainest: Tree, symmetric: bool, shift: float | None
) -> list[Tree]:
    """The plainest state finds the phase and the characters. Then it is enriched, and cooled.

    `shift` is that of the whole state, or None if the user's holds in every stage.
    """
    gaining = {"least_gain": _LEAST_GAIN} | ({"enough": _ENOUGH} if _scans(model, sector) else {})
    search = {"ansatz": plainest} | gaining
    search_shift, whole_shift = (
        {"shift": each} if shift else {} for each in (_SEARCH_SHIFT, shift)
    )
    return [
        {"steps": 100, "symmetry": recipe.named_symmetries(model, sector)} | search | search_shift,
        {"steps": 100, "symmetry": _symmetries(model, sector, symmetric)} | search,
        {"steps": _most_steps(model), "symmetry": []} | gaining | whole_shift,
        {"steps": 60, "symmetry": [], "least_gain": 0.0},
    ]
