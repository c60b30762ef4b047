"""What no single class can see: settings that do not fit each other."""

import math

from hpcnqs.calculation.config import Config
from hpcnqs.calculation.growth import check_enrichment
from hpcnqs.errors import InputError
from hpcnqs.lattices import symmetry
from hpcnqs.models.model import MAX_STATES
from hpcnqs.observables.energy_limit import ROUND_OFF
from hpcnqs.observables.results import check_keys
from hpcnqs.spins.sector_group import named_group


def config(config: Config) -> None:
    model, ansatz = config.model, config.ansatz
    if config.sampling.exact:
        enumerable(config, "sampling.exact")
    ansatz.check(config)
    config.optimizer.check(config)
    for observable in config.measure.observables:
        if not (model.conserves_sz or observable.is_users):
            raise InputError(
                f"measure.observables: the {model.name} model has only its energy, and "
                "observables of your own"
            )
        observable.check(model)
    check_keys(config.measure.observables)
    if config.measure.hidden and not ansatz.has_hidden_vectors:
        raise InputError(f"measure.hidden: the {ansatz.name} ansatz has no hidden vectors")
    if ansatz.is_real or not model.conserves_sz:
        _unprojected(config)
    _period(config)
    _stages(config)
    check_enrichment(config)
    _characters(config)
    _target(config)
    _levels(config)
    model.check_run(config)


def enumerable(config: Config, what: str) -> None:
    if (count := config.state_count) > MAX_STATES:
        sz = f" at sz = {config.sector.sz}" if config.model.conserves_sz else ""
        raise InputError(
            f"{what}: {config.model.sites} spins{sz} have about 10^{math.log10(count):.1f} states, "
            f"and the limit for summing them is {MAX_STATES:,}"
        )


def _unprojected(config: Config) -> None:
    reason = f"the {config.ansatz.name} network on the {config.model.name} model is not projected"
    for number, stage in enumerate(config.stages):
        if set(stage.symmetry) - {"winding"}:
            raise InputError(f"stages.{number}.symmetry: {reason} on {stage.symmetry[0]}")
    if config.momentum != (0, 0):
        raise InputError(f"sector.momentum: {reason}, so it cannot keep a momentum")


def _period(config: Config) -> None:
    """A network that is invariant under translations needs a Hamiltonian that is."""
    model, name, period = config.model, config.ansatz.name, config.ansatz.period(config.sector)
    if period is None:
        return
    if config.sector.has_any_momentum and period != model.lattice().extent:
        raise InputError(
            f'sector.momentum: "any" needs a state without a period, which the {name} ansatz '
            "has. Sweep over the momenta"
        )
    if any(cells % step for cells, step in zip(period, model.space_group.steps, strict=True)):
        raise InputError(
            f"ansatz.name: {name} is invariant under translations by {list(period)} cells, and "
            f"the model only under those by {list(model.space_group.steps)}"
        )
    if config.sampling.exact and not model.conserves_sz:
        raise InputError(f"sampling.exact: the {name} network is summed only at fixed Sz")


def _stages(config: Config) -> None:
    space_group = config.space_group
    translated = config.bare_group().period == space_group.steps or config.ansatz.is_a_projection
    for number, stage in enumerate(config.stages):
        key = f"stages.{number}.symmetry"
        translated |= "translation" in stage.symmetry
        if stage.enough and stage.least_gain is None:
            raise InputError(f"stages.{number}.enough: it needs least_gain, which may be 0")
        if "winding" in stage.symmetry and not config.model.has_gauss_law:
            raise InputError(f"{key}: only a model under a Gauss law has winding sectors")
        is_real_already = number and config.conjugates(number - 1)
        if is_real_already and config.generators(number) != config.generators(number - 1):
            raise InputError(f"{key}: no symmetry can be added after a stage with conjugation")
        if "spin-flip" in stage.symmetry and config.sector.sz:
            raise InputError(f"{key}: spin-flip is a symmetry only at sector.sz = 0")
        for name in set(stage.symmetry) & set(symmetry.SYMMETRIES):
            if not space_group.generators((0, 0))[name]:
                raise InputError(f"{key}: the {config.model.name} model has no {name} symmetry")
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


def _target(config: Config) -> None:
    if config.target is None:
        return
    if not config.measure.lanczos:
        raise InputError("target.error: it is the limit's, which needs measure.lanczos = true")
    if config.target.error < (least := 2 * ROUND_OFF[config.precision]):
        cure = '; set precision = "float64"' if config.precision == "float32" else ""
        raise InputError(f"target.error: {config.precision} allows no less than {least:g}{cure}")
    for number, stage in enumerate(config.target.stages):
        if stage.symmetry:
            raise InputError(f"target.stages.{number}.symmetry: list it under [[stages]]")


def _levels(config: Config) -> None:
    sector, ansatz = config.sector, config.ansatz
    if sector.spin is not None and not ansatz.has_a_total_spin:
        raise InputError(
            "sector.spin: only the pairing ansatz with ansatz.symmetric = true has a total spin"
        )
    if sector.levels == 1:
        return
    if not ansatz.tries_every_character:
        raise InputError("sector.levels: it needs the pairing ansatz with ansatz.scan = true")
    if config.sampling.exact or not config.steps:
        raise InputError("sector.levels: it needs training steps, and no sampling.exact")
    if (count := sum(block.states * block.copies for block in config.blocks)) < sector.levels:
        raise InputError(f"sector.levels: this sector has only {count} state(s)")


def _characters(config: Config) -> None:
    if config.sector.characters:
        named_group(config.space_group, config.sector)
        for label in config.sector.characters.keys() - config.generators().keys():
            raise InputError(f"sector.characters.{label}: no stage lists this symmetry")
