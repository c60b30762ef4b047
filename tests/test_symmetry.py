import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hpcnqs import lattice, symmetry

sizes = st.sampled_from([4, 6, 8, 10, 12, 18])


def as_set(bonds):
    return {frozenset(bond) for bond in bonds.tolist()}


@given(sizes)
def test_dimers_cover_the_lattice_and_every_generator_keeps_the_bonds(L):
    dimers, nearest = lattice.dimer_bonds(L), lattice.nearest_bonds(L)
    assert sorted(dimers.ravel()) == list(range(L * L))
    assert len(as_set(nearest)) == 2 * L * L
    for corners in lattice.plaquettes(L)[lattice.empty_plaquettes(L)]:
        assert not {frozenset(corners[::2]), frozenset(corners[1::2])} & as_set(dimers)
    for maps in symmetry.generators(L, (0, 0), 2).values():
        for g in maps.values():
            assert as_set(g.sources(L)[dimers]) == as_set(dimers)
            assert as_set(g.sources(L)[nearest]) == as_set(nearest)


@given(sizes, st.sampled_from([1, 2]), st.data())
def test_allowed_characters_multiply_like_the_group(L, cell, data):
    momentum = data.draw(st.tuples(*[st.integers(0, L // 2 - 1)] * 2))
    group = symmetry.Group(L, 2, momentum)
    for maps in symmetry.generators(L, momentum, cell).values():
        for g in maps.values():
            if allowed := group.allowed(g):
                group = group.adding(g, data.draw(st.sampled_from(allowed)))
    sources, signs, characters = group.with_translations().arrays()
    known = {(s.tobytes(), sign): c for s, sign, c in zip(sources, signs, characters, strict=True)}
    for a, b in np.random.default_rng(0).integers(len(signs), size=(20, 2)):
        product = known[sources[a][sources[b]].tobytes(), signs[a] * signs[b]]
        assert abs(product - characters[a] * characters[b]) < 1e-12


@given(st.fractions(0, 1, max_denominator=72))
def test_a_characters_name_reads_back(turn):
    assert symmetry.character_turn(symmetry.character_name(turn % 1)) == turn % 1
