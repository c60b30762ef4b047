"""Keep a state orthogonal to lower levels, by changing the forces that it feels.

Write ψ = cφ + the rest, where φ is a lower level. Descent makes c grow, so the part of the force
along φ is reversed. That part is (E_φ − E)c, and has as little noise as the local energy. It fades
where ψ is nearly φ, so a penalty pushes too, but only on an overlap that stands out of its noise.
"""

from typing import NamedTuple

import numpy as np

_CLEAR = 3  # errors


def _unit_vectors(p: np.ndarray, log_psi: np.ndarray, log_lower: np.ndarray) -> np.ndarray:
    """φ/ψ as [sample, level], made orthonormal under the weights p."""
    seen = p > 0
    logs = log_lower[:, seen].T - log_psi[seen, None]
    ratios = np.exp(logs - np.maximum(logs.real.max(axis=0), -1e300))
    roots, found = np.sqrt(p[seen, None]), np.zeros(log_lower.T.shape, complex)
    found[seen] = np.linalg.qr(roots * ratios)[0] / roots
    return found


class Repelled(NamedTuple):
    energies: np.ndarray  # in place of the local energies, for the forces
    # On the energy. A state with some of a lower level then counts as worse than one without.
    surcharge: float
    overlap: float  # the largest, less what noise can explain


def repelled(
    p: np.ndarray, energies: np.ndarray, log_psi: np.ndarray, log_lower: np.ndarray, penalty: float
) -> Repelled:
    """From samples with weights p. `log_lower` is [level, sample]."""
    phi = _unit_vectors(p, log_psi, log_lower)
    c, force = p @ phi.conj(), (p * (energies - p @ energies)) @ phi.conj()
    error = np.linalg.norm(p[:, None] * (phi.conj() - c / 2 * (1 + abs(phi) ** 2)), axis=0)
    clear = c * np.maximum(1 - _CLEAR * error / np.maximum(abs(c), 1e-300), 0)
    surcharge = 2 * abs(force) @ abs(c) + penalty * abs(clear) @ abs(clear)
    return Repelled(energies + phi @ (penalty * clear - 2 * force), surcharge, abs(clear).max())
