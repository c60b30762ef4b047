"""What the schema cannot see: settings that do not fit the lattice or each other."""

import math

from hpcnqs import symmetry
from hpcnqs.config.schema import Config, Model
from hpcnqs.errors import InputError, choices

MAX_STATES = 2**20


def model(model: Model) -> None:
    if model.L % 2:
        raise InputError(f"model.L: must be even to hold whole unit cells, not {model.L}")
    couplings = {"custom": (), "j1-j2": ("J", "J2")}.get(model.name, ("J",))
    for name in ("J", "J2"):
        if name in couplings and getattr(model, name) is None:
            raise InputError(f"model.{name}: missing; the {model.name} model needs it")
        if name not in couplings and getattr(model, name) is not None:
            raise InputError(f"model.{name}: the {model.name} model has no such coupling")
    if model.cell == 1 and model.J == 0:
        raise InputError(f"model.J: must be above 0 in the {model.name} model")


def config(config: Config) -> None:
    _sector(config)
    if config.ansatz.name == "vit":
        _vit(config)
    elif config.measure.hidden:
        raise InputError("measure.hidden: only the ViT has hidden vectors")
    _stages(config)
    _characters(config)
    if config.sampling.exact:
        enumerable(config, "sampling.exact")


def sector_states(config: Config) -> int:
    return math.comb(config.model.sites, config.model.sites // 2 + config.sector.sz)


def enumerable(config: Config, what: str) -> None:
    if (states := sector_states(config)) > MAX_STATES:
        raise InputError(
            f"{what}: the sector of L = {config.model.L}, sz = {config.sector.sz} has about "
            f"10^{math.log10(states):.1f} states, and the limit for summing them is {MAX_STATES:,}"
        )


def _sector(config: Config) -> None:
    L, sector = config.model.L, config.sector
    if abs(sector.sz) >= (top := L * L // 2):
        raise InputError(
            f"sector.sz: {L * L} spins allow whole numbers from {1 - top} to {top - 1} "
            f"(±{top} is a single state), not {sector.sz}"
        )
    if any(abs(k) >= L // 2 for k in sector.momentum):
        raise InputError(
            f"sector.momentum: {sector.momentum} does not fit L = {L}. Valid choices for each "
            f"component: {', '.join(map(str, range(L // 2)))}, or their negatives"
        )


def _vit(config: Config) -> None:
    L, ansatz = config.model.L, config.ansatz
    if ansatz.dim % ansatz.heads:
        divisors = [str(h) for h in range(1, min(ansatz.dim, 128) + 1) if ansatz.dim % h == 0]
        raise InputError(
            f"ansatz.heads: {ansatz.heads} does not divide ansatz.dim = {ansatz.dim}. "
            f"Valid choices: {', '.join(divisors)}"
        )
    if ansatz.patch not in (patches := [b for b in (2, 4, 6) if L % b == 0]):
        raise InputError(
            f"ansatz.patch: {ansatz.patch} does not fit L = {L}. "
            f"Valid choices: {', '.join(map(str, patches))}"
        )
    side = L // ansatz.patch
    if ansatz.window not in (windows := [0, *range(1, side + 1, 2)]):
        raise InputError(
            f"ansatz.window: must be odd and fit the {side}×{side} patches of L = {L}, not "
            f"{ansatz.window}. Valid choices: {', '.join(map(str, windows))} (0: no window)"
        )


def _stages(config: Config) -> None:
    translated = config.bare_group().period == 2
    for number, stage in enumerate(config.stages):
        key = f"stages.{number}.symmetry"
        translated |= "translation" in stage.symmetry
        if "spin-flip" in stage.symmetry and config.sector.sz:
            raise InputError(f"{key}: spin-flip is a symmetry only at sector.sz = 0")
        if not translated and {"rotation", "reflection"} & set(stage.symmetry):
            raise InputError(
                f"{key}: add 'translation'. This network lacks translations, and rotation and "
                "reflection form a group only with them"
            )
        if not translated and config.momentum != (0, 0):
            raise InputError(
                f"{key}: add 'translation'. Without it this network does not keep "
                f"sector.momentum = {config.sector.momentum}"
            )


def named_group(config: Config) -> symmetry.Group:
    """The sector's momentum and the characters that the user named, each checked."""
    known = symmetry.generators(config.model.L, config.momentum, config.model.cell)
    maps = {label: g for labelled in known.values() for label, g in labelled.items()}
    valid = [label for label in maps if not label.startswith("translation")]
    if config.sector.sz:
        valid.remove("spin-flip")
    group = symmetry.Group(config.model.L, 2, config.momentum)
    for label in config.sector.characters:
        if label not in valid:
            raise InputError(
                f"sector.characters.{label}: not a symmetry at sz = {config.sector.sz}, momentum "
                f"{config.sector.momentum}; {choices(label, valid) if valid else 'there is none'}"
            )
    for label in filter(config.sector.characters.__contains__, valid):
        name, allowed = config.sector.characters[label], group.allowed(maps[label])
        turn = symmetry.character_turn(name)
        if turn is None or turn not in allowed:
            names = ", ".join(map(symmetry.character_name, allowed))
            raise InputError(
                f"sector.characters.{label}: {name} does not fit the momentum and the other "
                f"characters. Valid choices: {names or 'none, so leave this one out'}"
            )
        group = group.adding(maps[label], turn)
    return group


def _characters(config: Config) -> None:
    named_group(config)
    for label in config.sector.characters.keys() - config.generators().keys():
        raise InputError(f"sector.characters.{label}: no stage lists this symmetry")
