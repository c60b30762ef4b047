"""Bring what an earlier release stored up to today's format, as it is read."""

from typing import Any

import numpy as np

Tree = dict[str, Any]


def upgrade(tree: Tree, version: int) -> None:
    """In place. `tree` is a run's file, a sweep.json, a tasks.json or a table."""
    if version < 2:
        _from_format_1(tree)
    if version < 5:
        _from_format_4(tree)


def _from_format_4(tree: Tree) -> None:
    """The history gains the samples of each step, which only a target's stages could change."""
    if "state" in tree:
        tree["flops"] = None
    for state in filter(None, map(tree.get, ("state", "best", "leader"))):
        config = tree["config"]
        stages = [*config["stages"], *config.get("target", {}).get("stages", [])]
        samples = np.array([each.get("samples", config["sampling"]["samples"]) for each in stages])
        taken = samples[state["history"]["stage"].astype(int)] * (not config["sampling"]["exact"])
        state["history"]["samples"] = taken.astype(float)


def _from_format_1(tree: Tree) -> None:
    for holder in [tree, *tree.get("points", {}).values(), *tree.get("tasks", [])]:
        if "config" in holder:
            _name_the_optimiser(holder["config"])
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
