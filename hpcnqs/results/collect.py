"""One table of a sweep's finished runs."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcnqs.config.compare import flatten
from hpcnqs.errors import InputError
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign

_FACTS = ("sites", "parameters", "steps", "prior", "trusted")


def collect(campaign: Campaign, csv_file: Path | None) -> dict[str, Any]:
    """Write `results.h5`, and return what it holds and lacks. Runs may be writing meanwhile."""
    rows, missing, points = [], {}, campaign.points()
    for name in campaign.names():
        summary = campaign.glance(name, points.get(name))
        if summary["results"]:
            rows.append(_row(name, summary))
        else:
            causes = [summary["reason"], *(n for n in summary["notes"] if "is damaged" in n)]
            missing[name] = "; ".join([summary["state"], *filter(None, causes)])
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = campaign.path / "results.h5"
    columns = {name: _column([row.get(name) for row in rows]) for name in names}
    try:
        if csv_file:
            files.replace(csv_file.resolve(), _csv(names, rows).encode())
        files.write(table, {"table": columns, "missing": list(missing.items())})
    except OSError as error:
        raise InputError(
            f"cannot write in {Path(error.filename or table).parent}: {error.strerror}"
        ) from None
    untrusted = [row["path"] for row in rows if not row["trusted"]]
    return {"table": str(table), "rows": len(rows), "missing": missing, "untrusted": untrusted}


def _row(name: str, summary: Mapping[str, Any]) -> dict[str, Any]:
    row = {"path": name, **flatten(summary["config"]), **{key: summary[key] for key in _FACTS}}
    row |= {key: summary[key] for key in ("characters", "warnings")}
    for key, result in summary["results"].items():
        row |= {key: result["mean"], f"{key}_error": result["error"]}
    return {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()}


def _column(values: Sequence[Any]) -> np.ndarray:
    """What a run lacks is NaN among numbers, and empty among texts."""
    if any(isinstance(value, str) for value in values):
        texts = np.array([b"" if value is None else str(value).encode() for value in values])
        return texts.astype(h5py.string_dtype("utf-8", texts.itemsize))
    return np.array([np.nan if value is None else value for value in values])


def _csv(names: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        """A spreadsheet would run such text as a formula."""
        return (
            f"'{value}"
            if isinstance(value, str) and re.match(r"(?!-1$)[-=+@\t\r]", value)
            else value
        )

    writer = csv.writer(text := io.StringIO())
    writer.writerows([names, *([cell(row.get(name)) for name in names] for row in rows)])
    return text.getvalue()
