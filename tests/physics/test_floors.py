"""The correlator paper's models and floors, against an independent code's values."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.sparse.csgraph import connected_components

import hpcnqs
from hpcnqs import fourier
from hpcnqs.calculation.resolve import resolve
from hpcnqs.config import read
from hpcnqs.correlators import bases, floors, orders
from hpcnqs.lattices.links import TREES, Links
from hpcnqs.lattices.square import torus
from hpcnqs.spins import pauli
from hpcnqs.spins.sector import Sector
from tests import support

REFERENCE = support.CORRELATORS
EVERY_ORDER = pytest.mark.parametrize("every", [False, pytest.param(True, marks=pytest.mark.slow)])


def config(sector=None, **model):
    return resolve(read({"model": model, "sector": sector or {}}))


def space_of(config):
    return config.model.space(config.sector)


def floor_of(config, *arguments, **options):
    return floors.of_pauli(config.model, config.sector, *arguments, **options)


def check(config, energies, dimensions=None, only=None, **options):
    for n in only or range(len(energies)):
        if energies[n] is not None:
            floor = floor_of(config, n, **options)
            assert floor.energy == pytest.approx(energies[n], abs=1e-8), n
            assert dimensions is None or floor.dimension == dimensions[n]


@EVERY_ORDER
@pytest.mark.parametrize("boundary", ["periodic", "open"])
def test_ising_floors(boundary, every):
    ising, known = config(name="ising", L=4, boundary=boundary), REFERENCE["ising_4x4"][boundary]
    check(ising, known["floor"], known["dimension"], None if every else (0, 1, 8, 16))
    for parity in ("even", "odd"):
        check(ising, known[f"floor_{parity}_only"], only=None if every else (5,), parity=parity)


@EVERY_ORDER
@pytest.mark.parametrize("basis", ["z", "x"])
def test_transverse_field_floors_and_weights(basis, every):
    for h in ("0.5", "1", "3") if every else ("0.5",):
        model, known = (
            {"name": "ising", "L": 4, "h": float(h), "basis": basis},
            REFERENCE["tfim_4x4"][f"h={h}"],
        )
        found = hpcnqs.exact({"model": model})
        assert found["results"]["energy"]["mean"] == pytest.approx(known["ground_energy"], abs=1e-8)
        np.testing.assert_allclose(found["weight"], known[f"{basis}_basis"]["weight"], atol=1e-8)
        check(config(**model), known[f"{basis}_basis"]["floor"], only=None if every else (4,))


@pytest.mark.parametrize("L", [2, 3, pytest.param(4, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("J", "h"), [(1, 0.2), (0, 1)])
def test_toric_code_floors(L, J, h):
    known = REFERENCE["toric"][f"{L}x{L}"][f"J={J},h={h}"]
    toric = functools.partial(config, name="toric-code", L=L, J=J, h=h)
    assert space_of(toric()).size == known["dimension"]
    check(toric(), known["floor_all_links"], known["dimension_all_links"])
    for tree in TREES:
        check(toric(), known[f"floor_free_links_{tree}"], tree=tree)
    for parity, key in [
        ("even", "even_only"),
        ("odd", "odd_only"),
        ("constant-plus-odd", "constant_and_odd"),
    ]:
        found = floor_of(toric(), 2 * L * L, parity).energy
        assert found == pytest.approx(known[f"floor_all_links_{key}"], abs=1e-8)
    for label, energy in known["winding_energies"].items():
        wound = toric({"winding": [int(n) for n in label]})
        assert floor_of(wound, 2 * L * L).energy == pytest.approx(energy, abs=1e-8)
        if label == known["ground_winding"]:
            check(wound, known["floor_all_links_ground_winding"])


def test_the_command_gives_a_4x4_floor_outside_a_tree():
    arguments = (
        "exact",
        support.ROOT / "workflows" / "correlator-tree.toml",
        "--set",
        "ansatz.order=10",
    )
    shown = support.cli(*arguments, "--order", 10, "--tree", "comb").stdout
    assert "131,072 states, 109,294 correlators up to order 10" in shown
    assert "-29.45568961" in shown


def by_kronecker(model):
    """In the physical Z basis, with bit i for spin i."""

    def string(matrix, sites):
        factors = [matrix if i in sites else np.eye(2) for i in reversed(range(model.sites))]
        return functools.reduce(scipy.sparse.kron, factors)

    X, Z, L = np.array([[0, 1], [1, 0]]), np.diag([1, -1]), model.L
    field = sum(string(X, [i]) for i in range(model.sites))
    if model.name == "ising":
        bonds = [
            (x * L + y, u % L * L + v % L)
            for x, y in np.ndindex(L, L)
            for u, v in ((x + 1, y), (x, y + 1))
        ]
        return sum(string(Z, bond) for bond in bonds) - model.h * field
    stars = sum(string(X, star) for star in Links(extent=(L, L)).stars())
    return (
        model.h * field - stars - sum(string(Z, each) for each in Links(extent=(L, L)).plaquettes())
    )


@pytest.mark.parametrize("rotate", ["none", "x", "z"])
@pytest.mark.parametrize("basis", ["z", "x", "mixed"])
@pytest.mark.parametrize(("name", "L"), [("ising", 3), ("toric-code", 2)])
def test_every_basis_holds_the_same_ground_state(name, L, basis, rotate):
    here = config(name=name, L=L, h=0.7, basis=basis, rotate=rotate)
    model, space = here.model, space_of(here)
    energies, vectors = np.linalg.eigh(by_kronecker(model).toarray())
    floor = floor_of(here, model.sites)
    assert floor.energy == pytest.approx(energies[0], abs=1e-9)
    # From this basis, the analysis must find the weights that the physical state has in Z.
    (in_z,) = [
        e
        for e in bases.analyse(model, space, floor.psi, 0)["bases"]
        if (e["basis"], e["rotate"], e["space"]) == ("z", "none", "all")
    ]
    np.testing.assert_allclose(in_z["weight"], fourier.weight_by_order(vectors[:, 0]), atol=1e-9)

    H, psi = (
        model.hamiltonian(here.sector),
        dict(zip(map(bytes, space.states), floor.psi, strict=True)),
    )
    rows = np.argsort(-abs(floor.psi))[:5]
    diagonal, elements, targets, _ = H.connections(jnp.asarray(space.states[rows]))
    for n, row in enumerate(rows):
        reached = np.asarray(targets(np.full(elements.shape[1], n), np.arange(elements.shape[1])))
        H_psi = diagonal[n] * floor.psi[row] + np.dot(elements[n], [psi[bytes(s)] for s in reached])
        assert H_psi == pytest.approx(floor.energy * floor.psi[row])


@pytest.mark.parametrize("L", [2, 3])
def test_the_gauss_sector_and_its_moves(L):
    toric = config(name="toric-code", L=L)
    space, every = space_of(toric), fourier.configurations(2 * L * L)
    lawful = (every[:, Links(extent=(L, L)).stars()].prod(axis=-1) == 1).all(axis=1)
    np.testing.assert_array_equal(space.contains(every), lawful)
    assert sorted(map(bytes, space.states)) == sorted(map(bytes, every[lawful]))
    assert space.contains(space.random(0, 50)).all()
    for winding, sectors in ((None, 1), ([0, 0], 4)):
        sets = toric.model.moves(Sector(winding=winding)).sets
        graph = pauli.Pauli(np.ones(len(sets)), sets & False, sets).matrix(space)
        assert connected_components(graph)[0] == sectors
    if L == 2:
        assert (
            fourier.ranks(space.states)
            == REFERENCE["toric"]["2x2"]["J=0,h=1"]["dimension_all_links"]
        )


@pytest.mark.parametrize("order", [1, 2])
def test_a_floor_at_fixed_sz_is_that_of_the_listed_correlators(order):
    states, found = (
        support.states(5),
        hpcnqs.exact({"model": {"L": 4, "J": 0.8}, "sector": {"sz": 5}}, order=order),
    )
    sign = 1 - 2 * (((states > 0) & torus(4).checkerboard()).sum(axis=1) % 2)
    subsets = [list(s) for n in range(order + 1) for s in itertools.combinations(range(16), n)]
    basis = scipy.linalg.orth(
        np.transpose([sign * states[:, s].prod(axis=1) * 1.0 for s in subsets])
    )
    expected = np.linalg.eigvalsh(basis.T @ (support.hamiltonian(0.8, 5) @ basis))[0]
    assert (found["results"]["energy"]["mean"], found["dimension"]) == (
        pytest.approx(expected),
        basis.shape[1],
    )


def test_weights_within_a_sector_find_a_planted_order():
    for here in (config(L=4, J=0.8), config(name="toric-code", L=3)):
        space = space_of(here)
        weights = orders.weights(space, 1.0 * space.states[:, [0, 5, 9]].prod(axis=1))
        assert weights[3] > 0.5
        assert (weights.sum(), weights[4:].sum()) == pytest.approx((1, 0), abs=1e-9)
