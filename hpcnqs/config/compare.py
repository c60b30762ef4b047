"""May a config continue a stored run?"""

from collections.abc import Mapping
from typing import Any

from hpcnqs.config.read import Request, assign
from hpcnqs.config.schema import Config

FREE = ("measure.", "checkpoint.", "sampling.chunk")


def flatten(tree: Mapping[str, Any], prefix: str = "", keep_empty: bool = False) -> dict[str, Any]:
    """Dotted keys. Lists are values."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, Mapping) and (value or not keep_empty)
        flat |= flatten(value, f"{prefix}{key}.", keep_empty) if nested else {prefix + key: value}
    return flat


def given_keys(request: Request) -> list[str]:
    return sorted(request.chosen or flatten(request.given))


def former_defaults(stored: Mapping[str, Any], given: list[str]) -> dict[str, Any]:
    """The values that a stored run took from the defaults.

    A resumed run keeps them, so neither a new release nor added steps change its recipe.
    """
    tree: dict[str, Any] = {}
    for key, value in flatten(stored).items():
        chosen = any(f"{key}.".startswith(f"{name}.") for name in given)
        if not chosen and not key.startswith(("model.", "sector.")):
            assign(tree, key, value)
    return tree


def differences(stored: Config, asked: Config, steps_done: int) -> list[str]:
    """The changes that would make it another calculation. Adding steps or stages is not one."""
    old, new = comparable(stored.as_dict()), comparable(asked.as_dict())
    last = len(stored.stages) - 1
    if sum(stage.steps for stage in asked.stages[: last + 1]) >= steps_done:
        old.pop(f"stages.{last}.steps")
    added = tuple(f"stages.{n}." for n in range(last + 1, len(asked.stages)))
    free = (*FREE, *added)
    if f"stages.{last}.steps" not in old:
        free = (*free, f"stages.{last}.steps")
    return [
        f"{key}: {old.get(key, 'not set')} in the run, {new.get(key, 'not set')} in the config"
        for key in old | new
        if old.get(key) != new.get(key) and not key.startswith(free)
    ]


def comparable(config: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys, with the stages numbered."""
    return flatten(
        {**config, "stages": {str(n): stage for n, stage in enumerate(config["stages"])}}
    )
