"""CSV tables, as hpcnqs writes them and as spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hpcnqs.errors import InputError
from hpcnqs.reports.gap_columns import GROUND_RUN
from hpcnqs.reports.rows import COUNTS, COUPLINGS, ERRORS, METHOD, RESULTS, SPINS, is_users_key
from hpcnqs.store import files

Line = tuple[int, dict[str, Any]]  # its number in the file, and its cells by column

_REAL = {*COUPLINGS, *RESULTS, *ERRORS}
_NUMBERS = {*_REAL, *COUNTS, *SPINS}
_KNOWN = {
    *_NUMBERS,
    *(f"model.{key}" for key in ("name", "lattice", "boundary", "extent", "periods")),
    *("sector.momentum", "path", "seed", "trusted", "warnings"),
}
_SPELLING = {name.lower(): name for name in _KNOWN} | {
    name.partition(".")[2].lower(): name for name in _KNOWN if "." in name and name != "model.name"
}
_EMPTY = {"", "nan", "na", "n/a", "#n/a", "null", "-", "–", "—"}
_TRUE = {"true", "1", "yes", "y", "wahr", "vrai", "verdadero", "vero"}
_FALSE = {"false", "0", "no", "n", "falsch", "faux", "falso"}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,\s']\d{3})+")
_FORMULA = r"(?!-1$)[-=+@\t\r]"
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50


def as_csv(lines: Iterable[Sequence[Any]]) -> bytes:
    def cell(value: Any) -> Any:
        """A spreadsheet would run such text as a formula."""
        return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, line) for line in lines)
    return text.getvalue().encode()


def read(path: Path) -> list[Line]:
    """Columns under their proper names, with numbers as numbers and empty cells as None."""
    try:
        text = files.read_bytes(path).decode("utf-8-sig")
        separator, lines = _split(text)
        mark = _decimal_mark(lines, separator)
        return [(number, _row(number, cells, mark)) for number, cells in lines]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _column(heading: str) -> str:
    name = "_".join(heading.lower().split())
    return _SPELLING.get(name, name)


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The index of the first line that names most known columns, and its separator."""
    # csv.Sniffer fails under a title, and takes the comma in "L;m2;notes, May" for the separator.
    known = {}
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for separator in _SEPARATORS:
            headings = next(csv.reader([line], delimiter=separator))
            known[index, separator] = sum(_column(heading) in _KNOWN for heading in headings)
    if max(known.values(), default=0) < 2:
        raise InputError(
            "found no header with at least two known columns, such as model.L, model.J, "
            "ansatz.layers, energy_per_site, m2 and m2_error"
        )
    return max(known, key=lambda place: known[place])


def _split(text: str) -> tuple[str, list[Line]]:
    """The separator, and the rows with their cells still as text."""
    lines = io.StringIO(text, newline="").readlines()
    start, separator = _find_header(lines)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    header = [_column(heading) for heading in next(reader)]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"has two columns for {twice[0]}")
    rows = []
    for cells in reader:
        number = start + reader.line_num
        cells = [cell.strip() for cell in cells]
        is_header_again = [_column(cell) for cell in cells] == header
        if is_header_again or not any(cells):
            continue
        counts = f"line {number} has {len(cells)} cells, and the header {len(header)}"
        if any(cells[len(header) :]):
            raise InputError(f"{counts}. With decimal commas, separate the columns by semicolons")
        if len(cells) < len(header) and header[len(cells)]:
            raise InputError(f"{counts}. Keep the separator of an empty cell")
        pairs = zip(header, cells, strict=False)
        rows.append((number, {name: cell for name, cell in pairs if name}))
    return separator, rows


def _decimal_mark(lines: list[Line], separator: str) -> str:
    """One for the whole file, from the numbers that leave no doubt. 1,234 is not one of them."""
    # Neither csv nor pandas finds the mark, and a wrong guess is wrong by a factor of 1000.
    clear: dict[str, str] = {}
    doubtful = None
    for number, cells in lines:
        for name, text in cells.items():
            marks = re.findall(r"[.,](?=\d)", text)
            if marks and name in _REAL and not text.startswith("["):  # a list has its own commas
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
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def _row(line: int, cells: dict[str, str], mark: str) -> dict[str, Any]:
    row = {}
    for name, text in cells.items():
        text = re.sub(f"^'(?={_FORMULA})", "", text)
        if is_users_key(name, cells):
            row[name] = _users_cell(name, text, mark)
        else:
            row[name] = _cell(line, name, text, mark)
    return row


def _users_cell(name: str, text: str, mark: str) -> Any:
    """Its type is unknown. Text stays as it is, since "A" and "a" may be different physics."""
    if not text or name.endswith(".fingerprint"):  # whose digits are no number
        return text or None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    number = _number(text, mark, whole=False)
    if number is None:
        return text
    return int(number) if re.fullmatch(r"[+-]?\d+", text) else number


def _cell(line: int, name: str, text: str, mark: str) -> Any:
    word = text.lower()
    if not text or (word in _EMPTY and name not in ("path", GROUND_RUN)):
        return None
    if name in ("path", GROUND_RUN, "warnings"):
        return text
    if name in ("trusted", "ansatz.bias"):
        word = word.removesuffix(".0")
        if word not in _TRUE | _FALSE:
            raise InputError(f"line {line}: {name} must be true or false, not {text!r}")
        return word in _TRUE
    if name.startswith("sector.") and name not in _NUMBERS:
        return re.sub(r"^(-?1)[.,]0+$", r"\1", word)  # pandas saves the character 1 as 1.0
    number = _number(text, mark, whole=name not in _REAL)
    if number is None and name in (*COUNTS, *SPINS) and re.search(r",[05]0?$", text):
        number = _number(text, ",", whole=False)  # as in 10,0 where no other cell shows the mark
    if number is not None:
        return int(number) if number.is_integer() and name not in _REAL else number
    if name in _NUMBERS:
        raise InputError(f"line {line}: {name} must be a number, not {text!r}")
    return re.sub(r"[ _]+", "-", word) if name == "model.name" else word


def unused(columns: Iterable[str]) -> list[str]:
    return [
        c for c in columns if c not in _KNOWN and not c.startswith(("model.", "sector.", *METHOD))
    ]
