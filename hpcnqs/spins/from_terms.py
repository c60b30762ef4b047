"""The operator that a list of terms stands for."""

from collections.abc import Sequence

from hpcnqs.lattices import Lattice
from hpcnqs.spins.basis import Basis
from hpcnqs.spins.operators import Exchange, Operator, Space, Sum
from hpcnqs.spins.pauli import Pauli
from hpcnqs.spins.sz_space import SzSpace
from hpcnqs.spins.terms import EXCHANGE, XXZ, Term, xxz_bonds


def operator(terms: Sequence[Term], lattice: Lattice, space: Space, basis: Basis) -> Operator:
    has_exchanges = any(term.letters == EXCHANGE and len(term.sites) for term in terms)
    if not (has_exchanges and isinstance(space, SzSpace)):
        return Pauli.of(terms, lattice, basis).within(space)
    # As Pauli strings, XX and YY would each cost an amplitude.
    found = Exchange(lattice.sites, space.sz, *xxz_bonds(terms))
    others = [term for term in terms if term.letters not in XXZ and term.couplings.any()]
    return Sum(found, operator(others, lattice, space, basis)) if others else found
