"""Fits against planted answers, and against SciPy."""

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from hpcnqs.errors import InputError
from tests.reports import synthetic
from tests.reports.synthetic import find, fits, table

J = 0.82
PLANTED = {
    "energy at infinite depth": (
        ("layers", "energy_per_site", {"L": 10, "J": J}),
        synthetic.energy(J) - 0.1 / 100,
    ),
    "energy at zero variance": (
        ("variance", "energy_per_site", {"L": 10, "J": J}),
        synthetic.energy(J) - 0.1 / 100,
    ),
    "energy": (("size", "energy_per_site", {"J": J}), synthetic.energy(J)),
    "order parameter": (("size", "m2", {"J": J}), synthetic.m2_limit(J)),
    "exponent": (("critical", "m_p", {"J": J}), synthetic.ETA),
    "gap": (("gap", "gap", {"J": 0.8}), synthetic.GAP),
    "crossing": (("crossing", "r_neel", {"sizes": [10, 12]}), synthetic.J_NEEL + 0.4 / 22),
    "curved crossing": (("crossing", "r_plaquette", {"sizes": [8, 14]}), synthetic.J_PLAQUETTE),
    "limit of crossings": (("crossing-limit", "r_neel", {}), synthetic.J_NEEL),
}


def thinned(lines):
    """Only what the planted values need, which keeps 200 draws quick."""
    wanted = {0.8: ("energy", "r_"), J: ("energy", "variance", "m2", "m_p", "r_")}
    return [
        {
            k: v
            for k, v in cells.items()
            if "." in k or k.startswith(wanted.get(cells["model.J"], "r_"))
        }
        for cells in lines
    ]


@pytest.mark.slow
def test_planted_values_are_recovered_and_error_bars_cover_68_percent():
    draws = [fits(thinned(table(seed, sizes=(8, 10, 12, 14)))) for seed in range(200)]
    for name, ((kind, quantity, where), planted) in PLANTED.items():
        found = [find(entries, kind, quantity, **where) for entries in draws]
        pulls = np.array([(entry["mean"] - planted) / entry["error"] for entry in found])
        assert abs(pulls.mean()) < 0.25, name  # 3.5 standard errors
        assert 0.58 < np.mean(abs(pulls) < 1) < 0.78, name  # 3 binomial standard deviations
        if kind in ("size", "gap", "critical", "layers", "variance"):
            assert np.mean([e["chi2"] / e["dof"] for e in found]) == pytest.approx(1, abs=0.35), (
                name
            )


def test_without_noise_the_planted_values_come_back():
    entries = fits(table(noise=0))
    for name, ((kind, quantity, where), planted) in PLANTED.items():
        tolerance = 2e-5 if name == "curved crossing" else 1e-8
        assert find(entries, kind, quantity, **where)["mean"] == pytest.approx(
            planted, abs=tolerance
        )
    boundary = find(entries, "boundary", "m2")
    assert (boundary["mean"], boundary["error"]) == pytest.approx((0.81, 0.01))
    assert "no coupling" in find(entries, "boundary", "m_p")["reason"]
    assert "stays open" in find(entries, "gap-times-L", "gap")["reason"]


@pytest.mark.parametrize(
    ("kind", "form", "start"),
    [
        ("size", lambda L, a, b, c: a + b / L + c / L**2, (0, 0, 0)),
        ("critical", lambda L, eta, A: A * L ** -(1 + eta), (0, 1)),
    ],
)
def test_scipy_finds_the_same_value_error_chi2_and_change(kind, form, start):
    lines = [c for c in table(3, couplings=[0.8], depths=[8]) if not c["sector.sz"]]
    L, y, sigma = np.array([[c["model.L"], c["m_p"], c["m_p_error"]] for c in lines]).T
    sigma = sigma * L / 4
    entry = find(
        fits([c | {"m_p_error": s} for c, s in zip(lines, sigma, strict=True)]), kind, "m_p"
    )
    best, covariance = scipy.optimize.curve_fit(form, L, y, start, sigma, absolute_sigma=True)
    assert entry["mean"] == pytest.approx(best[0], abs=1e-6)
    assert entry["error"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.05)
    assert entry["chi2"] == pytest.approx(np.sum(((y - form(L, *best)) / sigma) ** 2), rel=1e-5)
    assert entry["dof"] == len(L) - len(start)
    larger, _ = scipy.optimize.curve_fit(form, L[1:], y[1:], start, sigma[1:])
    assert entry["without_smallest"]["change"] == pytest.approx(larger[0] - best[0], abs=1e-6)


def test_a_closing_gap_has_a_finite_gap_times_L():
    lines = [{"model.L": L, "gap": 2 / L + 1 / L**2, "gap_error": 1e-3} for L in (6, 8, 10, 12)]
    assert find(fits(lines), "gap-times-L", "gap")["mean"] == pytest.approx(2)


def test_size_fits_take_infinite_depth_where_there_is_one_and_else_the_deepest_run():
    lines = table(couplings=[0.8], sizes=(6, 8, 10), noise=0)
    lines += [
        c | {"ansatz.window": 5} for c in table(couplings=[0.8], sizes=[16], depths=[8], noise=0)
    ]
    lines += [
        c | {"ansatz.patch": 4} for c in table(couplings=[0.8], sizes=[16], depths=[12], noise=0)
    ]
    entry = find(fits(lines), "size", "m2")
    labels = [point["label"] for point in entry["points"]]
    assert labels == [*(f"L = {L}, infinite depth" for L in (6, 8, 10)), "L = 16, 12 layers"]
    assert entry["points"][-1]["mean"] == synthetic.truth(16, 0.8, 12, 0)["m2"][0]
    assert entry["differing"] == {"ansatz.layers": [2, 4, 8, 12], "ansatz.patch": [None, 4]}


def test_a_gap_pairs_equal_depths_and_needs_its_ground_state():
    lines = [
        c
        for c in table(couplings=[0.8], noise=0)
        if (c["ansatz.layers"] == 2 if c["sector.sz"] else c["model.L"] != 14)
    ]
    entries = fits(lines)
    assert "no trusted ground state" in find(entries, "gap", "gap", L=14)["reason"]
    (made,) = [entry for entry in entries if entry["kind"] == "gap"]
    assert (made["mean"], len(made["points"])) == (pytest.approx(synthetic.GAP), 4)


@pytest.mark.parametrize(
    "other",
    [
        {"model.name": "heisenberg"},
        {"model.anisotropy": 0.5},
        {"sector.characters.rotation": "-1"},
        {"sector.momentum": "[0, 1]"},
        {"sector.sz": 2},
        {"model.J": 0.81},
        {"trusted": False},
        {"warnings": '["still falling"]'},
    ],
    ids=str,
)
def test_other_physics_and_untrusted_runs_never_enter_a_fit(other):
    lines = table(couplings=[0.8])
    wrong = [c | other | {"m2": 9.0, "energy_per_site": -9.0} for c in lines]
    alone, together = fits(lines), fits(lines + wrong)
    assert all(entry in together for entry in alone if entry["mean"] is not None)
    left_out = synthetic.analysed(lines + wrong).left_out
    assert len(left_out) == len(wrong) or not {"trusted", "warnings"} & other.keys()


def test_equal_indices_on_different_lattices_are_different_momenta():
    def triplets(momentum):
        lines = table(couplings=[0.8], sizes=(4, 8, 12), depths=[8])
        moved = [
            c | {"sector.momentum": momentum(c["model.L"])} if c["sector.sz"] else c for c in lines
        ]
        return [entry["where"] for entry in fits(moved) if entry["kind"] == "gap"]

    assert triplets(lambda L: "[0, 1]") == []
    assert triplets(lambda L: f"[0, {L // 4}]") == [
        {"model.J": 0.8, "sector.K": "(0, 1/2)", "sector.sz": 1}
    ]


def test_seeds_are_averaged_with_their_scatter_and_copies_count_once():
    base = {"model.L": 6, "m2_error": 1e-3}
    lines = [base | {"seed": seed, "m2": m2} for seed, m2 in [(0, 0.1), (1, 0.2), (1, 0.2)]]
    analysis = synthetic.analysed(lines)
    assert analysis.states[0].values["m2"] == pytest.approx((0.15, 0.05))
    assert analysis.left_out == [("row 3", "it repeats row 2")]
    unexplained = synthetic.analysed([base | {"m2": 0.1}, base | {"m2": 0.2}])
    assert not unexplained.states
    assert "disagree" in unexplained.left_out[0][1]


@pytest.mark.parametrize(
    ("options", "wanted", "reason"),
    [
        ({"sizes": (6, 8)}, ("size", "m2", {"J": 0.8}), "needs 3 sizes, and has 2"),
        ({"sizes": (6, 8)}, ("gap", "gap", {}), "needs 3 sizes, and has 2"),
        ({"sizes": (6,)}, ("crossing", "r_neel", {}), "needs 2 sizes"),
        ({"sizes": (10, 12)}, ("crossing-limit", "r_neel", {}), "2 mean sizes, and has 1"),
        ({"depths": (8,)}, ("layers", "m2", {"J": 0.8, "L": 6}), "needs 2 depths"),
        ({"couplings": (0.76, 0.8)}, ("crossing", "r_neel", {"sizes": [6, 8]}), "do not cross"),
        ({"couplings": (0.8,)}, ("crossing", "r_neel", {"sizes": [6, 8]}), "needs 2 couplings"),
    ],
)
def test_what_the_data_cannot_give_has_a_reason_and_no_number(options, wanted, reason):
    entry = find(fits(table(**options)), *wanted[:2], **wanted[2])
    assert (entry["kind"], entry["mean"], entry["error"]) == ("skipped", None, None)
    assert reason in entry["reason"]


def test_curves_that_differ_only_by_noise_do_not_cross():
    random = np.random.default_rng(0)
    lines = [
        {"model.L": L, "model.J": J, "r_neel": J + random.normal(0, 0.01), "r_neel_error": 0.01}
        for L in (8, 10)
        for J in synthetic.COUPLINGS
    ]
    assert "do not part" in find(fits(lines), "crossing", "r_neel")["reason"]


def test_sizes_with_different_couplings_cross_too():
    lines = table(sizes=[10], couplings=(0.8, 0.82, 0.84), noise=0)
    lines += table(sizes=[12], couplings=(0.81, 0.825, 0.835, 0.85), noise=0)
    assert find(fits(lines), "crossing", "r_neel")["mean"] == pytest.approx(PLANTED["crossing"][1])


def test_a_table_without_error_bars_takes_the_error_from_the_scatter():
    lines = [{"model.L": c["model.L"], "m2": c["m2"]} for c in table(couplings=[J], depths=[8])]
    entry = find(fits(lines), "size", "m2")
    assert entry["chi2"] is None
    assert abs(entry["mean"] - synthetic.m2_limit(J)) < 3e-3 > entry["error"] > 0
    assert find(fits(lines[:3]), "size", "m2")["error"] is None


@given(st.randoms(use_true_random=False), st.floats(0, 0.9))
def test_order_does_not_matter_and_empty_cells_break_nothing(random, share):
    holes = np.random.default_rng(random.getrandbits(32))
    lines = [
        {"path": f"run {n}"} | {k: None if holes.random() < share else v for k, v in cells.items()}
        for n, cells in enumerate(table(sizes=(8, 10, 12), couplings=(0.8, 0.84), depths=(4, 8)))
    ]
    entries = fits(lines)
    assert entries == fits([lines[n] for n in holes.permutation(len(lines))])
    assert all(np.isfinite(e["mean"]) if e["mean"] is not None else e["reason"] for e in entries)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"model.L": 6.5}, "model.L must be a whole number"),
        ({"ansatz.layers": 0}, "ansatz.layers must be a whole number"),
        ({"m2_error": -1.0}, "m2_error is negative"),
        ({"sector.momentum": "(0, pi/2)"}, "must be like"),
    ],
)
def test_impossible_values_name_their_row(cells, words):
    with pytest.raises(InputError, match=f"row 1: .*{words}"):
        fits([{"model.L": 6, "m2": 0.1} | cells])


def test_a_run_without_its_coupling_is_left_out():
    lines = [c | {"model.J": None} if c["model.J"] == J else c for c in table(depths=[8])]
    analysis = synthetic.analysed(lines)
    assert {reason for _, reason in analysis.left_out} == {"it has no model.J"}
    assert all(state.physics["model.J"] for state in analysis.states)


def test_an_excited_singlet_is_no_ground_state():
    lines = table(couplings=[0.8], sizes=[10], depths=[8])
    for character, gaps in (("-1", 0), ("1", 1)):
        named = [
            c if c["sector.sz"] else c | {"sector.characters.rotation": character} for c in lines
        ]
        assert len(synthetic.analysed(named).gaps) == gaps


def test_a_gap_between_unlike_networks_says_so():
    lines = [
        c for c in table(couplings=[0.8]) if c["ansatz.layers"] == (8 if c["sector.sz"] else 2)
    ]
    notes = " ".join(find(fits(lines), "gap", "gap")["notes"])
    assert "differ in their network" in notes


def test_rows_that_only_an_unknown_column_tells_apart_are_not_averaged():
    assert not synthetic.analysed([{"model.L": 6, "m2": m2} for m2 in (0.1, 0.2)]).states


def test_without_error_bars_every_size_counts_alike():
    lines = table(couplings=[J], sizes=(6, 8, 10)) + table(couplings=[J], sizes=[16], depths=[8])
    entry = find(
        fits([{k: c[k] for k in ("model.L", "ansatz.layers", "m2")} for c in lines]), "size", "m2"
    )
    assert (entry["chi2"], [point["error"] for point in entry["points"]]) == (None, [None] * 4)


def test_distant_couplings_widen_a_crossings_error():
    lines = table(sizes=(8, 10), couplings=(0.7, 0.8, 0.9), depths=[8], noise=0)
    entry = find(fits(lines), "crossing", "r_plaquette")
    assert abs(entry["mean"] - synthetic.J_PLAQUETTE) < 2 * entry["error"]


def test_an_exact_size_keeps_the_error_of_its_crossings_and_is_named():
    lines = [
        c | {"r_neel_error": 0.0} if c["model.L"] == 10 else c
        for c in table(sizes=(10, 12), noise=0)
    ]
    entry = find(fits(lines), "crossing", "r_neel")
    assert entry["error"] > 0
    assert any("taken as exact" in note for note in entry["notes"])


def test_an_imprecise_limit_is_no_phase_boundary():
    lines = [
        {"model.L": L, "model.J": J, "m2": 0.05 + 0.5 / L, "m2_error": error}
        for L in (8, 10, 12)
        for J, error in ((0.8, 1e-4), (0.82, 2e-3), (0.84, 1e-4))
    ]
    assert "every coupling" in find(fits(lines), "boundary", "m2")["reason"]


def test_a_narrow_networks_limit_does_not_replace_a_better_run():
    lines = [
        {"model.L": 6, "ansatz.layers": n, "ansatz.dim": d, "energy": E, "energy_error": 1e-4}
        for n, d, E in [(1, 12, -15.8), (2, 12, -15.9), (8, 72, -16.26)]
    ]
    assert find(fits(lines), "layers", "energy_per_site")["kind"] == "skipped"
