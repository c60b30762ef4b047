import numpy as np
import pytest

from hpcnqs.lattices import symmetry
from tests import support

ALL = ["translation", "rotation", "reflection", "spin-flip"]


@pytest.mark.parametrize("prior", ["marshall", "dimer"])
def test_the_projected_state_carries_its_characters(prior):
    characters = {"rotation": "-1", "reflection": "1", "spin-flip": "-1"}
    changes = {"model.L": 6, "stages.1.symmetry": ALL, "sector": {}}
    problem, state = support.problem_and_state(changes, characters, prior)
    spins, cells = state.chains, list(np.ndindex(6, 6))
    turned = spins[:, [(1 - y) % 6 * 6 + x for x, y in cells]]
    mirrored = spins[:, [(y + 1) % 6 * 6 + (x - 1) % 6 for x, y in cells]]
    psi, *moved = np.exp(
        support.log_psi(problem, state, np.array([spins, turned, mirrored, -spins]))
    )
    np.testing.assert_allclose(moved / psi, np.broadcast_to([[-1], [1], [-1]], (3, 25)), atol=1e-9)


@pytest.mark.parametrize(
    ("L", "patch", "momentum", "terms"),
    [(6, 2, [0, 1], 2), (6, 2, [1, 1], 2), (8, 4, [1, 0], 8), (12, 6, [1, 0], 18)],
)
def test_projection_on_the_little_group_keeps_the_momentum(L, patch, momentum, terms):
    changes = {"model.L": L, "ansatz.patch": patch, "stages.0.symmetry": ALL[:3]}
    problem, state = support.problem_and_state(
        changes | {"sector": {"sz": 1, "momentum": momentum}}
    )
    for label, generator in problem.config.generators().items():
        turn = problem.group(state.characters).allowed(generator)[-1]
        state.characters[label] = symmetry.character_name(turn)
    assert problem.wave_function(state).projection.terms == terms
    grids, shifts = state.chains.reshape(-1, L, L), np.array([(0, 0), (2, 0), (0, 2)])
    moved = np.array([np.roll(grids, R, axis=(1, 2)).reshape(-1, L * L) for R in shifts])
    psi = np.exp(support.log_psi(problem, state, moved))
    assert (abs(psi) > 0).all()
    np.testing.assert_allclose(
        psi, np.exp(2j * np.pi * shifts @ momentum / L)[:, None] * psi[0], 1e-9
    )


def test_terms_that_cancel_are_a_zero_of_psi_and_never_a_nan():
    problem, state = support.problem_and_state(characters={"rotation": "i"})
    neel = np.int8([[(-1) ** (x + y) for x, y in np.ndindex(4, 4)]])
    projected = problem.wave_function(state)(problem.prepared(state), neel)
    assert projected.log_psi.real == projected.log_weight == -np.inf
    assert not np.asarray(projected.shares).any()
