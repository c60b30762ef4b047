"""The built-in Hamiltonians, and the checks on a user's own."""

import numpy as np

from hpcnqs import lattice
from hpcnqs.config import Config
from hpcnqs.config.schema import Model
from hpcnqs.errors import InputError
from hpcnqs.physics import pauli
from hpcnqs.physics.flips import FlipSpace
from hpcnqs.physics.moves import Flips, Moves, Swaps
from hpcnqs.physics.operators import Exchange
from hpcnqs.physics.sector import Sector
from hpcnqs.physics.user_operator import UserOperator
from hpcnqs.symmetry import CONJUGATION, Map

Space = Sector | FlipSpace
DIMER_ENERGY = -0.375  # per site: an eigenvalue of the Shastry-Sutherland model at every J


def hamiltonian(model: Model, sz: int) -> Exchange | pauli.Pauli:
    """Eq. 1 with J' = 1, a square-lattice model, or one of the correlator paper's."""
    if not model.conserves_sz:
        return pauli.hamiltonian(model)
    L = model.L
    families = [(lattice.nearest_bonds(L), model.J)]
    if model.name == "shastry-sutherland":
        families.append((lattice.dimer_bonds(L), 1.0))
    if model.name == "j1-j2":
        families.append((lattice.diagonal_bonds(L), model.J2))
    bonds = np.concatenate([bonds for bonds, _ in families])
    couplings = np.concatenate([np.full(len(bonds), J) for bonds, J in families])
    return Exchange(model.sites, sz, bonds, couplings)


def space(config: Config) -> Space:
    if config.model.conserves_sz:
        return Sector(config.model.sites, config.sector.sz)
    return pauli.space(config.model, config.sector.winding)


def moves(config: Config, winding: list[int] | None = None) -> Moves:
    model = config.model
    if not model.conserves_sz:
        return Flips(pauli.moves(model, winding or config.sector.winding))
    # Dimers are among the pairs, or a dimer state would freeze.
    second = lattice.dimer_bonds if model.name == "shastry-sutherland" else lattice.diagonal_bonds
    return Swaps(np.concatenate([lattice.nearest_bonds(model.L), second(model.L)]))


def prior_sites(model: Model, prior: str) -> np.ndarray:
    if model.conserves_sz:
        return lattice.prior_sites(model.L, prior)
    return pauli.marshall_sites(model) if prior == "marshall" else np.zeros(model.sites, bool)


def plaquette_origins(model: Model) -> np.ndarray:
    return np.arange(model.sites) if model.cell == 1 else lattice.empty_plaquettes(model.L)


def check_user_hamiltonian(operator: UserOperator, config: Config) -> None:
    """The weighted estimators are right only if H has every symmetry that the state is given."""
    if not operator.conserves_sz():
        raise InputError("hamiltonian: must conserve Sz, because a run stays in one Sz sector")
    period = config.bare_group().period
    if not all(operator.commutes_with(Map(shift=s)) for s in ((period, 0), (0, period))):
        raise InputError(
            f"hamiltonian: the ViT is invariant under translations by {period} sites, and this "
            "operator is not. Number the sites x*L + y, or pass a module of your own"
        )
    broken = [label for label, g in config.generators().items() if not operator.commutes_with(g)]
    broken += [CONJUGATION] * (config.conjugates() and not operator.is_real())
    if broken:
        raise InputError(
            f"stages: the Hamiltonian does not commute with {', '.join(broken)}. "
            "List only its symmetries in the stages"
        )
