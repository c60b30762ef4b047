"""Exact diagonalisation against published and independently computed values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcnqs
from hpcnqs.observables import results as observables
from hpcnqs.spins import exact
from hpcnqs.spins.netket_operator import UserOperator
from hpcnqs.spins.sector_group import named_group
from hpcnqs.spins.sz_space import SzSpace
from tests import support


def energy(model, **sector):
    config = {"model": {"L": 4} | model, "sector": sector, "measure": {"observables": []}}
    return hpcnqs.exact(config)["results"]["energy"]["mean"]


@pytest.mark.parametrize("J", support.REFERENCE)
def test_every_observable_matches_the_reference(J):
    model = {"name": J} if J == "heisenberg" else {"J": float(J)}
    found, reference = hpcnqs.exact({"model": {"L": 4} | model}), support.REFERENCE[J]
    for table in ("results", "correlations"):
        for name, value in reference[table].items():
            expected = value if value is None else pytest.approx(np.array(value), abs=1e-8)
            assert found[table][name]["mean"] == expected, name
    assert found["results"]["variance"] == pytest.approx({"mean": 0, "error": 0}, abs=1e-9)


@pytest.mark.parametrize("momentum", [[0, 0], [0, 1], [1, 0], [1, 1]])
def test_triplets_match_the_reference(momentum):
    expected = support.REFERENCE["0.8"]["triplets"]["{},{}".format(*momentum)]
    assert energy({"J": 0.8}, sz=1, momentum=momentum) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("rotation", "gap"), [(-1, 0.5340), (1, 1.4637)])
def test_named_characters_choose_the_level(rotation, gap):
    level = energy({"J": 0.8}, sz=1, characters={"rotation": rotation, "reflection": 1})
    ground = 16 * support.REFERENCE["0.8"]["results"]["energy_per_site"]
    assert level - ground == pytest.approx(gap, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "per_site"),
    [({"name": "heisenberg"}, -0.7017802), ({"name": "j1-j2", "J2": 0.5}, -0.52862021)],
)
def test_square_lattice_models_match_varbench(model, per_site):
    assert energy(model) / 16 == pytest.approx(per_site, abs=1e-7)


def test_a_nearly_exact_dimer_state_has_no_neel_ratio():
    config, sector = support.config({"model.J": 0.5}), SzSpace(16, 0)
    H = config.model.hamiltonian(config.sector).matrix(sector)
    noise = 1e-4 * np.random.default_rng(0).normal(size=(sector.size, 1))
    named = named_group(config.space_group, config.sector)
    psi = exact.lowest_levels(H, sector, named, 1, False)[0] + noise
    spin = config.measure.observables
    bins = observables.summed(config.model, config.sector, sector, psi, spin)
    assert observables.derive(config.model, spin, bins)[0]["r_neel"]["mean"] is None


def test_the_netket_operator_is_the_hamiltonian():
    config, sector = support.config(), SzSpace(16, 0)
    ours, rows = config.model.hamiltonian(config.sector), support.rows_of(sector.states)
    for H in (ours, UserOperator(ours.to_netket(), "H", config.model.lattice(), 0)):
        assert abs(H.matrix(sector) - support.hamiltonian()[rows][:, rows]).max() < 1e-14


@pytest.mark.parametrize("L", [4, 6, 10, 18])
def test_the_dimer_product_is_an_eigenstate_at_any_size(L):
    config = support.config({"model.L": L})
    H = config.model.hamiltonian(config.sector)
    first, second = H.bonds[H.couplings == 1].T

    def singlets(spins):
        return np.prod((spins[..., first] - spins[..., second]) / 2, axis=-1)

    spins = np.zeros((1, L * L), np.int8)
    spins[0, first] = np.random.default_rng(0).choice([-1, 1], len(first))
    spins[0, second] = -spins[0, first]
    diagonal, elements, targets, _ = H.connections(spins)
    bonds = np.arange(len(H.bonds))
    H_psi = diagonal[0] * singlets(spins[0]) + elements[0] @ singlets(targets(0 * bonds, bonds))
    assert H_psi / singlets(spins[0]) == pytest.approx(-0.375 * L * L)


@given(st.integers(2, 6), st.data())
def test_a_sector_numbers_each_of_its_states_once(half, data):
    sector = SzSpace(2 * half, data.draw(st.integers(1 - half, half - 1)))
    assert (sector.states.sum(axis=1) == 2 * sector.sz).all()
    assert len(np.unique(sector.states, axis=0)) == sector.size
    np.testing.assert_array_equal(sector.index(sector.states), np.arange(sector.size))
