import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hpcnqs.calculation.resolve import model_of
from hpcnqs.config import read
from hpcnqs.lattices import symmetry
from hpcnqs.lattices.square import torus
from hpcnqs.models.shastry_sutherland import dimers

sizes = st.sampled_from([4, 6, 8, 10, 12, 18])


def space_group_of(L, name):
    return model_of(read({"model": {"name": name, "L": L, "J": 0.8}})).space_group


def as_set(bonds):
    return {frozenset(bond) for bond in bonds.tolist()}


@given(sizes)
def test_dimers_cover_the_lattice_and_every_generator_keeps_the_bonds(L):
    lattice, space_group = torus(L), space_group_of(L, "shastry-sutherland")
    pairs, nearest = dimers(lattice), lattice.bonds()
    assert sorted(pairs.ravel()) == list(range(L * L))
    assert len(as_set(nearest)) == 2 * L * L
    for corners in lattice.plaquettes()[lattice.checkerboard()]:
        assert not {frozenset(corners[::2]), frozenset(corners[1::2])} & as_set(pairs)
    for maps in space_group.generators((0, 0)).values():
        assert maps
        for g in maps.values():
            assert as_set(lattice.sources(g)[pairs]) == as_set(pairs)
            assert as_set(lattice.sources(g)[nearest]) == as_set(nearest)


@given(sizes, st.sampled_from(["heisenberg", "shastry-sutherland"]), st.data())
def test_allowed_characters_multiply_like_the_group(L, name, data):
    momentum = data.draw(st.tuples(*[st.integers(0, L // 2 - 1)] * 2))
    space_group = space_group_of(L, name)
    group = space_group.group(momentum, (2, 2))
    for maps in space_group.generators(momentum).values():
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
