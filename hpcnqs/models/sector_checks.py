"""Whether a model has the sector that is asked for."""

from typing import TYPE_CHECKING

from hpcnqs.errors import InputError
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.models.model import Model


def check(model: "Model", sector: Sector) -> None:
    if sector.winding is not None and not model.has_gauss_law:
        raise InputError("sector.winding: only a model under a Gauss law has it")
    if not model.conserves_sz:
        _check_unfixed(model, sector)
        return
    if model.is_in_a_field and "sz" not in sector.model_fields_set:
        raise InputError(
            "sector.sz: missing. A run stays at one Sz, and in a field the lowest state may "
            "have any. Name one, or sweep over several"
        )
    _check_spin(model, sector)
    if sector.has_any_momentum and sector.characters:
        raise InputError('sector.characters: they need a momentum, and not "any"')
    counts = model.space_group.momenta
    is_beyond = any(abs(k) >= n for k, n in zip(sector.wave_numbers, counts, strict=True))
    if is_beyond and (counts == (1, 1) or not model.lattice().periods):
        along_x, along_y = (", ".join(map(str, range(count))) for count in counts)
        raise InputError(
            f"sector.momentum: {sector.momentum} does not fit this lattice. Valid choices: "
            f"{along_x} along x and {along_y} along y, or their negatives"
        )


def _check_spin(model: "Model", sector: Sector) -> None:
    top, kind = model.sites / 2, "half-integers" if model.sites % 2 else "integers"
    if sector.spin is not None and not model.conserves_spin:
        raise InputError(f"sector.spin: the {model.name} model is not isotropic, so it has none")
    for key, value, least in ("spin", sector.spin, top % 1), ("sz", sector.sz, 1 - top):
        if value is not None and not (least <= value < top and (top + value) % 1 == 0):
            raise InputError(
                f"sector.{key}: {model.sites} spins allow {kind} from {least:g} to {top - 1:g} "
                f"(±{top:g} is a single state), not {value}"
            )
    if sector.spin is not None and abs(sector.sz) > sector.spin:
        raise InputError(f"sector.sz: {sector.sz} is more than sector.spin = {sector.spin}")


def _check_unfixed(model: "Model", sector: Sector) -> None:
    if model.is_users and "sz" in sector.model_fields_set:
        raise InputError(
            f"sector.sz: {model.name} has terms in x or y, so no run fixes it. To keep Sz, "
            'write XXZ as exchange(bonds, J) and pauli("zz", bonds, J * (delta - 1) / 4)'
        )
    for key in sector.model_dump(exclude_defaults=True).keys() - {"winding"}:
        raise InputError(f"sector.{key}: a run of the {model.name} model does not fix it")
