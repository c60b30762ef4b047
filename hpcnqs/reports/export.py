"""A whole sweep in one HDF5 file, laid out as netCDF-4 so that xarray names its axes."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hpcnqs.errors import InputError
from hpcnqs.reports import collect, output
from hpcnqs.reports.fidelities import Neighbours, neighbours
from hpcnqs.reports.histories import histories
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign

_MARK, _LAYOUT = "hpcnqs_export", 1
_WHOLE = ("config", "versions", "diagnostics", "notes")  # of a run's summary, each as JSON
# Of each correlation after the run's, by name or else by the name's ending.
_AXES = {
    "moments": ("site",),
    "bond_energies": ("bond",),
    "dimer_correlation": ("bond",),
    "structure_factor": ("wave_vector",),
    "correlation": ("rx", "ry"),
    "factor": ("kx", "ky"),
    # The geometry that lies beside them
    "positions": ("site", "xy"),
    "bonds": ("bond", "end"),
    "segments": ("bond", "end", "xy"),
    "k": ("wave_vector", "xy"),
    "zone": ("corner", "xy"),
}


class Variable(NamedTuple):
    axes: tuple[str, ...]
    values: np.ndarray


@collect.without_collecting_garbage()
def export(campaign: Campaign, file: Path, points: Sequence[str] | None) -> dict[str, Any]:
    """Returns what the file holds and lacks. Runs may be writing meanwhile."""
    file = file.resolve()
    with files.explaining(f"cannot write {file}"):
        if files.is_file(file) and not is_an_export(file):
            raise InputError(f"{file} is not an export; move it, or choose another name")
    every = collect.summaries(campaign)
    runs = collect.picked(every, points)
    # A picked run keeps its gap where its ground state is not picked.
    tabulated = {row: cells for row, cells in collect.tabulated(every).items() if row.name in runs}
    rows = {row.name: cells for row, cells in tabulated.items()}
    if not rows:
        raise InputError(f"no run to export has finished in {campaign.path}")
    summaries, table = [runs[name] for name in rows], collect.transposed(list(rows.values()))
    variables = {name: _by_run(values) for name, values in table.items()}
    results = [campaign.folder(name).result for name in rows]
    steps = max(max([run["step"], *run.get("further_steps", ())]) for run in summaries)
    others = [
        *((key, _by_run([json.dumps(run[key]) for run in summaries])) for key in _WHOLE),
        *_correlations(summaries),
        *(
            (f"history_{key}", Variable(("run", "step"), each))
            for key, each in histories(results, steps)
        ),
    ]
    others += _fidelities(neighbours(campaign, tabulated, runs))
    for name, variable in others:  # a user's observable may have any name
        variables[f"{name}_" if name in variables else name] = variable
    short = _short_names(variables)
    attributes = {
        _MARK: _LAYOUT,
        "source": f"hpcnqs {metadata.version('hpcnqs')}",
        "coordinates": " ".join(short),
        "columns": json.dumps(list(table)),
        "missing": json.dumps(collect.unfinished(runs)),
    }
    with output.together() as stage:
        files.replace(stage(file), _netcdf(variables | short, list(rows), attributes))
    return {"table": str(file)} | collect.overview(runs)


def _by_run(values: Sequence[Any]) -> Variable:
    if str in set(map(type, values)):
        texts = ["" if value is None else str(value) for value in values]
        return Variable(("run",), np.array(texts, h5py.string_dtype()))
    return Variable(("run",), collect.as_array(values))


def _short_names(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """`J` for `model.J`, where that word is free. These become xarray's coordinates."""
    taken = {*variables, *(axis for each in variables.values() for axis in each.axes)}
    found = {"seed": variables["seed"]}
    for column, variable in variables.items():
        table, _, key = column.partition(".")
        key = table if key == "name" else key
        if table in ("model", "sector") and key.isidentifier() and key not in {*taken, *found}:
            found[key] = variable
    return found


def _correlations(summaries: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Variable]]:
    """Smaller lattices are padded with NaN."""
    parts: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    for number, summary in enumerate(summaries):
        for name, entry in summary["correlations"].items():
            for part, values in entry.items():
                if isinstance(values, np.ndarray):  # a limit may have only a reason
                    label = name if part == "mean" else f"{name}_error" if part == "error" else part
                    parts[label][number] = values
    for label, by_run in parts.items():
        shape = np.max([*{each.shape for each in by_run.values()}], axis=0)
        padded = np.full((len(summaries), *shape), np.nan)
        for number, each in by_run.items():
            padded[number][tuple(map(slice, each.shape))] = each
        name = label.removesuffix("_error").removesuffix("_limit")
        axes = _AXES.get(name) or _AXES.get(name.rpartition("_")[2], ())
        if len(axes) != len(shape):
            axes = tuple(f"{name}_axis_{n}" for n in range(len(shape)))
        yield label, Variable(("run", *axes), padded)


def _fidelities(pairs: Sequence[Neighbours]) -> Iterator[tuple[str, Variable]]:
    """Those that have been measured on the runs' present states."""
    if values := {n: value for n, pair in enumerate(pairs) if (value := pair.value())}:
        means, errors = np.transpose(list(values.values()))
        names = [[pairs[n].first.name, pairs[n].second.name] for n in values]
        yield "fidelity", Variable(("pair",), means)
        yield "fidelity_error", Variable(("pair",), errors)
        yield "fidelity_runs", Variable(("pair", "end"), np.array(names, h5py.string_dtype()))
        yield (
            "fidelity_at",
            Variable(("pair", "end"), np.array([pairs[n].couplings for n in values])),
        )


def _netcdf(
    variables: Mapping[str, Variable], runs: list[str], attributes: Mapping[str, Any]
) -> bytes:
    lengths: dict[str, int] = defaultdict(int)
    for axes, values in variables.values():
        for axis, length in zip(axes, values.shape, strict=True):
            lengths[axis] = max(lengths[axis], length)
    labels = {axis: np.arange(length) + (axis == "step") for axis, length in lengths.items()}
    labels["run"] = _by_run(runs).values
    image = io.BytesIO()
    with h5py.File(image, "w", track_order=True) as file:
        file.attrs.update(attributes)
        scales = {axis: file.create_dataset(axis, data=each) for axis, each in labels.items()}
        for axis, scale in scales.items():
            scale.make_scale(axis)
        for name, (axes, values) in variables.items():
            is_bool = values.dtype == bool  # which netCDF lacks, and xarray knows by this attribute
            shape = tuple(lengths[axis] for axis in axes)
            dataset = file.create_dataset(
                f"{name}_" if name in scales else name,
                shape,
                np.int8 if is_bool else values.dtype,
                fillvalue=np.nan if values.shape != shape else None,
            )
            dataset[*map(slice, values.shape)] = values
            dataset.attrs.update({"dtype": "bool"} if is_bool else {})
            for dimension, axis in zip(dataset.dims, axes, strict=True):
                dimension.attach_scale(scales[axis])
    return image.getvalue()


def is_an_export(path: Path) -> bool:
    try:
        with h5py.File(path, locking=False) as file:
            return _MARK in file.attrs
    except OSError:
        return False


def table(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """An export's columns, and the runs that it lacks."""
    with h5py.File(path, locking=False) as file:
        datasets = {name: file[name] for name in json.loads(file.attrs["columns"])}
        columns = {n: d[...].astype(d.attrs.get("dtype", d.dtype)) for n, d in datasets.items()}
        return columns, json.loads(file.attrs["missing"])
