"""CSV tables, as hpcnqs writes them and as spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hpcnqs.errors import InputError
from hpcnqs.reports.rows import COUNTS, COUPLINGS, ERRORS, METHOD, RESULTS
from hpcnqs.store import files

Line = tuple[int, dict[str, Any]]  # its number in the file, and its cells by column

_REAL = (*COUPLINGS, *RESULTS, *ERRORS)
_KNOWN = (*_REAL, *COUNTS, "model.name", "sector.momentum", "path", "seed", "trusted", "warnings")
_SPELLING = {name.lower(): name for name in _KNOWN} | {
    name.partition(".")[2].lower(): name for name in _KNOWN if "." in name and name != "model.name"
}
_EMPTY = {"", "nan", "na", "n/a", "#n/a", "null", "-", "–", "—"}
_TRUE = {"true", "1", "yes", "y", "wahr", "vrai", "verdadero", "vero"}
_FALSE = {"false", "0", "no", "n", "falsch", "faux", "falso"}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,\s']\d{3})+")
_FORMULA = r"(?!-1$)[-=+@\t\r]"


def as_csv(lines: Iterable[Sequence[Any]]) -> bytes:
    def cell(value: Any) -> Any:
        """A spreadsheet would run such text as a formula."""
        return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value

    csv.writer(text := io.StringIO()).writerows(map(cell, line) for line in lines)
    return text.getvalue().encode()


def read(path: Path) -> list[Line]:
    """Columns under their proper names, with numbers as numbers and empty cells as None."""
    try:
        text = files.read_bytes(path).decode("utf-8-sig")
        separator, lines = _split(text)
        mark = _decimal_mark(lines, separator)
        return [(n, {key: _cell(n, key, x, mark) for key, x in row.items()}) for n, row in lines]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _column(heading: str) -> str:
    name = "_".join(heading.lower().split())
    return _SPELLING.get(name, name)


def _split(text: str) -> tuple[str, list[Line]]:
    """The header is the first line that names most known columns; a title may stand above it."""
    top = list(enumerate(io.StringIO(text, newline="").readlines()[:50]))
    known, _, separator, start = max(
        (
            (sum(_column(c) in _KNOWN for c in next(csv.reader([line], delimiter=s))), -n, s, n)
            for n, line in top
            for s in ",;\t|"
        ),
        default=(0, 0, "", 0),
    )
    if known < 2:
        raise InputError(
            "found no header with at least two known columns, such as model.L, model.J, "
            "ansatz.layers, energy_per_site, m2 and m2_error"
        )
    stream = io.StringIO(text, newline="")
    for _ in range(start):
        stream.readline()
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    header = [_column(heading) for heading in next(reader)]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"has two columns for {twice[0]}")
    lines = []
    for cells in reader:
        number, cells = start + reader.line_num, [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise InputError(
                f"line {number} has {len(cells)} cells, and the header {len(header)}. "
                "With decimal commas, separate the columns by semicolons"
            )
        if any(cells) and [*map(_column, cells)] != header:
            if len(cells) < len(header) and header[len(cells)]:
                raise InputError(
                    f"line {number} has {len(cells)} cells, and the header {len(header)}. "
                    "Keep the separator of an empty cell"
                )
            pairs = zip(header, cells, strict=False)
            lines.append((number, {name: cell for name, cell in pairs if name}))
    return separator, lines


def _decimal_mark(lines: list[Line], separator: str) -> str:
    """One for the whole file, from the numbers that leave no doubt. 1,234 is not one of them."""
    clear: dict[str, str] = {}
    doubtful = None
    for number, cells in lines:
        for name, text in cells.items():
            if name in _REAL and (marks := re.findall(r"[.,](?=\d)", text)):
                place = f"{text!r} in line {number}, {name}"
                if not _GROUPED.fullmatch(text.replace("−", "-")):
                    clear.setdefault(marks[-1], place)
                elif (separator, marks[-1]) != (",", "."):
                    doubtful = doubtful or place
    if len(clear) > 1:
        raise InputError(f"mixes decimal points ({clear['.']}) and commas ({clear[',']})")
    if doubtful and not clear:
        raise InputError(f"cannot tell decimals from thousands in {doubtful}; add a digit")
    return next(iter(clear), ".")


def _number(text: str, mark: str, whole: bool) -> float | None:
    text = text.replace("−", "-")
    if whole and _GROUPED.fullmatch(text) and mark not in text:
        text = re.sub(r"[.,\s']", "", text)
    if not re.fullmatch(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?", text):
        return None
    return value if math.isfinite(value := float(text.replace(",", "."))) else None


def _cell(line: int, name: str, text: str, mark: str) -> Any:
    text = re.sub(f"^'(?={_FORMULA})", "", text)
    word = text.lower()
    if word in _EMPTY and name != "path":
        return None
    if name in ("path", "warnings"):
        return text
    if name in ("trusted", "ansatz.bias"):
        word = word.removesuffix(".0")
        if word not in _TRUE | _FALSE:
            raise InputError(f"line {line}: {name} must be true or false, not {text!r}")
        return word in _TRUE
    if name.startswith("sector.") and name != "sector.sz":
        return word
    number = _number(text, mark, whole=name not in _REAL)
    if number is None and name in COUNTS:  # as in 10,0 where no other cell shows the mark
        number = _number(text, ",", whole=False) if re.search(r",0{1,2}$", text) else None
    if number is None and name in (*_REAL, *COUNTS):
        raise InputError(f"line {line}: {name} must be a number, not {text!r}")
    if number is None:
        return re.sub(r"[ _]+", "-", word) if name == "model.name" else word
    return int(number) if number.is_integer() and name not in _REAL else number


def unused(columns: Iterable[str]) -> list[str]:
    return [
        c for c in columns if c not in _KNOWN and not c.startswith(("model.", "sector.", *METHOD))
    ]
