"""`start.run` may name a sweep. A run then grows from the point of it that is most like itself."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcnqs.calculation import compare
from hpcnqs.calculation.resolve import resolve
from hpcnqs.config.read import Request
from hpcnqs.errors import InputError
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign

Settings = dict[str, Any]
_IDENTITY = ("model", "sector", "seed")
_IRRELEVANT = (*compare.FREE, "start.", "model.fingerprint")
_LISTED = 4


def folder_of(request: Request, path: Path) -> Path:
    """`path` itself, unless it is a sweep."""
    with (campaign := Campaign(path)).reading():
        listed = files.stat(campaign.manifest)
    points = _points(campaign.path, listed.st_mtime_ns, listed.st_size) if listed else {}
    if not points or "." in points:
        return path
    own = {key: request.given[key] for key in _IDENTITY if key in request.given}
    identity = resolve(replace(request, given=own, stage_settings={})).as_dict()
    wanted = compare.flatten({key: identity[key] for key in _IDENTITY})
    given = compare.flatten(request.given)
    method = {key: given[key] for key in compare.given_keys(request) if key in given}
    return path / _most_alike(points, wanted, method, f"start.run: the sweep {path}")


@functools.lru_cache(maxsize=4)
def _points(path: Path, *stamp: int) -> dict[str, Settings]:
    """Each with the settings that tell it from the others."""
    listed = Campaign(path).points()
    flat = {
        name: compare.flatten(compare.with_later_keys(entry["config"]))
        for name, entry in listed.items()
    }
    keys = {key for each in flat.values() for key in each if not key.startswith(_IRRELEVANT)}
    given = {key for entry in listed.values() for key in entry.get("given", keys)}
    varying = [key for key in keys if len({repr(each.get(key)) for each in flat.values()}) > 1]
    # A default follows from what was set, and differs between releases.
    telling = sorted(key for key in varying if key in given or compare.is_under(key, given))
    return {name: {key: each.get(key) for key in telling} for name, each in flat.items()}


def _most_alike(points: dict[str, Settings], wanted: Settings, method: Settings, sweep: str) -> str:
    """With the same lattice, sector and seed; then the nearest couplings; then the same method."""
    telling = next(iter(points.values()))
    identity = [key for key in telling if compare.is_under(key, _IDENTITY)]
    couplings = [k for k in identity if k.startswith("model.") and isinstance(wanted.get(k), float)]
    exact = [key for key in identity if key not in couplings]
    ranks = {
        name: (
            sum(abs((point[key] or 0) - wanted[key]) for key in couplings),
            sum(point[key] != method[key] for key in telling if key in method),
        )
        for name, point in points.items()
        if all(point[key] == wanted.get(key) for key in exact)
    }
    if not ranks:
        lacking = ", ".join(f"{key} = {wanted.get(key)}" for key in exact)
        raise InputError(f"{sweep} has no point with {lacking}")
    best = min(ranks, key=ranks.__getitem__)
    alike = [
        name
        for name, rank in ranks.items()
        if rank == ranks[best] and all(points[name][k] == points[best][k] for k in couplings)
    ]
    if len(alike) > 1:
        raise InputError(
            f"{sweep} has {len(alike)} points that fit, such as {', '.join(alike[:_LISTED])}. "
            "Set the key that tells them apart, or name one of their folders"
        )
    return best
