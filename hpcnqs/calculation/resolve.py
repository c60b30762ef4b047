"""Fill in the defaults. Each class answers for its own, so this only asks them in turn."""

from collections.abc import Mapping
from typing import Any

from hpcnqs.ansatz import Ansatz
from hpcnqs.calculation import checks, target
from hpcnqs.calculation.assemble import assemble, component, table_at, where_it_belongs
from hpcnqs.calculation.config import Config, Sampling, Stage
from hpcnqs.config import registry
from hpcnqs.config.read import Request, assign, copied
from hpcnqs.config.table import validate
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.models import Model
from hpcnqs.observables import Observable
from hpcnqs.optimisers import Optimiser
from hpcnqs.spins.sector import Sector

Tree = dict[str, Any]


def resolve(request: Request, inherited: Mapping[str, Any] | None = None) -> Config:
    """The effective config. `inherited` stands between the defaults and what the user gave."""
    tree, code = _merge(inherited or {}, request.given), request.code
    model = model_of(request, inherited)
    sector_table = model.sector_defaults() | table_at("sector", tree.get("sector", {}))
    sector = validate(Sector, sector_table, "sector", unknown=where_it_belongs)
    model.check_sector(sector)
    if sector.spin is not None and abs(sector.sz) != sector.spin:
        sector = sector.model_copy(update={"sz": sector.spin})  # any member has the same energy
    if "target" not in request.given:
        tree.pop("target", None)
    for key in ("ansatz", "sampling", "optimizer", "target"):
        table_at(key, tree.get(key, {}))

    name, chosen = _ansatz_class(tree, model, sector, code)
    defaults = _merge(_shared_defaults(model), chosen.defaults(model, sector, tree))
    error = tree.get("target", {}).get("error")
    defaults["measure"]["samples"] = target.measured_samples(defaults["measure"]["samples"], error)
    tree = _merge(defaults, tree)
    ansatz = component(Ansatz, tree.get("ansatz", {}) | {"name": name}, code)
    exact = tree["sampling"]["exact"] is True

    if "stages" not in tree:
        has_shift = "shift" in request.given.get("optimizer", {})
        tree["stages"] = ansatz.stages(model, sector, exact, has_shift)
    for key, value in request.stage_settings.items():
        assign(tree, key, value)

    table = tree.get("optimizer", {})
    name, optimiser = _optimiser_class(table, exact and ansatz.is_real, code)
    stages = _stages(tree["stages"])
    advice = ansatz.advice(model, sector)._replace(hold=_hold(stages))
    table = optimiser.completed(table, advice, sum(stage.steps for stage in stages))
    if "target" in tree and "stages" not in tree["target"]:
        samples = validate(Sampling, tree["sampling"], "sampling", unknown=where_it_belongs).samples
        tree["target"]["stages"] = target.further_stages(stages, ansatz, samples)

    built = {"model": model, "sector": sector, "ansatz": ansatz}
    config = assemble(tree | built | {"optimizer": table | {"name": name}}, code)
    checks.config(config)
    return config


def model_of(request: Request, inherited: Mapping[str, Any] | None = None) -> Model:
    if "model" not in request.given:
        unknown = [key for key in request.given if key not in Config.model_fields]
        hint = f" ('{unknown[0]}' is not a known table)" if unknown else ""
        raise InputError(f"model: the config needs a [model] table with name, L and J{hint}")
    table = {"name": registry.first_name(Model.kind)} | (inherited or {}).get("model", {})
    model = component(Model, table | table_at("model", request.given["model"]), request.code)
    model.check()
    if model.is_users:
        model.check_terms()
    return model


def _shared_defaults(model: Model) -> Tree:
    observables = registry.built_in(Observable)
    return {
        "seed": 0,
        "start": {},
        "sampling": {"sweeps": 1, "thermalise": 20, "chunk": 0},
        "measure": {
            "samples": 65536 if model.lattice().side == 4 else 16384,
            "observables": [name for name, each in observables.items() if not each.needs(model)],
            "hidden": 0,
            "lanczos": True,
        },
        "checkpoint": {"every_seconds": 300.0},
    }


def _ansatz_class(
    tree: Tree, model: Model, sector: Sector, code: UserCode
) -> tuple[str, type[Ansatz]]:
    table, measure = tree.get("ansatz", {}), tree.get("measure")
    if "name" in table:
        return registry.find(Ansatz, table["name"], code, "ansatz.name")
    offers = registry.built_in(Ansatz).items()
    willing = ((name, each) for name, each in offers if each.is_default(model, sector, table))
    if isinstance(measure, dict) and measure.get("hidden"):
        return max(willing, key=lambda offer: offer[1].has_hidden_vectors)
    return next(willing)


def _optimiser_class(
    table: Tree, sums_a_real_amplitude: bool, code: UserCode
) -> tuple[str, type[Optimiser]]:
    if "name" in table:
        return registry.find(Optimiser, table["name"], code, "optimizer.name")
    offers = registry.built_in(Optimiser).items()
    return next((name, each) for name, each in offers if each.is_default(sums_a_real_amplitude))


def _stages(stages: Any) -> list[Stage]:
    if not isinstance(stages, list):
        raise InputError("stages: write each stage under its own [[stages]], with two brackets")
    return [
        validate(Stage, stage, "stages", number, unknown=where_it_belongs)
        for number, stage in enumerate(stages)
    ]


def _hold(stages: list[Stage]) -> int:
    """The rate falls only after the stages that end when they have stopped gaining."""
    last = max((n for n, stage in enumerate(stages[:-1]) if stage.least_gain), default=-1)
    return sum(stage.steps for stage in stages[: last + 1])


def _merge(below: Mapping[str, Any], above: Mapping[str, Any]) -> Tree:
    merged = {}
    for key, value in {**below, **above}.items():
        both = key in above and isinstance(value, dict) and isinstance(below.get(key), dict)
        merged[key] = _merge(below[key], value) if both else copied(value)
    return merged
