"""The operator that a list of terms stands for."""

from collections.abc import Sequence

import numpy as np

from hpcnqs.lattices import Lattice
from hpcnqs.spins.basis import Basis
from hpcnqs.spins.operators import Exchange, Operator, Space, Sum
from hpcnqs.spins.pauli import Pauli
from hpcnqs.spins.sz_space import SzSpace
from hpcnqs.spins.terms import EXCHANGE, Term


def operator(terms: Sequence[Term], lattice: Lattice, space: Space, basis: Basis) -> Operator:
    exchanges = [term for term in terms if term.letters == EXCHANGE and len(term.sites)]
    if not (exchanges and isinstance(space, SzSpace)):
        return Pauli.of(terms, lattice, basis).within(space)
    # As Pauli strings, XX and YY would each cost an amplitude.
    bonds = np.concatenate([term.sites for term in exchanges])
    couplings = np.concatenate([term.couplings for term in exchanges])
    found = Exchange(lattice.sites, space.sz, bonds, couplings)
    others = [term for term in terms if term.letters != EXCHANGE and term.couplings.any()]
    return Sum(found, operator(others, lattice, space, basis)) if others else found
