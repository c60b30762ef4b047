"""Whether a state can grow into another: from `start.run`, or from one stage to the next."""

from hpcnqs.calculation.config import Config
from hpcnqs.errors import InputError, choices


def check_growth(config: Config, old: Config) -> None:
    faults = _ansatz_faults(config.in_stage(_fitting_stage(config, old)), old)
    faults += _model_faults(config, old)
    priors = old.priors()
    if config.ansatz.prior not in ("auto", *priors) and not old.start.run:
        faults.append(
            f"ansatz.prior = {config.ansatz.prior}. Valid choices: auto, {', '.join(priors)}"
        )
    if old.conjugates() and not _keeps_projection(config, old):
        faults.append(
            "another L, sector or projection, since only its real part was trained. Keep all three "
            "from the first step on, or start from a run without conjugation"
        )
    if faults:
        raise InputError(
            f"start.run: the state of {config.start.run} does not fit\n  " + "\n  ".join(faults)
        )


def is_same_system(config: Config, old: Config) -> bool:
    """If so, a grown run only trains on where `old` ended: with its projection and its rate."""
    return (config.model.as_table(), config.sector) == (old.model.as_table(), old.sector)


def check_enrichment(config: Config) -> None:
    if config.stages[-1].ansatz:
        number = len(config.stages) - 1
        raise InputError(f"stages.{number}.ansatz: the last stage trains what [ansatz] describes")
    free = config.ansatz.free_in_growing
    for number, stage in enumerate(config.every_stage):
        if not stage.ansatz:
            continue
        table, place = config.key_of(number)
        for key in stage.ansatz.keys() - free:
            valid = choices(key, free) if free else f"no key of {config.ansatz.name} can"
            raise InputError(f"{table}.{place}.ansatz.{key}: cannot change in a run; {valid}")
        if config.first_whole_stage < number < len(config.stages):
            raise InputError(f"stages.{number}.ansatz: the stages of a plainer state come first")
        own = config.in_stage(number)
        try:
            own.ansatz.check(own)
        except InputError as error:
            raise InputError(f"{table}.{place}.{error}") from None
    for number in range(len(config.every_stage) - 1):
        plain, richer = config.in_stage(number), config.in_stage(number + 1)
        if faults := plain.ansatz != richer.ansatz and richer.ansatz.growth_faults(richer, plain):
            table, place = config.key_of(number)
            raise InputError(f"{table}.{place}.ansatz: its state cannot grow into {faults[0]}")


def _fitting_stage(config: Config, old: Config) -> int:
    """The first whole one that can take the state of `old`, which a target may have enriched."""
    whole = range(config.first_whole_stage, len(config.every_stage))
    return next((n for n in whole if not _ansatz_faults(config.in_stage(n), old)), whole[0])


def first_stage(config: Config, old: Config) -> int:
    """The one that a run which grows from `old` begins with."""
    return 0 if config.ansatz.retraces_stages(config, old) else _fitting_stage(config, old)


def _ansatz_faults(config: Config, old: Config) -> list[str]:
    if not config.ansatz.grows_from(old.ansatz):
        return [f"ansatz.name = {config.ansatz.name}. Valid choice: {old.ansatz.name}"]
    now, free = config.ansatz.as_table(), ("name", "prior", *config.ansatz.free_in_growing)
    changed = [
        f"ansatz.{key} = {now.get(key)}. Valid choice: {before}"
        for key, before in old.ansatz.as_table().items()
        if key not in free and now.get(key) != before
    ]
    return changed + config.ansatz.growth_faults(config, old)


def _model_faults(config: Config, old: Config) -> list[str]:
    now, before = config.model, old.model
    if now.name != before.name and not (now.conserves_sz and before.conserves_sz):
        return [f"model.name = {now.name}. Valid choice: {before.name}"]
    keys = zip(("basis", "rotate"), now.spin_basis, before.spin_basis, strict=True)
    return [f"model.{key} = {new}. Valid choice: {kept}" for key, new, kept in keys if new != kept]


def _keeps_projection(config: Config, old: Config) -> bool:
    first = next((n for n, stage in enumerate(config.stages) if stage.steps), None)
    is_same_sector = (config.model.lattice(), config.sector) == (old.model.lattice(), old.sector)
    is_same_group = config.generators(first) == old.generators() and config.conjugates(first)
    return is_same_sector and is_same_group
