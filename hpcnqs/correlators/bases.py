"""Which orders a state holds, and in which basis it would need the lowest (Sec. VIII)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcnqs import fourier
from hpcnqs.correlators import orders
from hpcnqs.models.model import MAX_STATES, Model
from hpcnqs.spins.basis import Basis
from hpcnqs.spins.flip_space import FlipSpace
from hpcnqs.spins.operators import Space
from hpcnqs.spins.signs import sign
from hpcnqs.spins.sz_space import SzSpace

HELD = 0.999  # of the weight, by the order that a state is said to need
_BASES = (("z", "none"), ("z", "z"), ("x", "none"), ("x", "x"), ("mixed", "none"))
_SPECTRUM_SPINS = MAX_STATES.bit_length() - 1


def _entry(basis: str, rotate: str, space: str, weight: np.ndarray) -> dict[str, Any]:
    return {
        "basis": basis,
        "rotate": rotate,
        "space": space,
        "order": int(np.searchsorted(np.cumsum(weight), HELD)),
        "mean_order": float(weight @ np.arange(len(weight))),
        "weight": weight.tolist(),
    }


def _rotated(psi: np.ndarray, sublattice: np.ndarray, basis: Basis) -> np.ndarray:
    """From the physical Z basis into another."""
    index, chosen = np.arange(len(psi)), sublattice @ (1 << np.arange(len(sublattice)))
    if basis.rotate == "x":
        psi = psi[index ^ chosen]
    if basis.rotate == "z":
        psi = np.where(np.bitwise_count(index & chosen) % 2, -psi, psi)
    return fourier.walsh_hadamard(psi, np.flatnonzero(basis.in_x(sublattice)))


def _physical(psi: np.ndarray, sublattice: np.ndarray, basis: Basis) -> np.ndarray:
    """The inverse, up to a factor."""
    psi = fourier.walsh_hadamard(psi, np.flatnonzero(basis.in_x(sublattice)))
    return _rotated(psi, sublattice, Basis("z", basis.rotate))


def _within_sector(model: Model, space: Space, psi: np.ndarray) -> Iterator[dict]:
    """A network that is asked only about the sector need not vanish outside it."""
    if isinstance(space, SzSpace):
        marshall = sign(model.lattice().checkerboard(), space.states)
        for rotate, signs in (("none", 1), ("z", marshall)):
            yield _entry("z", rotate, "sector", orders.weights(space, signs * psi))
    elif model.has_gauss_law:
        yield _entry(*model.spin_basis, "sector", orders.weights(space, psi))


def _everywhere(model: Model, full: np.ndarray) -> Iterator[dict]:
    """Over all 2^N configurations; the state's own basis first."""
    sublattice = model.lattice().checkerboard()
    physical = _physical(full, sublattice, model.spin_basis)
    for basis in dict.fromkeys([model.spin_basis, *(Basis(*each) for each in _BASES)]):
        weight = fourier.weight_by_order(_rotated(physical, sublattice, basis))
        yield _entry(*basis, "all", weight)


def _dual(model: Model, space: Space, psi: np.ndarray) -> dict[str, Any]:
    """A correlator of the other basis is a configuration of this one (Eq. 34)."""
    weight = np.bincount((space.states < 0).sum(axis=1), abs(psi) ** 2, minlength=model.sites + 1)
    name, rotate = model.spin_basis
    return _entry("z" if name == "x" else "x", rotate, "all", weight)


def _largest(space: FlipSpace, psi: np.ndarray, top: int) -> list[dict[str, Any]]:
    """Scaled so that the squares of all coefficients add up to 1."""
    found = fourier.largest(psi * space.size**0.5, top)
    rows = [sum(1 << bit for bit in bits) for bits, _ in found]
    listed = []
    for spins, (_, coefficient) in zip(orders.shortest_products(space, rows), found, strict=True):
        coefficient *= int(space.origin[spins].prod())
        listed.append({"spins": spins, "real": coefficient.real, "imag": coefficient.imag})
    return listed


def analyse(model: Model, space: Space, psi: np.ndarray, top: int) -> dict[str, Any]:
    """psi is on the states of the space."""
    psi = psi / psi[np.argmax(abs(psi))]
    psi = np.real_if_close(psi / np.linalg.norm(psi))
    within = list(_within_sector(model, space, psi))
    document: dict[str, Any] = {"sites": model.sites, "states": space.size, "largest": []}
    if model.sites <= _SPECTRUM_SPINS:
        full = np.zeros(2**model.sites, psi.dtype)
        full[(space.states < 0) @ (1 << np.arange(model.sites))] = psi
        entries = [*_everywhere(model, full), *within]
        document["largest"] = _largest(FlipSpace.everything(model.sites), full, top)
        document["conditional"] = [
            fourier.weight_by_order(fourier.walsh_hadamard(spectrum)).tolist()
            for spectrum in fourier.conditional_spectra(full)
        ]
    else:
        entries = [*within, _dual(model, space, psi)]
    own = entries[0]
    if isinstance(space, FlipSpace) and model.has_gauss_law:
        own, document["largest"] = within[0], _largest(space, psi, top)
    entries.sort(key=lambda entry: (entry["order"], round(entry["mean_order"], 9)))
    return document | own | {"bases": entries}
