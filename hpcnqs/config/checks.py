"""What the schema cannot see: settings that do not fit the lattice or each other."""

import math

from hpcnqs import links, symmetry
from hpcnqs.config.schema import ANSATZ_KEYS, PARITIES, REAL_ANSATZE, Config, Model, Sector
from hpcnqs.errors import InputError, choices

MAX_STATES = 2**20


_MODEL_KEYS = {
    "custom": (),
    "j1-j2": ("J", "J2"),
    "ising": ("J", "h", "basis", "rotate", "boundary"),
    "toric-code": ("J", "h", "basis", "rotate"),
}


def model(model: Model) -> None:
    smallest = 4 if model.conserves_sz else 3 if model.boundary == "periodic" else 2
    if smallest > model.L:
        raise InputError(f"model.L: must be at least {smallest} in this model, not {model.L}")
    if model.L % 2 and model.conserves_sz:
        raise InputError(f"model.L: must be even to hold whole unit cells, not {model.L}")
    keys = _MODEL_KEYS.get(model.name, ("J",))
    for name in ("J", "J2", "h", "basis", "rotate", "boundary"):
        if name in keys and getattr(model, name) is None:
            raise InputError(f"model.{name}: missing; the {model.name} model needs it")
        if name not in keys and getattr(model, name) is not None:
            what = "coupling" if name in ("J", "J2", "h") else "setting"
            raise InputError(f"model.{name}: the {model.name} model has no such {what}")
    if model.name == "ising":
        if model.J == model.h == 0:
            raise InputError("model.J: must be above 0 or below it, without a field h")
    elif model.J is not None and model.J < 0:
        raise InputError(f"model.J: must not be negative in the {model.name} model, not {model.J}")
    elif model.J == 0 and (model.cell == 1 or model.h == 0):
        unless = " without a field h" * (model.h == 0)
        raise InputError(f"model.J: must be above 0 in the {model.name} model{unless}")


def sector(model: Model, sector: Sector) -> None:
    L = model.L
    if sector.winding is not None and not model.has_gauss_law:
        raise InputError("sector.winding: only the toric code in the x basis has it")
    if not model.conserves_sz:
        for key in sector.model_dump(exclude_defaults=True).keys() - {"winding"}:
            raise InputError(f"sector.{key}: a run of the {model.name} model does not fix it")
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


def config(config: Config) -> None:
    ansatz, model = config.ansatz, config.model
    keys = ("name", "prior", *ANSATZ_KEYS[ansatz.name])
    for key in sorted(ansatz.model_fields_set - set(keys)):
        raise InputError(
            f"ansatz.{key}: not a key of the {ansatz.name} network; {choices(key, keys)}"
        )
    if config.sampling.exact:
        enumerable(config, "sampling.exact")
    if not model.conserves_sz:
        _without_sz(config)
    if ansatz.name == "vit":
        _vit(config)
    elif config.measure.hidden:
        raise InputError("measure.hidden: only the ViT has hidden vectors")
    if ansatz.name == "correlator":
        _correlator(config)
    if ansatz.is_real or not model.conserves_sz:
        _unprojected(config)
    _stages(config)
    _characters(config)
    _sign_rule(config)


def states(model: Model, sector: Sector) -> int:
    if model.conserves_sz:
        return math.comb(model.sites, model.sites // 2 + sector.sz)
    if model.has_gauss_law:
        return 2 ** (model.L**2 + (1 if sector.winding is None else -1))
    return 2**model.sites


def sector_states(config: Config) -> int:
    return states(config.model, config.sector)


def enumerable(config: Config, what: str) -> None:
    if (count := sector_states(config)) > MAX_STATES:
        sz = f", sz = {config.sector.sz}" * config.model.conserves_sz
        raise InputError(
            f"{what}: the sector of L = {config.model.L}{sz} has about "
            f"10^{math.log10(count):.1f} states, and the limit for summing them is {MAX_STATES:,}"
        )


def _order(model: Model, key: str, order: int) -> None:
    if not 0 <= order <= model.sites:
        raise InputError(
            f"{key}: {order} is past the limit, which is the number of spins. "
            f"Valid choices: up to {model.sites}"
        )


def truncation(config: Config, order: int | None, parity: str, tree: str | None) -> None:
    """The options of `exact`."""
    if order is not None:
        _order(config.model, "--order", order)
        if config.momentum != (0, 0) or config.sector.characters:
            raise InputError("--order: a floor has no momentum or characters; leave them out")
    if parity not in PARITIES:
        raise InputError(f"--parity: unknown name {parity!r}; {choices(parity, PARITIES)}")
    if parity != "all" and config.model.conserves_sz:
        raise InputError("--parity: only for the ising and toric-code models")
    if tree is not None and tree not in links.TREES:
        raise InputError(f"--tree: unknown name {tree!r}; {choices(tree, links.TREES)}")
    if tree and not config.model.has_gauss_law:
        raise InputError("--tree: only the toric code in the x basis has a spanning tree")


def _sign_rule(config: Config) -> None:
    named, sites = config.measure.sign_rule, config.model.sites
    if named is not None and config.model.name != "custom":
        raise InputError("measure.sign_rule: only a Hamiltonian passed from Python can have one")
    if isinstance(named, list) and not set(named) <= set(range(sites)):
        raise InputError(f"measure.sign_rule: sites are numbered from 0 to {sites - 1}")


def _without_sz(config: Config) -> None:
    model, ansatz = config.model, config.ansatz
    if config.measure.observables:
        raise InputError(
            f"measure.observables: the {model.name} model has only its energy; write []"
        )
    if ansatz.prior not in ("auto", "none"):
        raise InputError(f"ansatz.prior: the {model.name} model takes model.rotate instead")
    # The ViT is invariant under translations, and so must the Hamiltonian be.
    if ansatz.name == "vit" and (model.boundary != "periodic" or model.L % 2):
        raise InputError(
            "ansatz.name: the ViT needs spins on the sites of a periodic lattice of even L. "
            f"Valid choices: {', '.join(REAL_ANSATZE)}"
        )
    if config.sampling.exact and not ansatz.is_real:
        raise InputError(
            f"sampling.exact: the {model.name} model is summed only with these networks: "
            f"{', '.join(REAL_ANSATZE)}"
        )


def _correlator(config: Config) -> None:
    L, ansatz = config.model.L, config.ansatz
    _order(config.model, "ansatz.order", ansatz.order)
    if ansatz.patch not in (patches := [b for b in range(1, L + 1) if L % b == 0]):
        raise InputError(
            f"ansatz.patch: {ansatz.patch} does not fit L = {L}. "
            f"Valid choices: {', '.join(map(str, patches))}"
        )


def _unprojected(config: Config) -> None:
    reason = f"the {config.ansatz.name} network on the {config.model.name} model is not projected"
    for number, stage in enumerate(config.stages):
        if set(stage.symmetry) - {"winding"}:
            raise InputError(f"stages.{number}.symmetry: {reason} on {stage.symmetry[0]}")
    if config.momentum != (0, 0):
        raise InputError(f"sector.momentum: {reason}, so it cannot keep a momentum")


def _vit(config: Config) -> None:
    L, ansatz = config.model.L, config.ansatz
    if ansatz.dim < 2:
        raise InputError("ansatz.dim: must be at least 2 in the ViT")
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
        if "winding" in stage.symmetry and not config.model.has_gauss_law:
            raise InputError(f"{key}: only the toric code in the x basis has winding sectors")
        if (
            number
            and config.conjugates(number - 1)
            and config.generators(number) != config.generators(number - 1)
        ):
            raise InputError(f"{key}: no symmetry can be added after a stage with conjugation")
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
