"""Lattices, couplings and sectors, against NetKet and against dense matrices written here."""

import functools
import itertools

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from scipy import sparse

import hpcnqs
from hpcnqs.ansatz.pairing import cell as cells
from hpcnqs.calculation.resolve import resolve
from hpcnqs.config import read
from hpcnqs.errors import InputError
from hpcnqs.lattices import Chain, Honeycomb, Kagome, Square, Triangular
from hpcnqs.lattices.symmetry import character_turn
from hpcnqs.lattices.zone import zone
from hpcnqs.spins.operators import netket

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
PERIODS = st.tuples(*[st.tuples(*[st.integers(-4, 4)] * 2)] * 2).filter(
    lambda p: abs(p[0][0] * p[1][1] - p[0][1] * p[1][0]) > 1
)
KINDS = st.sampled_from([Square, Triangular, Honeycomb, Kagome])
KAGOME_12 = {"lattice": "kagome", "L": 2}


def heisenberg(**keys):
    return {"name": "heisenberg"} | keys


def config(model, **sector):
    return resolve(read({"model": model, "sector": sector}))


def exact(model, observables=(), **sector):
    measure = {"observables": list(observables)}
    return hpcnqs.exact({"model": model, "sector": sector, "measure": measure})


def pairs(bonds):
    return sorted(map(sorted, np.asarray(bonds).tolist()))


@functools.cache
def product(N, sz, i, j, delta=1.0):
    """SˣSˣ + SʸSʸ + delta SᶻSᶻ as a dense matrix at this Sz. Site 0 is the highest bit."""

    def on(site, matrix):
        return sparse.kron(
            sparse.kron(sparse.eye(2**site), matrix / 2), sparse.eye(2 ** (N - site - 1))
        )

    whole = sum(c * on(i, s) @ on(j, s) for c, s in zip((1, 1, delta), PAULI, strict=True)).tocsr()
    rows = np.flatnonzero(N / 2 - np.bitwise_count(np.arange(2**N)) == sz)
    return whole[rows][:, rows].toarray().real


@pytest.mark.parametrize(
    ("kind", "theirs", "extent", "pbc"),
    [
        (Triangular, "Triangular", (6, 6), (True, True)),
        (Triangular, "Triangular", (4, 6), (False, True)),
        (Honeycomb, "Honeycomb", (4, 4), (True, True)),
        (Kagome, "Kagome", (4, 4), (True, True)),
        (Kagome, "Kagome", (3, 2), (False, False)),
    ],
)
def test_sites_bonds_and_space_groups_are_netkets(kind, theirs, extent, pbc):
    boundary = ["periodic" if each else "open" for each in pbc]
    lattice = kind(extent=extent, boundary=boundary)
    graph = getattr(netket().graph, theirs)(extent, pbc=list(pbc), max_neighbor_order=2)
    np.testing.assert_allclose(lattice.positions(), graph.positions, atol=1e-12)
    for order in (1, 2):
        assert pairs(lattice.bonds(order)) == pairs(graph.edges(filter_color=order - 1))
    if all(pbc):
        ours = config(heisenberg(lattice=theirs, L=extent[0])).full_group().arrays()[0]
        assert sorted(ours.tolist()) == sorted(np.asarray(graph.space_group()).tolist())


@given(KINDS, PERIODS)
def test_a_tilted_cluster_wraps_round_its_periods(kind, periods):
    lattice = kind(periods=periods)
    assert lattice.sites == round(abs(np.linalg.det(periods))) * len(kind.basis)
    x, y = lattice.cells()
    for u, v in periods:
        assert (lattice.site(x + u, y + v) == lattice.site(x, y)).all()
    turns = np.array(list(itertools.product(range(-12, 13), repeat=2))) @ periods @ kind.vectors
    to_copies = lattice.positions()[:, None] - lattice.positions()[0] + turns
    nearest = np.linalg.norm(to_copies, axis=2).min(axis=1)
    np.testing.assert_allclose(lattice.distances()[0], nearest, atol=1e-9)
    for symmetric in (True, False):
        numbers = cells.index(lattice, lattice.extent, symmetric)
        assert cells.count(lattice, lattice.extent, symmetric) == numbers.max() + 1


@given(KINDS, PERIODS)
def test_the_zone_has_each_momentum_of_the_cluster_once(kind, periods):
    lattice = kind(periods=periods)
    k = zone(lattice).k
    zones = {Square: 1, Triangular: 1, Honeycomb: 3, Kagome: 4}[kind]
    assert len(k) == zones * lattice.sites // len(kind.basis)
    np.testing.assert_allclose(np.exp(1j * k @ (periods @ np.array(kind.vectors)).T), 1, atol=1e-9)
    waves = np.exp(1j * k @ (lattice.positions() - lattice.positions()[0]).T)
    assert (abs(waves @ waves.conj().T - lattice.sites) < 1e-6).sum() == len(k)


@given(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), PERIODS)
def test_a_momentum_counts_turns_along_the_users_periods(momentum, halves):
    periods = 2 * np.array(halves)
    try:
        found = config({"periods": periods.tolist(), "J": 0.8}, sz=1, momentum=list(momentum))
    except InputError:
        assume(False)
    for step in ((2, 0), (0, 2)):
        turns = np.linalg.solve(periods, momentum) @ step
        ours = float(found.bare_group().translation_turn(*step))
        assert np.exp(2j * np.pi * ours) == pytest.approx(np.exp(2j * np.pi * turns))


@pytest.mark.parametrize(
    ("model", "in_pauli_matrices"),
    [
        ({"lattice": "triangular", "L": 4}, -34.2220596701),
        ({"lattice": "kagome", "extent": [3, 2]}, -32.1930830942),
        ({"periods": [[4, 0], [4, 4]], "J2": 0.5}, -33.8316934056),
    ],
)
def test_exact_energies_are_those_of_varbench(model, in_pauli_matrices):
    energy = exact(heisenberg(**model))["results"]["energy"]["mean"]
    assert 4 * energy == pytest.approx(in_pauli_matrices, abs=1e-8)


@pytest.mark.parametrize(
    ("model", "sector"),
    [
        (heisenberg(**KAGOME_12), {}),
        (heisenberg(**KAGOME_12), {"spin": 1}),
        (heisenberg(lattice="triangular", L=3, delta=0.5), {}),
        (heisenberg(lattice="chain", L=12, J2=0.3), {"sz": 2, "momentum": "any"}),
        (heisenberg(lattice="chain", L=8), {"momentum": [1, 0]}),
        (heisenberg(extent=[4, 2], boundary=["periodic", "open"]), {"momentum": "any"}),
        ({"periods": [[2, 2], [2, -2]], "J": 0.7}, {"momentum": "any"}),
    ],
)
def test_the_blocks_share_out_a_sectors_levels(model, sector):
    """Each block's spectrum, once for each of its copies, makes up that of the sector."""
    found = config(model, levels=6, **sector)
    space, energies = found.model.space(found.sector), []
    H = found.model.hamiltonian(found.sector).matrix(space).toarray()
    if "spin" in sector:
        H += 100 * (space.raising(1).T @ space.raising(1)).toarray()
    for block in found.blocks:
        group = found.space_group.group(found.momentum, found.space_group.steps)
        for label, name in block.characters.items():
            group = group.adding(found.generators()[label], character_turn(name))
        basis = space.orbits(group).basis.toarray()
        own = [each for each in np.linalg.eigvalsh(basis.conj().T @ H @ basis) if each < 50]
        assert len(own) == block.states
        energies += own * block.copies
    results = exact(model, levels=6, **sector)["results"]
    lowest = [results[name]["mean"] for name in ("energy", *(f"energy_{n}" for n in range(1, 6)))]
    np.testing.assert_allclose(sorted(energies)[:6], lowest, atol=1e-8)
    if not any(found.momentum) and found.space_group.momenta == (1, 1):
        whole = np.linalg.eigvalsh(H)
        np.testing.assert_allclose(sorted(energies), whole[whole < 50], atol=1e-8)


def test_observables_of_an_open_xxz_cluster_of_odd_size_match_dense_matrices():
    model = heisenberg(lattice="triangular", L=3, boundary="open", delta=0.7, J2=0.2)
    found = exact(model, ["structure-factor", "moments", "bond-energies", "dimers"], levels=3)
    lattice, maps = Triangular(extent=(3, 3), boundary="open"), found["correlations"]
    terms = {
        tuple(bond): J * product(9, 0.5, *bond, 0.7)
        for order, J in ((1, 1), (2, 0.2))
        for bond in lattice.bonds(order).tolist()
    }
    energies, vectors = np.linalg.eigh(sum(terms.values()))
    psi = vectors[:, 0]
    levels = [found["results"][name]["mean"] for name in ("energy", "energy_1", "energy_2")]
    np.testing.assert_allclose(levels, energies[:3])

    of_bonds = [psi @ terms[tuple(bond)] @ psi for bond in maps["bond_energies"]["bonds"].tolist()]
    np.testing.assert_allclose(maps["bond_energies"]["mean"], of_bonds, atol=1e-10)
    rows = np.flatnonzero(np.bitwise_count(np.arange(512)) == 4)
    moments = psi**2 @ (0.5 - (rows[:, None] >> np.arange(8, -1, -1)) % 2)
    np.testing.assert_allclose(maps["moments"]["mean"], moments, atol=1e-10)
    D = np.array([product(9, 0.5, *bond) @ psi for bond in lattice.bonds().tolist()])
    connected = D @ D[0] - (D @ psi) * (D[0] @ psi)
    np.testing.assert_allclose(maps["dimer_correlation"]["mean"], connected, atol=1e-10)
    G = np.array([[psi @ product(9, 0.5, i, j) @ psi for i in range(9)] for j in range(9)])
    waves = np.exp(1j * maps["structure_factor"]["k"] @ lattice.positions().T)
    S = np.einsum("ki,ij,kj->k", waves.conj(), G, waves).real / 9
    np.testing.assert_allclose(maps["structure_factor"]["mean"], S, atol=1e-10)
    assert found["results"]["order_parameter"]["mean"] == pytest.approx(S.max() / 9)


def test_on_the_square_lattice_the_peak_is_neels():
    results = exact(heisenberg(L=4), ["spin", "structure-factor"])["results"]
    for general, own in (("order_parameter", "m2"), ("correlation_ratio", "r_neel")):
        assert results[general]["mean"] == pytest.approx(results[own]["mean"])
    assert [abs(results[k]["mean"]) for k in ("peak_kx", "peak_ky")] == pytest.approx([np.pi] * 2)


def test_a_list_of_bonds_is_the_model_that_it_spells_out():
    ring = [[i, j, 1] for i, j in Chain(extent=(10, 1)).bonds().tolist()]
    spelled, built_in = (
        {"name": "bonds", "sites": 10, "bonds": ring},
        heisenberg(lattice="chain", L=10),
    )
    energies = [
        exact(each | {"delta": 2})["results"]["energy"]["mean"] for each in (spelled, built_in)
    ]
    assert energies[0] == pytest.approx(energies[1])


@given(st.permutations(range(8)))
@example(range(8))
def test_a_list_of_bonds_has_one_ground_state_however_its_sites_are_numbered(numbers):
    """That of this sawtooth ring changes its sign under a translation by two sites."""
    base = [(i, (i + 2) % 8, 1.0) for i in range(0, 8, 2)]
    teeth = [(i, (i + 1) % 8, 0.5) for i in range(8)]
    bonds = [[numbers[i], numbers[j], J] for i, j, J in base + teeth]
    found = exact({"name": "bonds", "sites": 8, "bonds": bonds})["results"]["energy"]["mean"]
    assert found == pytest.approx(-2.1513878)


def test_a_frustrated_open_cluster_is_not_held_to_the_least_spin():
    ladder = heisenberg(extent=[5, 2], boundary="open", J2=1.0)
    assert exact(ladder, ["total-spin"])["results"]["total_spin_squared"]["mean"] == pytest.approx(
        2
    )
    free, bound = config(ladder).ansatz, config(ladder | {"J2": 0.0}).ansatz
    assert (free.symmetric, free.scan, bound.symmetric, bound.scan) == (False, True, True, False)


def test_a_symmetry_that_mixes_a_cylinders_axes_is_left_out():
    ladder = heisenberg(lattice="triangular", extent=[4, 2], boundary=["periodic", "open"], J2=1)
    assert sum(block.states * block.copies for block in config(ladder, momentum="any").blocks) == 70


def test_couplings_that_break_a_symmetry_leave_it_out():
    assert "reflection" in config({"L": 4, "J": 0.7, "J_b": 0.7}).generators()
    unequal = config({"L": 4, "J": 0.7, "J_b": 0.0})
    assert unequal.generators().keys() == {"translation-x", "translation-y", "rotation"}
    on_a = unequal.model.terms()[0].sites[unequal.model.terms()[0].couplings > 0]
    x, y = unequal.model.lattice().cells() // 2
    assert len(on_a) == 16 and not np.diff(x[on_a]).any() and not np.diff(y[on_a]).any()


@pytest.mark.parametrize("shape", [{"extent": [4, 4]}, {"periods": [[4, 2], [0, 4]]}])
def test_every_shastry_sutherland_cluster_has_the_dimer_state(shape):
    energy = exact(shape | {"J": 0.4})["results"]["energy_per_site"]["mean"]
    assert energy == pytest.approx(-0.375)


@pytest.mark.parametrize(
    ("model", "sector", "message"),
    [
        ({"extent": [4, 5], "J": 0.8}, {}, r"Nearest valid choices: \[4, 4\], \[4, 6\]"),
        ({"periods": [[4, 3], [4, -4]], "J": 0.8}, {}, r"must be even.*\[\[4, 2\], \[4, -4\]\]"),
        (heisenberg(L=2), {}, "there twice, not 2. Nearest valid choices: 3, 4"),
        (heisenberg(periods=[[2, 2], [4, 4]]), {}, "parallel"),
        (heisenberg(L=4, extent=[4, 4]), {}, "give only one"),
        (heisenberg(lattice="kagome"), {}, "L, extent or periods"),
        (heisenberg(lattice="kagomé", L=2), {}, "kagome"),
        (heisenberg(lattice="chain", L=3, J3=1), {}, "J3 joins no site to itself"),
        (heisenberg(periods=[[3, 1], [-1, 3]], boundary="open"), {}, "model.boundary"),
        (heisenberg(L=65), {}, "at most 4,096 sites, not 65. Nearest valid choices: 64"),
        (heisenberg(L=3), {"sz": 0}, "half-integers"),
        (heisenberg(L=4, delta=2), {"spin": 0}, "not isotropic"),
        (heisenberg(L=4), {"spin": 0, "sz": 1}, "more than sector.spin"),
        (heisenberg(L=4), {"sz": 7, "levels": 5}, "only 4 state"),
        ({"name": "bonds", "sites": 3, "bonds": [[1, 2, 1], [2, 3, 1]]}, {}, "bonds.1.*0 to 2"),
        ({"name": "bonds", "sites": 3, "bonds": [[0, 1, 1], [1, 0, 1]]}, {}, "each pair once"),
        ({"name": "bonds", "sites": 3, "bonds": [[0, 1]]}, {}, "site, site, coupling"),
        ({"name": "bonds", "sites": 4, "bonds": [[0, 1, 1], [1, 2, 1]]}, {}, "reaches site 3"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(model, sector, message):
    with pytest.raises(InputError, match=message):
        config(model, **sector)
