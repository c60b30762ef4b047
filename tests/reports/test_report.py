"""The report's files, from tables and from real runs."""

import csv
import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest

import hpcnqs
from hpcnqs.reports import figures, published
from hpcnqs.reports.energies import concise
from hpcnqs.reports.rows import Value, row
from hpcnqs.store.campaign import Campaign
from tests import support
from tests.reports import synthetic

HOSTILE = r'=<script>alert("&")</script> $\frac{ 50% #1_a^b~'
FROM_RUNS = {"convergence", "correlations", "structure-factors", "attention", "hidden-vectors"}
OF_OTHER_SWEEPS = {"order", "fidelity", "gap", "levels", "magnetisation"}
ON_THE_CLUSTER = {"brillouin-zone", "bond-energies", "dimer-correlations", "moments"}
WITHOUT_JAX = """
import sys
sys.modules["jax"] = sys.modules["netket"] = sys.modules["mpi4py"] = None
import hpcnqs.cli.main
hpcnqs.cli.main.main()
"""


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed((folder / "index.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def only(monkeypatch):
    """Drawing is the slow part, so most tests draw a few figures."""
    every = figures.FIGURES
    return lambda *names: monkeypatch.setattr(figures, "FIGURES", {n: every[n] for n in names})


def test_a_table_gives_every_figure_that_needs_no_run(tmp_path):
    lines = synthetic.table()
    triplet = next(cells for cells in lines if cells["sector.sz"])
    lines += [triplet | {"sector.momentum": K} for K in ("[0, 1]", "[1, 1]")]
    table, out = synthetic.write(tmp_path / "table.csv", lines), tmp_path / "report"
    done = support.cli("report", table, "--out", out, "--json", program=("-c", WITHOUT_JAX))
    drawn = json.loads(done.stdout)["figures"]
    expected = figures.FIGURES.keys() - FROM_RUNS - ON_THE_CLUSTER - OF_OTHER_SWEEPS
    assert (set(drawn), done.stderr) == (expected, "")
    for name in drawn:
        assert (out / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (out / "figures" / f"{name}.csv").read_text().count("\n") > 3
        assert b"/Type3" not in (out / "figures" / f"{name}.pdf").read_bytes()
    assert json.loads((out / "fits.json").read_text()) == synthetic.fits(lines)

    page = Page(out)
    assert page.tags.count("img") == len(drawn)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "Attention maps needs the runs' folders" in page.text
    assert "−0.4517531" in page.text
    assert "ConvNext" in page.text

    rows = csv.DictReader((out / "table1.csv").read_text().splitlines())
    (six,) = [r for r in rows if (r["model.L"], r["model.J"]) == ("6", "0.8")]
    assert float(six["zero_variance"]) == pytest.approx(-0.4487 - 0.1 / 36, abs=3e-5)
    shallow = Value(float(six["2_layers"]), float(six["2_layers_error"]))
    assert f"6 & ${concise(shallow)}$ &" in (out / "table1.tex").read_text()


def test_names_stay_text(tmp_path, only):
    only("energy-scaling", "lattice")
    lines = [
        {"path": HOSTILE, "model.L": L, "model.tag": HOSTILE, "sector.characters.x": HOSTILE}
        | {"energy_per_site": -0.4 - 1 / L**2, HOSTILE[1:]: 1, "trusted": L < 10}
        for L in (6, 8, 10)
    ]
    found = hpcnqs.report(synthetic.write(tmp_path / "<i>.csv", lines), out := tmp_path / "out")
    assert found["figures"] == ["energy-scaling", "lattice"]
    assert found["left_out"][0]["name"] == HOSTILE
    page = Page(out)
    assert HOSTILE in page.text
    assert not {"script", "i"} & set(page.tags)
    assert next(csv.DictReader((out / "table1.csv").open()))["model.tag"] == f"'{HOSTILE}"
    latex = (out / "table1.tex").read_text()
    assert r"\$\textbackslash{}frac\{ 50\% \#1\_a\textasciicircum{}b\textasciitilde{}" in latex


def test_a_second_report_replaces_its_own_files_and_no_others(tmp_path, only):
    only("energy-scaling")
    full, bare = (
        synthetic.write(tmp_path / name, synthetic.table(sizes=sizes, couplings=[0.8]))
        for name, sizes in (("full.csv", (6, 8)), ("bare.csv", (6,)))
    )
    hpcnqs.report(full, out := tmp_path / "out")
    (out / "figures" / "mine.pdf").write_text("mine")
    hpcnqs.report(bare, out)
    assert [path.name for path in (out / "figures").iterdir()] == ["mine.pdf"]

    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(hpcnqs.InputError, match=r"index\.html is not from a report"):
        hpcnqs.report(full, tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"
    assert not (tmp_path / "fits.json").exists()


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A finished run, one that was stopped, and one that has not begun."""
    folder = tmp_path_factory.mktemp("sweep")
    observables = {"measure.observables": ["spin", "plaquette"], "measure.hidden": 40}
    run = support.run(folder / "done", observables)
    shutil.copytree(support.DATA / "format-1" / "stopped", folder / "half")
    Campaign(folder).add({"waiting": {"config": run.config, "after": None}})
    return folder


@pytest.mark.slow
def test_a_sweep_under_way_gives_the_figures_of_its_runs(sweep, tmp_path):
    # UMAP would compile for a minute.
    done = support.cli("report", sweep, "--out", tmp_path, "--json", env={"NUMBA_DISABLE_JIT": "1"})
    found = json.loads(done.stdout)
    assert set(found["figures"]) == FROM_RUNS | {"lattice"}
    assert found["unfinished"] == {"waiting": "pending", "half": "stopped"}
    assert [each["name"] for each in found["left_out"]] == ["done"]
    assert "10 steps are too few" in Page(tmp_path).text
    assert json.loads((tmp_path / "fits.json").read_text()) == []


def test_one_run_and_its_tables_hold_the_same_results(sweep, tmp_path, only):
    only("convergence", "hidden-vectors")
    assert hpcnqs.report(sweep / "done", tmp_path / "one", umap=False)["figures"] == ["convergence"]
    support.cli("collect", sweep, "--csv", tmp_path / "table.csv")
    (from_folder,), (from_hdf5,), (from_csv,) = (
        [row(cells, "") for cells in hpcnqs.table(source)]
        for source in (sweep, sweep / "results.h5", tmp_path / "table.csv")
    )
    for other in (from_hdf5, from_csv):
        assert (other.name, other.L, other.layers) == ("done", 4, 1)
        assert (other.physics, other.values) == (from_folder.physics, from_folder.values)
        assert other.doubt == from_folder.doubt != ""
    assert hpcnqs.report(tmp_path / "table.csv", tmp_path / "csv")["unused_columns"] == []


@pytest.mark.parametrize(
    ("source", "words"),
    [("absent.csv", "cannot read"), (".", "holds no sweep"), ("fake.h5", "is damaged")],
)
def test_a_wrong_source_is_refused_and_nothing_is_written(tmp_path, source, words):
    (tmp_path / "fake.h5").write_text("text")
    with pytest.raises(hpcnqs.InputError, match=words):
        hpcnqs.report(tmp_path / source, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("J", ["0.5", "0.7", "0.8", "0.9"])
def test_the_listed_exact_energies_are_the_independent_references(J):
    def listed(**sector):
        cells = {"model.L": 4, "model.J": float(J)} | {f"sector.{k}": v for k, v in sector.items()}
        return published.exact(row(cells, "").physics, 4)

    assert listed() == pytest.approx(support.REFERENCE[J]["results"]["energy_per_site"], abs=1e-10)
    for momentum, energy in support.REFERENCE[J]["triplets"].items():
        expected = None if J == "0.5" else pytest.approx(energy / 16, abs=1e-10)
        assert listed(sz=1, momentum=momentum) == expected
    assert listed(**{"characters.rotation": "-1"}) is None


@pytest.mark.parametrize(
    ("mean", "error", "text"),
    [
        (-0.450511, 0.000146, "-0.45051(15)"),
        (0.12345, 0.00996, "0.123(10)"),
        (12.34, 1.26, "12.3(1.3)"),
        (1234.5, 120, "1234(120)"),
        (-0.375, 0.0, "-0.375"),
    ],
)
def test_errors_stand_in_brackets(mean, error, text):
    assert concise(Value(mean, error)) == text


@pytest.mark.parametrize("script", ["own_fit.py", "own_figure.py"])
def test_the_example_scripts_run(tmp_path, script):
    table = synthetic.write(tmp_path / "table.csv", synthetic.table(couplings=[0.8, 0.84]))
    command = [sys.executable, support.ROOT / "analysis" / script, table]
    done = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
    assert "0.84" in done.stdout or (tmp_path / "m2.pdf").exists()
