"""Which orders a state holds, and in which basis it would need the lowest (Sec. VIII)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcnqs import fourier, lattice
from hpcnqs.config import Config, checks
from hpcnqs.config.schema import Model
from hpcnqs.physics import models, orders, pauli
from hpcnqs.physics.flips import FlipSpace
from hpcnqs.physics.sector import Sector

HELD = 0.999  # of the weight, by the order that a state is said to need
_BASES = (("z", "none"), ("z", "z"), ("x", "none"), ("x", "x"), ("mixed", "none"))
_SPECTRUM_SPINS = checks.MAX_STATES.bit_length() - 1


def _entry(basis: str, rotate: str, space: str, weight: np.ndarray) -> dict[str, Any]:
    return {
        "basis": basis,
        "rotate": rotate,
        "space": space,
        "order": int(np.searchsorted(np.cumsum(weight), HELD)),
        "mean_order": float(weight @ np.arange(len(weight))),
        "weight": weight.tolist(),
    }


def _rotated(psi: np.ndarray, model: Model) -> np.ndarray:
    """From the physical Z basis into the model's."""
    index, chosen = np.arange(len(psi)), pauli.sublattice(model) @ (1 << np.arange(model.sites))
    if model.rotate == "x":
        psi = psi[index ^ chosen]
    if model.rotate == "z":
        psi = np.where(np.bitwise_count(index & chosen) % 2, -psi, psi)
    return fourier.walsh_hadamard(psi, np.flatnonzero(pauli.in_x_basis(model)))


def _physical(psi: np.ndarray, model: Model) -> np.ndarray:
    """The inverse, up to a factor."""
    psi = fourier.walsh_hadamard(psi, np.flatnonzero(pauli.in_x_basis(model)))
    return _rotated(psi, model.model_copy(update={"basis": "z"}))


def _within_sector(config: Config, space: models.Space, psi: np.ndarray) -> Iterator[dict]:
    """A network that is asked only about the sector need not vanish outside it."""
    model = config.model
    if isinstance(space, Sector):
        down = (space.states < 0) & lattice.prior_sites(model.L, "marshall")
        for rotate, sign in (("none", 1), ("z", 1 - 2 * (down.sum(axis=1) % 2))):
            yield _entry("z", rotate, "sector", orders.weights(space, sign * psi))
    elif model.has_gauss_law:
        yield _entry("x", model.rotate or "none", "sector", orders.weights(space, psi))


def _everywhere(model: Model, full: np.ndarray) -> Iterator[dict]:
    """Over all 2^N configurations; the state's own basis first."""
    physical = _physical(full, model)
    for basis, rotate in dict.fromkeys([(model.basis or "z", model.rotate or "none"), *_BASES]):
        other = _rotated(physical, model.model_copy(update={"basis": basis, "rotate": rotate}))
        yield _entry(basis, rotate, "all", fourier.weight_by_order(other))


def _dual(model: Model, space: models.Space, psi: np.ndarray) -> dict[str, Any]:
    """A correlator of the other basis is a configuration of this one (Eq. 34)."""
    weight = np.bincount((space.states < 0).sum(axis=1), abs(psi) ** 2, minlength=model.sites + 1)
    return _entry("z" if model.basis == "x" else "x", model.rotate or "none", "all", weight)


def _largest(space: FlipSpace, psi: np.ndarray, top: int) -> list[dict[str, Any]]:
    """Scaled so that the squares of all coefficients add up to 1."""
    found = fourier.largest(psi * space.size**0.5, top)
    rows = [sum(1 << bit for bit in bits) for bits, _ in found]
    return [
        {"spins": spins, "real": sign * c.real, "imag": sign * c.imag}
        for spins, (_, c) in zip(orders.shortest_products(space, rows), found, strict=True)
        for sign in [int(space.origin[spins].prod())]
    ]


def analyse(config: Config, psi: np.ndarray, top: int) -> dict[str, Any]:
    """psi is on the states of the config's space."""
    model, space = config.model, models.space(config)
    psi = psi / psi[np.argmax(abs(psi))]
    psi = np.real_if_close(psi / np.linalg.norm(psi))
    within = list(_within_sector(config, space, psi))
    document: dict[str, Any] = {"sites": model.sites, "states": space.size, "largest": []}
    if model.sites <= _SPECTRUM_SPINS:
        full = np.zeros(2**model.sites, psi.dtype)
        full[(space.states < 0) @ (1 << np.arange(model.sites))] = psi
        entries = [*_everywhere(model, full), *within]
        everything = FlipSpace(np.ones(model.sites, np.int8), np.eye(model.sites, dtype=bool))
        document["largest"] = _largest(everything, full, top)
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
