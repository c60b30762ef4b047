"""Bring what an earlier release stored up to today's format, as it is read."""

import re
from typing import Any

import numpy as np

Tree = dict[str, Any]
_BUILT_IN_SINCE_FORMAT_5 = re.compile(
    "(structure-factor|moments|bond-energies|dimers|order_parameter|correlation_ratio|peak_k[xy])"
    "(_limit)?"
)


def upgrade(tree: Tree, version: int) -> None:
    """In place. `tree` is a run's file, a sweep.json, a tasks.json or a table."""
    if version < 2:
        _from_format_1(tree)
    if version < 5:
        _from_format_4(tree)


def _configs(tree: Tree) -> list[Tree]:
    holders = [tree, *tree.get("points", {}).values(), *tree.get("tasks", [])]
    return [holder["config"] for holder in holders if "config" in holder]


def _from_format_4(tree: Tree) -> None:
    for config in _configs(tree):
        config["measure"]["observables"] = [*map(_relabelled, config["measure"]["observables"])]
    if data := tree.get("measurement"):
        for kind in filter(data.get, ("bins", "mixed", "improved", "fingerprints", "results")):
            data[kind] = _under_own_names(data[kind])
        data["results"] = {k: _under_own_names(each) for k, each in data.get("results", {}).items()}
    if "state" in tree:
        tree["flops"] = None
    # The history gains the samples of each step, which only a target's stages could change.
    for state in filter(None, map(tree.get, ("state", "best", "leader"))):
        config = tree["config"]
        stages = [*config["stages"], *config.get("target", {}).get("stages", [])]
        samples = np.array([each.get("samples", config["sampling"]["samples"]) for each in stages])
        taken = samples[state["history"]["stage"].astype(int)] * (not config["sampling"]["exact"])
        state["history"]["samples"] = taken.astype(float)


def _under_own_names(table: Tree) -> Tree:
    """A user's observable makes way for a built-in one that has taken its name."""
    is_taken = _BUILT_IN_SINCE_FORMAT_5.fullmatch
    return {f"own_{key}" if is_taken(key) else key: value for key, value in table.items()}


def _relabelled(entry: str | Tree) -> str | Tree:
    table = {"name": entry} if isinstance(entry, str) else entry
    of_its_class = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", table["name"].partition(":")[2]).lower()
    key = table.get("label") or of_its_class
    return table | {"label": f"own_{key}"} if _BUILT_IN_SINCE_FORMAT_5.fullmatch(key) else entry


def _from_format_1(tree: Tree) -> None:
    for config in _configs(tree):
        _name_the_optimiser(config)
    for task in tree.get("tasks", []):
        task["side"] = task["config"]["model"]["L"]
    for state in filter(None, (tree.get("state"), tree.get("best"))):
        state["history"]["abandoned"] = np.zeros(state["step"])
        state["optimiser"] = _optimiser_state(tree["config"], state.pop("phi"))
    if origin := tree.get("origin"):
        before, now = (each["config"]["model"]["L"] for each in (origin, tree))
        origin["sites"] = tree["state"]["chains"].shape[1] * before**2 // now**2


def _name_the_optimiser(config: Tree) -> None:
    is_real = "layers" not in config["ansatz"]  # only the networks of complex log ψ had this key
    name = "lbfgs" if is_real and config["sampling"]["exact"] else "spring"
    config["optimizer"] = {"name": name} | config["optimizer"]


def _optimiser_state(config: Tree, phi: np.ndarray) -> Tree | None:
    if config["optimizer"]["name"] == "spring":
        return {"phi": phi}
    return {"pairs": phi, "is_settled": np.array(False)} if phi.ndim == 3 else None
