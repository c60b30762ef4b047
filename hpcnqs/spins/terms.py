"""The terms in which a Hamiltonian or an observable is written."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hpcnqs.errors import InputError
from hpcnqs.lattices import Lattice
from hpcnqs.lattices.maps import Map

EXCHANGE = "ss"
XXZ = (EXCHANGE, "zz")
_LETTERS = "sxyz"


@dataclass(frozen=True, eq=False)
class Term:
    """Σ coupling × the same operator, over the rows of `sites`."""

    letters: str  # Pauli matrices, one for each site of a row; or `EXCHANGE`
    sites: np.ndarray  # [row, letter]
    couplings: np.ndarray  # [row]

    @property
    def conserves_sz(self) -> bool:
        return set(self.letters) <= {"s", "z"}


def exchange(bonds: ArrayLike, J: ArrayLike) -> Term:
    """Σ J Sᵢ·Sⱼ over pairs of sites, with S = 1/2. J is one number, or one for each bond."""
    return _term("exchange", EXCHANGE, bonds, J)


def pauli(letters: str, sites: ArrayLike, coupling: ArrayLike) -> Term:
    """A sum of products of Pauli matrices, as in pauli("zz", bonds, J) or pauli("x", sites, −h)."""
    letters = letters.lower()
    if not letters or set(letters) - set("xyz"):
        raise InputError(f"pauli: the letters must be x, y or z, not {letters!r}")
    if letters.count("y") % 2:
        raise InputError(f"pauli: {letters!r} is imaginary; write that as a NetKet operator")
    return _term("pauli", letters, sites, coupling)


def xxz(bonds: ArrayLike, J: ArrayLike, delta: float) -> list[Term]:
    """Σ J (SˣᵢSˣⱼ + SʸᵢSʸⱼ + delta SᶻᵢSᶻⱼ)."""
    anisotropy = [pauli("zz", bonds, np.multiply(J, (delta - 1) / 4))] if delta != 1 else []
    return [exchange(bonds, J), *anisotropy]


def xxz_bonds(terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bonds of the exchanges and zz strings, with the couplings in the plane and along z."""
    found: dict[frozenset[int], tuple[list[int], float, float]] = {}
    for term in (term for term in terms if term.letters in XXZ):
        in_plane, along_z = (1, 1) if term.letters == EXCHANGE else (0, 4)
        for ends, coupling in zip(term.sites.tolist(), term.couplings.tolist(), strict=True):
            bond, J, Jz = found.get(frozenset(ends), (ends, 0.0, 0.0))
            found[frozenset(ends)] = bond, J + in_plane * coupling, Jz + along_z * coupling
    bonds, Js, Jzs = ([each[column] for each in found.values()] for column in range(3))
    return np.array(bonds, int).reshape(-1, 2), np.array(Js), np.array(Jzs)


def _term(function: str, letters: str, sites: ArrayLike, coupling: ArrayLike) -> Term:
    rows, couplings = np.asarray(sites), np.asarray(coupling)
    if rows.size == 0 or (rows.ndim < 2 and len(letters) == 1):
        rows = rows.reshape(-1, len(letters))
    if rows.shape[1:] != (len(letters),) or (rows.size and rows.dtype.kind not in "iu"):
        raise InputError(f"{function}: needs a list with {len(letters)} site number(s) an entry")
    if couplings.dtype.kind not in "iuf" or couplings.shape not in ((), (len(rows),)):
        raise InputError(f"{function}: needs one real coupling, or one for each of {len(rows)}")
    return Term(letters, rows.astype(int, copy=False), np.full(len(rows), couplings, float))


def check(terms: Sequence[Term], sites: int, key: str) -> None:
    if not (isinstance(terms, list | tuple) and all(isinstance(term, Term) for term in terms)):
        raise InputError(f"{key}: terms() must return a list of exchange(...) and pauli(...)")
    if not any(len(term.sites) for term in terms):
        raise InputError(f"{key}: has no terms")
    for term in terms:
        if (outside := term.sites[(term.sites < 0) | (term.sites >= sites)]).size:
            raise InputError(f"{key}: has a term on site {outside[0]}, not from 0 to {sites - 1}")
        if (twice := (np.diff(np.sort(term.sites), axis=1) == 0).any(axis=1)).any():
            raise InputError(f"{key}: has a term on a site twice: {term.sites[twice][0].tolist()}")
        if not np.isfinite(term.couplings).all():
            raise InputError(f"{key}: has a coupling that is not finite")


def _numbers(sites: int) -> np.ndarray:
    """One for each letter and site. NumPy never changes this legacy generator's stream."""
    return np.random.RandomState(0).uniform(1, 2, (len(_LETTERS), sites))


def _summands(terms: Sequence[Term], numbers: np.ndarray) -> np.ndarray:
    """With numbers in place of the operators. Unequal operators then have unequal sums."""
    return np.concatenate(
        [
            term.couplings * numbers[[*map(_LETTERS.index, term.letters)], term.sites].prod(axis=1)
            for term in terms
        ]
    )


def commute(terms: Sequence[Term], lattice: Lattice, g: Map) -> bool:
    numbers = _numbers(lattice.sites)
    moved = numbers[:, lattice.sources(g)]
    if g.flip:
        moved[[_LETTERS.index("y"), _LETTERS.index("z")]] *= -1
    before, after = _summands(terms, numbers), _summands(terms, moved)
    return bool(abs(before.sum() - after.sum()) <= 1e-13 * abs(before).sum())


def fingerprint(terms: Sequence[Term], sites: int) -> str:
    """Equal for equal sums of terms, in whatever order they are written."""
    total = math.fsum(_summands(terms, _numbers(sites)))
    return hashlib.sha256(f"{sites} {total:.10g}".encode()).hexdigest()[:16]
