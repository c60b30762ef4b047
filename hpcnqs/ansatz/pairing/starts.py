"""The pair functions that training begins from: random ones, and those of a smaller state."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnqs.ansatz.ansatz import Tree
from hpcnqs.ansatz.pairing import cell as cells
from hpcnqs.ansatz.pairing.recipe import least_cell
from hpcnqs.models import Model
from hpcnqs.spins.sector import ups
from hpcnqs.spins.terms import EXCHANGE

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config

_DISFAVOURED = 0.1  # the size of the pairs that a start does not favour
_IMAGINARY = 0.5  # of the real part
_SHARPNESS = 8  # the power of the couplings that singles out the strongest bonds
# Equal copies of a determinant feel equal forces, so noise must part them. It is a multiple of
# the local energy's spread, since a state that is nearly exact has nothing to gain from it.
_NOISE_A_SPREAD, _MOST_NOISE = 6, 0.4


def _decay(model: Model) -> np.ndarray:
    """1/r², in units of the shortest distance."""
    squares = model.distances() ** 2
    shortest = squares[squares > 1e-9].min()
    return shortest / np.maximum(squares, shortest)


def _favoured(model: Model, kind: str) -> np.ndarray:
    """From 0 to 1 for each pair."""
    lattice = model.lattice()
    if kind == "bonds":
        J = np.zeros((model.sites, model.sites))
        for term in model.terms():
            if term.letters == EXCHANGE:
                np.add.at(J, tuple(term.sites.T), np.maximum(term.couplings, 0))
        return ((J + J.T) / max((J + J.T).max(), 1e-300)) ** _SHARPNESS
    mask = lattice.checkerboard() if kind == "neel" else lattice.stripes()
    return (mask[:, None] != mask).astype(float)


def _normalised(pairs: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """So that a row of each f has length 1 on average, which gives the shift its meaning."""
    squares = abs(pairs) ** 2 @ np.bincount(numbers.ravel()) / len(numbers)
    return pairs / np.sqrt(squares)[:, None]


def _normal(random: np.random.Generator, shape: tuple[int, ...], imaginary: float) -> np.ndarray:
    return random.normal(size=shape) + 1j * imaginary * random.normal(size=shape)


def _numbers(config: "Config") -> np.ndarray:
    ansatz: Any = config.ansatz
    return cells.index(config.model.lattice(), tuple(ansatz.cell), ansatz.symmetric)


def _random_pairs(
    numbers: np.ndarray, size: np.ndarray, count: int, imaginary: float, random: np.random.Generator
) -> np.ndarray:
    """For so many determinants. `size` is that of each pair, as [N, N]."""
    sizes = cells.parameters(size[None], numbers).real
    return _normalised(sizes * _normal(random, (count, sizes.size), imaginary), numbers)


def _random_orbitals(config: "Config", imaginary: float, random: np.random.Generator) -> Tree:
    ansatz: Any = config.ansatz
    shape = (ansatz.determinants, config.model.sites, round(2 * abs(config.sector.sz)))
    orbitals = _normal(random, shape, imaginary) / np.sqrt(1 + imaginary**2)
    return {"orbitals": orbitals} if config.sector.sz else {}


def _noise(config: "Config") -> Tree:
    ansatz: Any = config.ansatz
    random = np.random.default_rng([config.seed, ansatz.determinants, *ansatz.cell])
    size = _decay(config.model)
    pairs = _random_pairs(_numbers(config), size, ansatz.determinants, 1, random)
    return {"pairs": pairs} | _random_orbitals(config, 1, random)


def fresh(config: "Config", start: str) -> Tree:
    """`start` is one of `ansatz.starts`, followed by a number where the list repeats it.

    It repeats with the least cell, since a larger random one would begin with domain walls.
    """
    ansatz: Any = config.ansatz
    kind, model = start.partition("-")[0], config.model
    random = np.random.default_rng([config.seed, *start.encode()])
    favoured, decay = _favoured(model, kind), _decay(model)
    if kind == "bonds":
        size = np.maximum(favoured, _DISFAVOURED * decay)
    else:
        size = decay * np.maximum(favoured, _DISFAVOURED)
    plain = cells.index(model.lattice(), least_cell(model, config.sector), ansatz.symmetric)
    f = _random_pairs(plain, size, 1, _IMAGINARY, random)[:, plain]
    pairs = np.repeat(cells.parameters(f, _numbers(config)), ansatz.determinants, axis=0)
    if pairs.size > plain.max() + 1:
        pairs += _DISFAVOURED * _noise(config)["pairs"]
    return {"pairs": pairs} | _random_orbitals(config, _IMAGINARY, random)


def grown(config: "Config", old: "Config", trained: Tree, spread: float) -> Tree:
    """The state of `old` in the shape of `config`. A smaller cell gets the mean of its copies."""
    now: Any = config.ansatz
    before: Any = old.ansatz
    lattice, old_lattice, numbers = config.model.lattice(), old.model.lattice(), _numbers(config)
    f = trained["pairs"][:, _numbers(old)]
    shared = math.gcd(now.cell[0], before.cell[0]), math.gcd(now.cell[1], before.cell[1])
    if lattice != old_lattice:
        repeating = cells.index(old_lattice, shared, before.symmetric)
        f = cells.parameters(f, repeating)[:, repeating]
        f = cells.on_lattice(f, old_lattice, lattice, shared)
    copies = np.arange(now.determinants) % before.determinants
    # Each old determinant keeps its share of the sum, however many copies it gets.
    counts, degree = np.bincount(copies), ups(lattice.sites, abs(config.sector.sz))
    scale = (counts.max() / counts[copies]) ** (1 / degree)
    kept = {"pairs": scale[:, None] * cells.parameters(f, numbers)[copies]}

    noise = _noise(config)
    if "orbitals" in noise:
        fits = trained.get("orbitals", np.zeros(0)).shape[1:] == noise["orbitals"].shape[1:]
        orbitals = trained["orbitals"][copies] if fits else noise["orbitals"]
        kept["orbitals"] = scale[:, None, None] * orbitals
    is_freer = list(shared) != now.cell or before.symmetric > now.symmetric
    if not is_freer and now.determinants <= before.determinants:
        return kept
    # In another sector, the state may have no weight but what the noise gives it.
    share = (
        min(_NOISE_A_SPREAD * spread, _MOST_NOISE) if config.sector == old.sector else _MOST_NOISE
    )
    sizes = {"pairs": np.sqrt((abs(f) ** 2).sum(axis=2).mean())}
    if "orbitals" in kept:
        sizes["orbitals"] = np.sqrt((abs(kept["orbitals"]) ** 2).mean())
    return {name: kept[name] + share * sizes[name] * noise[name] for name in kept}
