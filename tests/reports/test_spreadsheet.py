"""Tables as people save them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcnqs
from hpcnqs.reports import spreadsheet

CLEAN = """path,model.L,model.J,parameters,energy,m2,m2_error,trusted
a,6,0.8,8916,-16.263,0.0915,1e-04,True
b,8,0.8,9000,-28.791,0.0672,0.0001,True
c,10,0.8,267720,,0.0531,0.0002,True
d,12,0.8,267720,-64.5,0.5,0.0002,False
"""


def german(text):
    return re.sub(r"(?<=\d)\.", ",", text.replace(",", ";"))


SAVED = {
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "CR": lambda t: t.replace("\n", "\r"),
    "semicolons": lambda t: t.replace(",", ";"),
    "tabs": lambda t: t.replace(",", "\t"),
    "decimal commas": lambda t: german(t).replace("True", "WAHR").replace("False", "FALSCH"),
    "quoted decimal commas": lambda t: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', t),
    "thousands": lambda t: german(t).replace("8916", "8.916").replace("267720", "267.720"),
    "blank rows": lambda t: "\n" + t.replace("\n", "\n,,,,,,,\n\n"),
    "a title": lambda t: "sep=,\nEnergies, May\n" + t,
    "letter case": lambda t: t.replace("model.L", "MODEL.l").replace("m2_error", "M2 Error"),
    "short names": lambda t: t.replace("model.", ""),
    "spaces and an empty column": lambda t: t.replace(",", " , ").replace("\n", ",\n"),
    "a true minus sign": lambda t: t.replace(",-", ",−"),
    "a repeated header": lambda t: t.replace("c,", t.splitlines()[0] + "\nc,"),
    "#N/A": lambda t: t.replace(",,", ",#N/A,"),
}


def read(tmp_path, text):
    (path := tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return hpcnqs.table(path), hpcnqs.fits(path)


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_table_reads_as_the_clean_one(tmp_path, how):
    clean = read(tmp_path, CLEAN)
    assert clean[0][0]["energy"] == -16.263
    assert read(tmp_path, SAVED[how](CLEAN)) == clean


def test_a_comma_in_a_heading_is_no_separator(tmp_path):
    table, _ = read(tmp_path, "L;m2;notes, May\n6;0,09;a\n8;0,07;b\n")
    assert [cells["m2"] for cells in table] == [0.09, 0.07]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"", "no header"),
        ("size,value\n6,1\n", "no header"),
        ("L,m2\n", "no rows"),
        ("L,model.L,m2\n6,6,1\n", "two columns for model.L"),
        ("L,m2\n6,0,09\n", "line 2 has 3 cells.*semicolons"),
        ("L,m2,m2_error\n6,0.1,0.01\n8,0.0", "line 3 has 2 cells"),
        ("L;energy\n6;-16,263\n", "decimals from thousands in '-16,263' in line 2"),
        ("L;m2\n6;0,09\n8;0.07\n", "mixes decimal points.*line 3.*commas.*line 2"),
        ("L;m2;energy\n6;0,09;-16.263\n", "line 2: energy must be a number"),
        ("L,m2\n6,0.09(1)\n", "line 2: m2 must be a number"),
        ("L,m2\n6,1e999\n", "line 2: m2 must be a number"),
        ("L,m2,trusted\n6,0.1,maybe\n", "line 2: trusted must be true or false"),
    ],
)
def test_a_doubtful_table_gets_its_cause(tmp_path, text, words):
    with pytest.raises(hpcnqs.InputError, match=words):
        read(tmp_path, text)


@given(
    st.text(st.characters(codec="utf-8", exclude_categories=["Cc"])).map(str.strip),
    st.floats(allow_nan=False, allow_infinity=False),
)
def test_what_is_written_is_read_back(tmp_path_factory, name, value):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.write_bytes(spreadsheet.as_csv([["path", "m2"], [f"={name}", value]]))
    assert spreadsheet.read(path) == [(2, {"path": f"={name}", "m2": value})]


def test_a_character_saved_as_a_decimal_is_the_same_character(tmp_path):
    table, _ = read(tmp_path, "L,m2,sector.characters.rotation\n6,0.1,1.0\n6,0.1,-1.0\n")
    assert [cells["sector.characters.rotation"] for cells in table] == ["1", "-1"]
