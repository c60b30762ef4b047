"""Exact diagonalisation, and expectation values summed over a whole sector."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from hpcnqs import lattice
from hpcnqs.config import Config, checks
from hpcnqs.config.schema import Model
from hpcnqs.errors import InputError
from hpcnqs.physics import floors, models, observables, orders
from hpcnqs.physics.flips import FlipSpace
from hpcnqs.physics.models import Space
from hpcnqs.physics.operators import Operator
from hpcnqs.physics.pauli import Pauli
from hpcnqs.physics.sector import Sector
from hpcnqs.physics.user_operator import NetKetOperator
from hpcnqs.store.records import Bins

_LEVELS = 8  # the largest degeneracy that Lanczos is asked to resolve


def matrix(operator: Operator, sector: Space) -> scipy.sparse.csr_array:
    """The operator within the sector. At fixed Sz, the matrix elements are NetKet's."""
    if isinstance(sector, FlipSpace):
        assert isinstance(operator, Pauli)
        return operator.matrix(sector)
    connected, blocks = NetKetOperator(operator.to_netket(), "operator").connected, []
    for states in np.array_split(sector.states, -(-sector.size * sector.sites**2 // 10**7)):
        targets, elements = map(np.asarray, connected(states))
        kept = (elements != 0) & (targets.sum(axis=-1) == 2 * sector.sz)
        where = (np.nonzero(kept)[0], sector.index(targets[kept]))
        blocks.append(scipy.sparse.csr_array((elements[kept], where), (len(states), sector.size)))
    return scipy.sparse.vstack(blocks, format="csr")


def lowest_level(config: Config, H: scipy.sparse.csr_array, sector: Sector) -> np.ndarray:
    """Orthonormal columns that span the lowest level with the config's momentum and characters."""
    basis = sector.symmetric_basis(checks.named_group(config))
    if (size := basis.shape[1]) == 0:
        raise InputError("sector.characters: no state of this sector has these characters")
    block = basis.conj().T @ H @ basis
    if size <= 500:
        energies, vectors = np.linalg.eigh(block.toarray())
    else:
        start = np.random.default_rng(0).normal(size=size)
        energies, vectors = scipy.sparse.linalg.eigsh(block, k=_LEVELS, which="SA", v0=start)
    return basis @ np.linalg.qr(vectors[:, energies - energies.min() < 1e-9 * abs(H).max()])[0]


def summed(
    model: Model,
    sector: Space,
    psi: np.ndarray,
    H: scipy.sparse.csr_array,
    names: Collection[str],
    own: Mapping[str, Operator],
    sign_rule: Sequence[int] = (),
) -> dict[str, Bins]:
    """One exact bin for each observable, averaged over the columns of psi.

    The built-in ones are taken after the sites of `sign_rule` have been turned back.
    """
    psi = psi / np.linalg.norm(psi)
    H_psi = H @ psi
    means: dict[str, Any] = {"energy": [np.vdot(psi, H_psi).real, 0, np.vdot(H_psi, H_psi).real]}
    physical = psi * (-1) ** (sector.states[:, list(sign_rule)] > 0).sum(axis=1, keepdims=True)
    if isinstance(sector, Sector) and {"spin", "total-spin"} & set(names):
        spin = _spin_correlation(model.L, sector, physical)
        both = {"spin": spin, "total-spin": [model.sites * spin.sum()]}
        means |= {name: both[name] for name in both if name in names}
    if isinstance(sector, Sector) and "plaquette" in names:
        means["plaquette"] = _plaquette_correlation(model, sector, physical)
    for name, operator in own.items():
        means[name] = [np.vdot(psi, matrix(operator, sector) @ psi).real]
    return {name: Bins(np.ones(1), np.array([m], float), sector.size) for name, m in means.items()}


def _spin_correlation(L: int, sector: Sector, psi: np.ndarray) -> np.ndarray:
    """S_i·S_j is half the exchange of i and j, less a quarter."""
    N = L * L
    pairs = np.full((N, N), 0.75)
    for i, j in zip(*np.triu_indices(N, 1), strict=True):
        moved = np.flatnonzero(sector.states[:, i] != sector.states[:, j])
        swapped = sector.states[moved]
        swapped[:, [i, j]] *= -1
        change = np.vdot(psi[moved], psi[sector.index(swapped)] - psi[moved]).real
        pairs[i, j] = pairs[j, i] = 0.25 + change / 2
    return np.take_along_axis(pairs, lattice.displaced(L), axis=1).mean(axis=0)


def _plaquette_correlation(model: Model, sector: Sector, psi: np.ndarray) -> np.ndarray:
    Q_psi = np.array(
        [
            (psi[sector.permuted(forward)] + psi[sector.permuted(backward)]).ravel() / 2
            for forward, backward in lattice.plaquette_cycles(model.L)
        ]
    )
    pairs = np.take_along_axis((Q_psi.conj() @ Q_psi.T).real, lattice.displaced(model.L), axis=1)
    return pairs[models.plaquette_origins(model)].mean(axis=0)


def diagonalise(
    config: Config, order: int | None = None, parity: str = "all", tree: str | None = None
) -> dict[str, Any]:
    """What a perfect run of this config would report; with `order`, a perfect C_order."""
    model, sector = config.model, models.space(config)
    H = matrix(models.hamiltonian(model, config.sector.sz), sector)
    facts: dict[str, Any] = {"sites": model.sites, "states": sector.size}
    if isinstance(sector, Sector) and order is None:
        level = lowest_level(config, H, sector)
        facts["degeneracy"] = level.shape[1]
    else:
        order = model.sites if order is None else order
        if isinstance(sector, Sector):
            floor = floors.at_fixed_sz(config, order, H, sector)
        else:
            floor = floors.of_pauli(config, order, parity, tree)
            facts["weight"] = orders.weights(sector, floor.psi)
        level = floor.psi[:, None]
        facts |= {"order": order, "parity": parity, "tree": tree, "dimension": floor.dimension}
    bins = summed(model, sector, level, H, config.measure.observables, {})
    results, correlations = observables.derive(model, bins)
    return facts | {"config": config.as_dict(), "results": results, "correlations": correlations}
