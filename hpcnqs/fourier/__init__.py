"""Functions of spins as polynomials: the Boolean Fourier analysis of the correlator paper.

A function of N spins is an array of 2^N values, in which bit i of the index is 1 where spin i is
−1. An array of coefficients has bit i set where the correlator holds spin i.
"""

from hpcnqs.fourier.encodings import lagrange_basis, lagrange_expansion, one_hot_expansion
from hpcnqs.fourier.trees import (
    Branch,
    decision_tree,
    indicator,
    paths,
    ranks,
    restricted_polynomial,
    shortest_path,
)
from hpcnqs.fourier.walsh import (
    coefficients,
    conditional_spectra,
    configurations,
    largest,
    walsh_hadamard,
    weight_by_order,
)

__all__ = [
    "Branch",
    "coefficients",
    "conditional_spectra",
    "configurations",
    "decision_tree",
    "indicator",
    "lagrange_basis",
    "lagrange_expansion",
    "largest",
    "one_hot_expansion",
    "paths",
    "ranks",
    "restricted_polynomial",
    "shortest_path",
    "walsh_hadamard",
    "weight_by_order",
]
