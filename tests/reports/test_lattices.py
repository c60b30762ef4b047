"""Tables, fits and figures on every lattice: pooling, levels, the field's curve and the maps."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcnqs
from hpcnqs.reports import figures, published
from hpcnqs.reports.rows import row
from tests.reports import stored, synthetic
from tests.reports.synthetic import find, fits

OLD = {"model.name": "heisenberg", "model.J": 1.0}
NEW = OLD | {"model.lattice": "square", "model.boundary": "periodic", "sector.levels": 1}
NEW |= {"model.J2": 0.0, "model.j3": 0.0, "model.delta": 1.0}
OTHERS = [
    {"model.lattice": "triangular"},
    {"model.boundary": "open"},
    {"model.boundary": '["open", "periodic"]'},
    {"model.J2": 0.5},
    {"model.j3": 0.1},
    {"model.delta": 0.5},
    {"model.L": None, "model.extent": "[2, 8]", "sites": 16},
    {"model.L": None, "model.periods": "[[4, 0], [2, 4]]", "sites": 16},
]


def sizes(settings, *sides):
    energy = {"energy_per_site_error": 1e-5}
    return [settings | energy | {"model.L": L, "energy_per_site": -0.6 - L**-2} for L in sides]


@pytest.fixture
def drawn(monkeypatch):
    """Draws a source's figures as far as their data, which it returns by name."""
    monkeypatch.setattr(figures.Plot, "rendered", lambda plot: {"csv": plot.figure.csv()})
    monkeypatch.setattr("hpcnqs.reports.page.page", lambda *_: b"")

    def data(source, *names):
        monkeypatch.setattr(figures, "FIGURES", {name: figures.FIGURES[name] for name in names})
        hpcnqs.report(source, out := source.parent / "report")
        texts = [(out / "figures" / f"{name}.csv").read_text() for name in names]
        return [list(csv.DictReader(io.StringIO(text))) for text in texts]

    return data


def test_older_tables_pool_with_newer_ones():
    lines = sizes(OLD, 4) + sizes(NEW, 6) + sizes(NEW | {"sector.levels": 2}, 8)
    lines.append(sizes(NEW, 10)[0] | {"model.L": None, "model.extent": "[10, 10]"})
    entry = find(fits(lines), "size", "energy_per_site")
    assert (len(entry["points"]), entry["where"]) == (4, OLD)


@pytest.mark.parametrize("other", OTHERS, ids=str)
def test_another_cluster_or_coupling_is_not_pooled_and_has_no_published_energy(other):
    lines = sizes(NEW, 4, 6, 8)
    wrong = lines[0] | {"energy_per_site": -9.0} | other
    triplet = lines[0] | {"energy_per_site": -8.0, "sector.sz": 1} | other
    analysis = synthetic.analysed([*lines, wrong, triplet])
    (made,) = [f for f in analysis.fits if f.kind == "size" and f.value]
    assert (made.value.mean, len(made.points), analysis.left_out) == (pytest.approx(-0.6), 3, [])
    (gap,) = analysis.gaps
    assert gap.values["gap"].mean == pytest.approx(16)
    found = [published.exact(each.physics, each.L) for each in (row(lines[0], ""), row(wrong, ""))]
    assert found == [-0.7017802, None]


@pytest.mark.parametrize(
    ("cells", "is_listed"),
    [
        ({"model.J": 0.8, "model.delta": 1.0, "sector.momentum": "any", "sector.spin": 0}, True),
        ({"model.J": 0.8, "sector.spin": 1}, True),
        ({"model.J": 0.8, "sector.sz": 1, "sector.momentum": "any"}, False),
        ({"model.J": 0.8, "model.j_b": 0.7}, False),
        ({"model.J": 0.5, "model.boundary": "open"}, False),
        (NEW | {"model.name": "j1-j2", "model.J2": 0.5}, True),
        (NEW | {"model.name": "j1-j2", "model.J2": 0.5, "model.lattice": "kagome"}, False),
    ],
)
def test_published_energies_stay_with_their_model_and_sector(cells, is_listed):
    assert bool(published.references(row(cells, "").physics, 4)) == is_listed


def test_sites_follow_from_the_lattice_and_an_edge_adds_a_term_in_one_over_l():
    kagome = row(NEW | {"model.lattice": "kagome", "model.L": 3, "sector.sz": 0.5}, "")
    assert (kagome.sites, kagome.physics.is_ground) == (27, True)
    lines = [
        NEW | {"model.boundary": "open", "model.L": L, "energy_per_site": -0.67 + 0.4 / L}
        for L in (4, 6, 8)
    ]
    assert find(fits(lines), "size", "energy_per_site")["mean"] == pytest.approx(-0.67)


def test_an_order_parameter_is_extrapolated_only_at_one_peak():
    lines = [
        NEW | {"model.L": L, "order_parameter": 0.1 + 1 / L, "peak_kx": 2.0, "peak_ky": L % 4}
        for L in (4, 6, 8, 12)
    ]
    assert "different k" in find(fits(lines), "size", "order_parameter")["reason"]
    del lines[1]
    assert find(fits(lines), "size", "order_parameter")["mean"] == pytest.approx(0.1)


def test_exact_levels_of_the_chain_cross_where_it_dimerises(tmp_path, drawn):
    """The transition is known to lie at J2 = 0.241167."""
    for L, J2 in ((L, J2) for L in (10, 8) for J2 in (0.3, 0.2, 0.25)):
        model = {"name": "heisenberg", "lattice": "chain", "L": L, "J2": J2}
        for sector in ({"spin": 0, "levels": 2}, {"spin": 1}):
            folder = tmp_path / "sweep" / f"{L}-{J2}-{sector['spin']}"
            stored.exactly(folder, model, sector | {"momentum": "any"})
    (limit,) = [e for e in hpcnqs.fits(tmp_path / "sweep") if e["kind"] == "level-crossing-limit"]
    assert limit["mean"] == pytest.approx(0.241167, abs=5e-4)
    gaps, levels = drawn(tmp_path / "sweep", "gap", "levels")
    triplets = [line for line in gaps if line["title"] == "spin = 1"]
    table = [cells for cells in hpcnqs.table(tmp_path / "sweep") if cells["sector.spin"]]
    assert [(line["series"], float(line["x"]), float(line["y"])) for line in triplets] == [
        (f"L = {cells['model.L']}", cells["model.J2"], cells["gap"]) for cells in table
    ]
    assert [float(line["x"]) for line in triplets] == [0.2, 0.25, 0.3] * 2
    assert sum(line["series"].startswith("crossing of") for line in levels) == 2


def planted_levels(random, size, sites, couplings=(0.7, 0.74, 0.78, 0.82)):
    """The levels cross at 0.78 − 0.5/N."""
    for J in couplings:
        x, common = J - 0.78 + 0.5 / sites, size | {"model.J": J, "sites": sites}
        for spin, energy in enumerate((3 * x + 4 * x * x, 0)):
            noisy = -0.6 * sites * J + energy + random.normal(0, 2e-3)
            yield common | {"sector.spin": spin + 1, "energy": noisy, "energy_error": 2e-3}


def test_a_crossings_error_covers_and_only_square_clusters_share_a_limit():
    random, pulls = np.random.default_rng(0), []
    for _ in range(30):
        lines = list(planted_levels(random, {"model.L": 6}, 36))
        (entry,) = [e for e in fits(lines) if e["kind"] == "level-crossing"]
        pulls.append((entry["mean"] - 0.78 + 0.5 / 36) / entry["error"])
    assert 0.4 < np.sqrt(np.mean(np.square(pulls))) < 1.2
    lines += planted_levels(random, {"model.L": 4}, 16)
    lines += planted_levels(random, {"model.periods": "[[4, 4], [4, -4]]"}, 32)
    lines += planted_levels(random, {"model.extent": "[4, 6]"}, 24)
    (limit,) = [e for e in fits(lines) if e["kind"] == "level-crossing-limit"]
    assert [point["x"] for point in limit["points"]] == [1 / 16, 1 / 32, 1 / 36]
    assert abs(limit["mean"] - 0.78) < 3 * limit["error"] < 0.01


def in_a_field(energies, **more):
    """Of 4×4 with J = 1, whose polarised state has the energy 8."""
    common = NEW | {"model.L": 4, "energy_error": 1e-3, "sector.momentum": "any"} | more
    return [common | {"sector.sz": sz, "energy": E} for sz, E in energies.items()]


@given(st.lists(st.floats(-12, 7), min_size=8, max_size=8), st.floats(0, 25))
def test_each_field_lies_on_the_step_whose_state_is_lowest(energies, h):
    (curve,) = synthetic.analysed(in_a_field(dict(enumerate(energies)))).magnetisations
    in_the_field = np.r_[energies, 8] - h * np.arange(9)
    step = next(step for step in curve.steps if not step.ends or h <= step.ends.mean)
    assert in_the_field[int(step.energy.x)] == pytest.approx(in_the_field.min(), abs=1e-7)
    assert not curve.cautions


def test_plateaus_have_errors_and_say_what_was_not_searched():
    lines = in_a_field({0: -11, 1: -10.5, 2: -9.5, 3: -7, 7: 4})
    lines += in_a_field({4: -5}, **{"sector.momentum": "[0, 0]"})
    lines += in_a_field({-4: -6.5}, **{"sector.momentum": "[0, 1]"})
    plateau = find(fits(lines), "plateau", "width", sz=2)
    assert (plateau["begins"]["mean"], plateau["ends"]["mean"]) == (1, 1.5)
    # The width is E(4)/2 − 3E(2)/2 + E(1).
    assert plateau["error"] == pytest.approx(1e-3 * 3.5**0.5, rel=0.05)
    assert [e["magnetisation"] * 8 for e in fits(lines) if e["kind"] == "plateau"] == [
        0,
        1,
        2,
        4,
        7,
    ]
    assert "no trusted energy at Sz = 5 to 6" in plateau["notes"][0]
    assert "only some momenta were searched at Sz = 4," in plateau["notes"][1]


def test_an_exact_triangular_sweep_gives_its_curve_and_its_maps(tmp_path, drawn):
    model = {"name": "heisenberg", "lattice": "triangular", "L": 3, "delta": 0.5}
    maps = ["structure-factor", "moments", "bond-energies", "dimers"]
    sweep, found = tmp_path / "sweep", {}
    for sz in (3.5, 2.5, 1.5, 0.5):
        found = stored.exactly(sweep / str(sz), model, {"sz": sz, "momentum": "any"}, maps)
    names = "magnetisation", "bond-energies", "dimer-correlations", "moments", "brillouin-zone"
    curve, bonds, dimers, moments, zone = drawn(sweep, *names)
    assert float(curve[-1]["x"]) == pytest.approx(1.5 + 3 * 0.5)  # one magnon at the zone's corner
    energy = found["results"]["energy"]["mean"]
    assert sum(float(line["value"]) for line in bonds) == pytest.approx(energy)
    for line in bonds + dimers:
        x, y, x_end, y_end = (float(line[key]) for key in ("x", "y", "x_end", "y_end"))
        assert np.hypot(x_end - x, y_end - y) == pytest.approx(1)
    assert sum(float(line["value"]) for line in moments) == pytest.approx(0.5)
    peak = max(zone, key=lambda line: float(line["value"]))
    assert np.hypot(float(peak["x"]), float(peak["y"])) == pytest.approx(4 / 3)


def test_a_list_of_bonds_is_reported(tmp_path, drawn):
    ring = [[i, (i + 1) % 6, 1.0 + i % 2] for i in range(6)]
    for sz in range(3):
        model = {"name": "bonds", "sites": 6, "bonds": ring}
        stored.exactly(tmp_path / "sweep" / str(sz), model, {"sz": sz}, ["bond-energies"])
    curve, bonds = drawn(tmp_path / "sweep", "magnetisation", "bond-energies")
    assert (float(curve[-1]["energy"]), len(bonds)) == (9 / 4, 6)
    assert json.loads(hpcnqs.table(tmp_path / "sweep")[1]["model.bonds"]) == ring


def test_convergence_is_the_distance_from_the_limit_in_order_of_the_coupling(tmp_path, drawn):
    for name, J in (("a", 0.85), ("b", 0.75)):
        record = stored.run(tmp_path / "sweep" / name, {"L": 4, "J": J}, stored.energies(-8 * J))
    (lines,) = drawn(tmp_path / "sweep", "convergence")
    history = record.state.history
    for series, values in [
        ("|E - E_ref|/N", abs(history["energy"] + 6)),
        ("Var(H)/N", history["variance"]),
    ]:
        first = [float(c["y"]) for c in lines if (c["panel"], c["series"]) == ("1", series)]
        assert first == pytest.approx(values / 16)
