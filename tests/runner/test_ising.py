"""The Ising model with no network named, against a matrix written without the package."""

import functools

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from hypothesis import given
from hypothesis import strategies as st

import hpcnqs
from hpcnqs.calculation.resolve import resolve
from hpcnqs.config import read


@functools.cache
def ground_energy(L, J, h, boundary="periodic"):
    rows, grid = np.arange(2 ** (L * L)), np.arange(L * L).reshape(L, L)
    spins = 1 - 2 * (rows[:, None] >> np.arange(L * L) & 1)
    starts = range(boundary == "open", L)
    bonds = [(g[x, y], g[x - 1, y]) for g in (grid, grid.T) for x in starts for y in range(L)]
    H = scipy.sparse.diags_array(J * sum(spins[:, i] * spins[:, j] for i, j in bonds) * 1.0)
    for i in range(L * L):
        H = H + scipy.sparse.csr_array((np.full(len(rows), -h), (rows, rows ^ 1 << i)))
    return scipy.sparse.linalg.eigsh(H, 1, which="SA")[0][0]


def run(out, overrides=(), **model):
    return hpcnqs.run({"model": {"name": "ising"} | model}, out, overrides, quiet=True)


@pytest.mark.parametrize(
    "model",
    [
        {"L": 3, "J": 1, "h": -2},
        {"L": 3, "J": 1, "h": 0.5},
        {"L": 3, "J": -1e-6, "h": 3e-6},
        {"L": 3, "J": 1, "h": -2, "basis": "x", "boundary": "open", "rotate": "z"},
        *(
            pytest.param({"L": L, "J": J, "h": h}, marks=pytest.mark.slow)
            for L in (3, 4)
            for J in (1, -1)
            for h in (0, 1, 2, -2, 3, 5)
        ),
    ],
    ids=str,
)
def test_the_default_ends_within_a_thousandth(tmp_path, model):
    exact = ground_energy(model["L"], model["J"], model["h"], model.get("boundary", "periodic"))
    done = run(tmp_path, **model)
    assert -1e-9 < 1 - done.results["energy"]["mean"] / exact < 1e-3
    assert done.results["ground_energy"]["mean"] == pytest.approx(exact)
    assert done.warnings == []


@pytest.mark.parametrize("name", ["rbm", pytest.param("vit", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_the_fields_sign_changes_no_sampled_energy(tmp_path, name):
    short = {"ansatz": {"name": name, "dim": 4}, "precision": "float64", "measure.samples": 64}
    short["measure.lanczos"] = False
    short |= {"sampling": {"exact": False, "samples": 16}, "stages": [{"steps": 4}]}
    up, down = (run(tmp_path / str(h), short, L=4, J=-1, h=h) for h in (2, -2))
    np.testing.assert_allclose(up.history["energy"], down.history["energy"])
    assert up.results["energy"] == pytest.approx(down.results["energy"])


@given(
    st.sampled_from([-1, 1]),
    st.sampled_from([-2, 0, 2]),
    st.sampled_from(["z", "x"]),
    st.sampled_from(["none", "x", "z"]),
    st.sampled_from([2, 3]),
)
def test_the_prior_makes_every_flip_lower_the_energy(J, h, basis, rotate, L):
    model = {"name": "ising", "L": L, "J": J, "h": h, "basis": basis, "rotate": rotate}
    config = resolve(read({"model": model | {"boundary": "open"}}))
    (prior,), space = config.priors(), config.model.space(config.sector)
    sign = (-1) ** ((space.states > 0) & config.model.prior_mask(prior)).sum(axis=1)
    H = sign[:, None] * config.model.hamiltonian(config.sector).matrix(space).toarray() * sign
    assert (np.triu(H, 1) <= 0).all()


def test_models_of_one_sign_refuse_a_negative_coupling():
    for name in ("shastry-sutherland", "toric-code"):
        with pytest.raises(hpcnqs.InputError, match=r"model\.J: must not be negative"):
            resolve(read({"model": {"name": name, "L": 4, "J": -1}}))
