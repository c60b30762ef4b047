"""Runs on other lattices, and of several levels, against exact diagonalisation."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcnqs
from hpcnqs.parallel.comm import Comm
from hpcnqs.solver.estimators import Estimators
from hpcnqs.solver.optimise import fresh_state
from hpcnqs.solver.problem import Problem
from hpcnqs.spins.sector_group import SectorGroup
from hpcnqs.store.folder import Folder
from hpcnqs.vmc import above
from tests import support

slow = pytest.mark.slow
# It has two blocks, so two of its three levels share one.
SMALL = {
    "model": {"name": "heisenberg", "lattice": "chain", "L": 6, "J2": 0.3, "boundary": "open"},
    "sector": {"spin": 0, "levels": 3},
    "precision": "float64",
    "ansatz": {"determinants": 1, "starts": ["neel"]},
    "sampling": {"samples": 64},
    "stages": [{"steps": 60, "symmetry": ["reflection"]}],
    "optimizer": {"rate": 0.08},
    "measure": {"samples": 512, "observables": [], "lanczos": False},
    "checkpoint": {"every_seconds": 1e6},
}


def assert_agree(found, wanted, slack):
    np.testing.assert_array_less(abs(found["mean"] - wanted["mean"]), 4 * found["error"] + slack)


@given(st.integers(0, 2**32 - 1))
def test_the_forces_lead_away_from_a_lower_level(seed):
    random = np.random.default_rng(seed)
    H = random.normal(size=(400, 400))
    energies, vectors = np.linalg.eigh(H + H.T)
    psi = vectors[:, 1] + random.uniform(-2, 2) * vectors[:, 0] + 0.1 * vectors[:, 2]
    psi /= np.linalg.norm(psi)
    logs = np.log(psi + 0j), np.log(vectors[:, :1].T + 0j)
    local = above.repelled(
        psi**2, (H + H.T) @ psi / psi, *logs, penalty=2 * (energies[2] - energies[0])
    ).energies.real
    step = psi - 1e-3 * (local - psi**2 @ local) * psi
    assert abs(step @ vectors[:, 0] / (step @ vectors[:, 1])) < abs(
        psi @ vectors[:, 0] / (psi @ vectors[:, 1])
    )


def test_estimators_summed_over_every_state_give_the_exact_values():
    """On an untrained state of complex momentum, with a spin left over and an anisotropy."""
    model = {"name": "heisenberg", "lattice": "triangular", "L": 3, "delta": 0.4}
    source = {"model": model, "precision": "float64", "ansatz": {"determinants": 1}}
    problem = Problem(config := support.config(source=source), Comm())
    state, space = fresh_state(problem, "neel", stage=-1), problem.space
    state.characters = config.blocks[-1].characters
    wave_function, psi = problem.wave_function(state), problem.amplitudes(state)
    psi /= np.linalg.norm(psi)
    # Compiled for one block and run for another, as a scan does.
    twin = {label: name.replace("1/3", "2/3") for label, name in state.characters.items()}
    programs = Estimators.of(problem, problem.wave_function(replace(state, characters=twin)))
    prepared = wave_function.with_factors(problem.prepared(state))

    choices = len(SectorGroup(config.space_group, config.sector).permutations())
    wanted = dict.fromkeys(programs.estimators, True)
    means = dict.fromkeys(wanted, 0)
    for uniform in (np.arange(choices) + 0.5) / choices:
        _, found = programs.estimates((prepared, wanted), space.states, np.full(len(psi), uniform))
        means = {key: means[key] + abs(psi) ** 2 @ found[key].real / choices for key in means}
    assert means.keys() >= {"structure-factor", "moments", "bond-energies", "dimers"}
    for each in problem.observables:
        summed = each.summed(config.model, config.sector, space, psi[:, None])
        np.testing.assert_allclose(means[each.key], summed, atol=1e-9, err_msg=each.key)

    H, seen = problem.hamiltonian.matrix(space), abs(psi) > 1e-9
    _, amplitudes = jax.device_get(programs.powers(prepared, space.states, np.zeros((len(psi), 2))))
    np.testing.assert_allclose((amplitudes[:, 2] * psi)[seen], (H @ H @ psi)[seen], atol=1e-9)


def test_three_levels_are_found_and_a_stopped_search_resumes_to_the_same_bits(tmp_path):
    def often(out):
        return hpcnqs.run(SMALL, out, ["checkpoint.every_seconds=0.5"], quiet=True)

    run, saved = support.with_checkpoints(often, tmp_path / "whole")
    exact = hpcnqs.exact(SMALL)["results"]
    for name in ("energy", "energy_1", "energy_2"):
        assert_agree(run.results[name], exact[name], 2e-3)

    for name, content in saved:
        (folder := tmp_path / name).mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
        if Folder(folder).newest()[0].further:
            break
    assert name != "result.h5"
    assert often(folder).results == run.results


@slow
@pytest.mark.parametrize(
    ("model", "sector"),
    [
        ({"L": 4, "J": 0.8}, {"levels": 3}),
        ({"name": "j1-j2", "L": 4, "J2": 0.5}, {"levels": 3, "spin": 0}),
        ({"name": "j1-j2", "extent": [5, 2], "boundary": "open", "J2": 1.0}, {}),
        ({"L": 4, "J": 0.5}, {"sz": 5, "momentum": "any"}),
        (
            {"name": "heisenberg", "lattice": "honeycomb", "extent": [3, 2], "boundary": "open"},
            {"sz": 1},
        ),
    ],
)
def test_default_runs_agree_with_exact_diagonalisation(tmp_path, model, sector):
    config = {"model": model, "sector": sector}
    run, exact = hpcnqs.run(config, tmp_path, quiet=True), hpcnqs.exact(config)
    for name in exact["results"].keys() & {"energy", "energy_1", "energy_2"}:
        assert_agree(run.results[f"{name}_limit"], exact["results"][name], 1e-6)
    for name in ("order_parameter", "correlation_ratio"):
        assert_agree(run.results[f"{name}_limit"], exact["results"][name], 0)
    for name in ("structure_factor", "moments", "bond_energies", "dimer_correlation"):
        assert_agree(run.correlations[f"{name}_limit"], exact["correlations"][name], 1e-6)
    assert run.warnings == []
