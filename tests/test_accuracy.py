"""The default recipe against exact and published energies. All but one are slow: `make slow`."""

import json

import numpy as np
import pytest

import hpcnqs
from tests import support

slow = pytest.mark.slow
CLAIMED = {4: 1e-5, 6: 2e-4}  # the README's relative errors of the ground state, by L
QUICKSTART = support.ROOT / "hpcnqs" / "workflows" / "quickstart.toml"


def default_run(out, *changes):
    arguments = ("run", QUICKSTART, "--out", out, "--json", *support.settings(*changes))
    return json.loads(support.cli(*arguments, env=support.AS_USERS_RUN, timeout=None).stdout)


def assert_energy(run, exact_per_site, tolerance):
    found = run["results"]["energy_per_site"]
    assert -4 * found["error"] - 1e-7 < found["mean"] - exact_per_site
    assert found["mean"] - exact_per_site < tolerance * abs(exact_per_site)


def assert_4x4_energy(out, J):
    """Summed over the trained state, since the sampling error is as large as the claim."""
    psi = np.exp(hpcnqs.load(out).log_psi(support.states()))
    exact = 16 * support.REFERENCE[J]["results"]["energy_per_site"]
    error = 1 - support.expectation(support.hamiltonian(float(J)), psi) / exact
    print(f"J = {J}: {error:.1e}")
    assert 0 < error < CLAIMED[4]


@pytest.mark.parametrize(
    ("changes", "name"), [([], "pairing"), pytest.param(["ansatz.name=vit"], "vit", marks=slow)]
)
def test_a_sampled_state_converges_to_the_exact_4x4_energy(tmp_path, changes, name):
    run = default_run(tmp_path, "measure={samples=4096, observables=[]}", *changes)
    assert (run["config"]["ansatz"]["name"], run["config"]["sampling"]["exact"]) == (name, False)
    assert_4x4_energy(tmp_path, "0.8")
    limit, exact = run["results"]["energy_per_site_limit"], support.REFERENCE["0.8"]["results"]
    assert abs(limit["mean"] - exact["energy_per_site"]) < 3 * limit["error"] < CLAIMED[4]
    assert run["warnings"] == []


@slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("J", ["0.7", "0.8", "0.9"])
def test_4x4_ground_state_and_its_observables(tmp_path, J, seed):
    run, reference = default_run(tmp_path, f"model.J={J}", f"seed={seed}"), support.REFERENCE[J]
    assert_4x4_energy(tmp_path, J)
    assert_energy(run, reference["results"]["energy_per_site"], 3 * CLAIMED[4])
    assert_observables(run, reference)
    assert run["warnings"] == []


@slow
def test_the_dimer_product_hides_no_lower_level_with_its_characters(tmp_path):
    model = {"periods": [[4, 4], [4, -4]], "J": 0.68}
    run = hpcnqs.run({"model": model, "measure": {"observables": []}}, tmp_path, quiet=True)
    exact, limit = -0.376271689, run.results["energy_per_site_limit"]  # cond-mat/0605464
    assert_energy(run.summary, exact, 1e-3)  # the next level is 2e-3 above
    assert abs(limit["mean"] - exact) < 3 * limit["error"]


@slow
def test_4x4_dimer_state_and_its_observables(tmp_path):
    run = default_run(tmp_path, "model.J=0.5")
    assert_energy(run, -0.375, 1e-6)
    assert_observables(run, support.REFERENCE["0.5"])


def assert_observables(run, reference):
    for table in ("results", "correlations"):
        for name, exact in reference[table].items():
            found = run[table][name]
            if exact is None:
                assert found["mean"] is None, name
                continue
            size = abs(np.array(exact))
            allowed = np.where(size < 1e-9, 2e-3, 0.01 * size) + 3 * np.array(found["error"])
            allowed = 0.02 if name == "total_spin_squared" else allowed
            assert (abs(np.subtract(found["mean"], exact)) < allowed).all(), name


@slow
@pytest.mark.parametrize("momentum", ["0,0", "0,1", "1,0", "1,1"])
@pytest.mark.parametrize("J", ["0.7", "0.8", "0.9"])
def test_4x4_triplets(tmp_path, J, momentum):
    run = default_run(tmp_path, f"model.J={J}", "sector.sz=1", f"sector.momentum=[{momentum}]")
    assert_energy(run, support.REFERENCE[J]["triplets"][momentum] / 16, 3 * CLAIMED[4])
    assert run["results"]["total_spin_squared"]["mean"] == pytest.approx(2, abs=0.05)


@slow
@pytest.mark.parametrize(
    ("changes", "exact", "tolerance"),
    [
        (["model={name='heisenberg', L=4}"], -0.7017802, 3e-5),
        (["model={name='j1-j2', L=4, J2=0.5}"], -0.52862021, 3e-5),
        (["model={name='j1-j2', L=6, J2=0.5}"], -0.50380965, 5e-4),
        *((["model.L=6", f"model.J={J}"], -0.375, 1e-6) for J in (0.55, 0.66)),
        (["model.L=6", "ansatz.name=vit"], -0.4517531, 5e-4),
        *((["model.L=6", f"seed={seed}"], -0.4517531, CLAIMED[6]) for seed in range(3)),
        (["model.L=6", "sector.sz=1"], -0.444040, 1e-3),
        (["model.L=6", "sector.sz=1", "sector.momentum=[0,1]"], -0.435033, 3e-3),
        (["model.L=6", "sector.sz=1", "sector.momentum=[1,1]"], -0.430831, 3e-3),
    ],
    ids=str,
)
def test_published_energies(tmp_path, changes, exact, tolerance):
    assert_energy(default_run(tmp_path, *changes), exact, tolerance)


@slow
@pytest.mark.parametrize("seed", range(4))
def test_the_8x8_vit_keeps_what_it_has_reached(tmp_path, seed):
    changes = "model.L=8", "ansatz.name=vit", f"seed={seed}", "measure.observables=['total-spin']"
    run = default_run(tmp_path, *changes)
    assert run["results"]["energy_per_site"]["mean"] < -0.446


@slow
def test_8x8_is_below_the_papers_two_layers(tmp_path):
    run = default_run(tmp_path, "model.L=8", "measure.observables=[]")
    assert run["results"]["energy_per_site"]["mean"] < -0.44964


@slow
def test_8x8_grown_from_6x6_needs_a_fifth_of_the_steps(tmp_path):
    def energy(name, steps, *changes):
        plain = ("ansatz.name=vit", f"stages=[{{steps={steps}}}]", "measure.observables=[]")
        return default_run(tmp_path / name, *plain, *changes)["results"]["energy"]["mean"]

    default_run(tmp_path / "6x6", "model.L=6", "ansatz.name=vit", "measure.observables=[]")
    grown = energy("grown", 50, "model.L=8", f"start.run={tmp_path / '6x6'}")
    assert grown <= energy("fresh", 250, "model.L=8")


@slow
@pytest.mark.parametrize("budget", [[], ["ansatz.parameters=20000"]], ids=str)
@pytest.mark.parametrize(("order", "above"), [(8, 0.1), (11, 0.1), (16, 0.032)])
def test_ising_correlators_reach_their_floors(tmp_path, order, above, budget):
    run = default_run(tmp_path, "model={name='ising', L=4}", f"ansatz.order={order}", *budget)
    floor = support.CORRELATORS["ising_4x4"]["periodic"]["floor"][order]
    assert -1e-8 < run["results"]["energy"]["mean"] - floor < above


@slow
@pytest.mark.parametrize(
    ("order", "target", "tolerance"), [(1, -32.2978250586, 1e-4), (6, -32.3397553075, 5e-4)]
)
def test_toric_code_correlators(tmp_path, order, target, tolerance):
    run = default_run(tmp_path, "model={name='toric-code', L=4, h=0.2}", f"ansatz.order={order}")
    assert_energy(run, target / 32, tolerance)


@slow
@pytest.mark.parametrize("exact", ["true", "false"])
def test_the_3x3_toric_code_is_doubly_wound(tmp_path, exact):
    run = default_run(tmp_path, "model={name='toric-code', L=3, h=0.2}", f"sampling.exact={exact}")
    assert run["characters"] == {"winding-x": "-1", "winding-y": "-1"}
    assert_energy(run, -18.2104956382 / 18, 5e-4)


@slow
def test_the_6x6_limits_give_the_exact_energy_and_gap(tmp_path):
    ground, triplet = (
        default_run(tmp_path / str(sz), "model.L=6", f"sector.sz={sz}", "measure.observables=[]")
        for sz in (0, 1)
    )
    lower, upper = (run["results"]["energy_limit"] for run in (ground, triplet))
    assert lower["mean"] / 36 == pytest.approx(-0.4517531, rel=3e-5)
    error = np.hypot(lower["error"], upper["error"])
    assert abs(upper["mean"] - lower["mean"] - 0.2777) < min(2 * error, 0.003)


@slow
@pytest.mark.parametrize("error", [1e-3, 1e-4])
def test_a_6x6_run_ends_within_twice_its_target(tmp_path, error):
    run = default_run(tmp_path, "model.L=6", f"target.error={error}", "measure.observables=[]")
    assert run["results"]["energy_per_site_limit"]["mean"] == pytest.approx(
        -0.4517531, rel=2 * error
    )
    assert run["diagnostics"]["target"]["is_met"]
