"""What a perfect run would report, by exact diagonalisation."""

from collections.abc import Mapping
from typing import Any

from hpcnqs.calculation import checks
from hpcnqs.calculation.config import Config
from hpcnqs.calculation.resolve import resolve
from hpcnqs.config.read import Request
from hpcnqs.config.user_code import import_paths
from hpcnqs.errors import InputError, choices
from hpcnqs.lattices.links import TREES

PARITIES = ("all", "even", "odd", "constant-plus-odd")


def exact(
    request: Request, order: int | None = None, parity: str = "all", tree: str | None = None
) -> dict[str, Any]:
    """With `order`, that of a perfect polynomial of that order."""
    request.given.pop("start", None)  # where a run began does not change the answer
    config = resolve(request)
    checks.enumerable(config, "exact")
    _check_truncation(config, order, parity, tree)
    return _diagonalise(config, order, parity, tree)


def of_stored(config: Mapping[str, Any]) -> dict[str, Any]:
    """For `show`, which imports no user's class."""
    if any(import_paths(config["model"])):
        raise InputError(
            f"--exact: the run uses the class {config['model']['name']}, and a stored file may "
            "not import code. Use `hpcnqs exact CONFIG`"
        )
    built_in = [entry for entry in config["measure"]["observables"] if not any(import_paths(entry))]
    tables = {name: config[name] for name in ("model", "sector")}
    return exact(Request(tables | {"measure": {"observables": built_in}}))


def _check_truncation(config: Config, order: int | None, parity: str, tree: str | None) -> None:
    model = config.model
    if order is not None and not 0 <= order <= model.sites:
        raise InputError(
            f"--order: {order} is past the limit, which is the number of spins. "
            f"Valid choices: up to {model.sites}"
        )
    if order is not None and (config.sector.has_momentum or config.sector.characters):
        raise InputError("--order: a floor has no momentum or characters; leave them out")
    if order is not None and (config.sector.levels > 1 or config.sector.spin is not None):
        raise InputError("--order: a floor has no further levels or total spin; leave them out")
    if parity not in PARITIES:
        raise InputError(f"--parity: unknown name {parity!r}; {choices(parity, PARITIES)}")
    if parity != "all" and model.conserves_sz:
        raise InputError("--parity: only for models that do not conserve Sz")
    if tree is not None and tree not in TREES:
        raise InputError(f"--tree: unknown name {tree!r}; {choices(tree, TREES)}")
    if tree and not model.has_gauss_law:
        raise InputError("--tree: only a model under a Gauss law has a spanning tree")


def _diagonalise(
    config: Config, order: int | None, parity: str, tree: str | None
) -> dict[str, Any]:
    import jax

    from hpcnqs.correlators import floors, orders
    from hpcnqs.observables.results import derive, numbered, of_further_levels, summed
    from hpcnqs.spins.exact import lowest_levels
    from hpcnqs.spins.sector_group import named_group
    from hpcnqs.spins.sz_space import SzSpace

    jax.config.update("jax_enable_x64", True)  # for the elements of a NetKet operator
    model, sector, observables = config.model, config.sector, config.measure.observables
    space = model.space(sector)
    facts: dict[str, Any] = {"sites": model.sites, "states": space.size}
    if isinstance(space, SzSpace) and order is None:
        H = model.hamiltonian(sector).matrix(space)
        named = named_group(config.space_group, sector)
        level, *further = lowest_levels(H, space, named, sector.levels, sector.spin is not None)
        facts["degeneracy"] = level.shape[1]
    else:
        order = model.sites if order is None else order
        if isinstance(space, SzSpace):
            priors = model.priors(sector) if config.ansatz.has_heats else config.priors()
            floor = floors.at_fixed_sz(model, sector, order, priors)
        else:
            floor = floors.of_pauli(model, sector, order, parity, tree)
            facts["weight"] = orders.weights(space, floor.psi)
        level, further = floor.psi[:, None], []
        facts |= {"order": order, "parity": parity, "tree": tree, "dimension": floor.dimension}
    sign_rule = model.sign_rule(config) if observables else []
    bins = summed(model, sector, space, level, observables, sign_rule)
    results, correlations = derive(model, observables, bins)
    for number, level in enumerate(further, 1):
        wanted = of_further_levels(observables)
        bins = summed(model, sector, space, level, wanted, sign_rule)
        results |= numbered(derive(model, wanted, bins)[0], number)
    return facts | {"config": config.as_dict(), "results": results, "correlations": correlations}
