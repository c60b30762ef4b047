"""Run folders with planted results, made in milliseconds from a stored run."""

import copy
import functools
from dataclasses import replace

import numpy as np

import hpcnqs
from hpcnqs.store.folder import Folder
from tests import support


@functools.cache
def _template():
    return Folder(support.DATA / "format-4" / "finished").newest()[0]


def run(folder, model, results, sector=None, correlations=None, warnings=(), sites=16, **config):
    """`results` holds (mean, error) by name."""
    record = copy.deepcopy(_template())
    record.config |= config | {"model": {"name": "shastry-sutherland"} | model}
    record.config["sector"] |= sector or {}
    record.state.chains = np.ones((4, sites), np.int8)
    numbers = {name: {"mean": mean, "error": error} for name, (mean, error) in results.items()}
    record.outcome = replace(
        record.outcome,
        results=numbers,
        correlations=correlations or {},
        warnings=list(warnings),
        representations={},
    )
    with (place := Folder(folder)).claimed():
        place.save_result(record)
    return record


def energies(*levels, bias=0.01):
    """A run's results, whose limits are these levels and whose trained states lie above them."""
    results = {"energy_lanczos": (levels[0] + bias / 4, 1e-4), "variance": (bias, 1e-4)}
    for n, level in enumerate(levels):
        name = f"energy_{n}" if n else "energy"
        results |= {name: (level + bias, 3e-4), f"{name}_limit": (level, 4e-4)}
    return results


def exactly(folder, model, sector=None, observables=()):
    """With what exact diagonalisation gives."""
    config = {"model": model, "sector": sector or {}, "measure": {"observables": observables}}
    found = hpcnqs.exact(config)
    results = {name: (each["mean"], each["error"]) for name, each in found["results"].items()}
    model, sector = found["config"]["model"], found["config"]["sector"]
    run(folder, model, results, sector, found["correlations"], sites=found["sites"])
    return found
