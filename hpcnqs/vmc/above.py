"""Keep a state orthogonal to lower levels, by changing the forces that it feels.

Write ψ = cφ + the rest, where φ is a lower level. Descent makes c grow, so the part of the force
along φ is reversed. That part is (E_φ − E)c, and has as little noise as the local energy. It fades
where ψ is nearly φ, so a penalty pushes too, but only on an overlap that stands out of its noise.
"""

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


def overlaps(p: np.ndarray, log_psi: np.ndarray, log_lower: np.ndarray) -> np.ndarray:
    """|⟨φ|ψ⟩| of each lower level [level, sample], less what noise can explain."""
    return abs(_clear_overlaps(p, _unit_vectors(p, log_psi, log_lower)))


def _clear_overlaps(p: np.ndarray, phi: np.ndarray) -> np.ndarray:
    found = p @ phi.conj()
    error = np.linalg.norm(p[:, None] * (phi.conj() - found / 2 * (1 + abs(phi) ** 2)), axis=0)
    return found * np.maximum(1 - _CLEAR * error / np.maximum(abs(found), 1e-300), 0)


def repelled(
    p: np.ndarray, energies: np.ndarray, log_psi: np.ndarray, log_lower: np.ndarray, penalty: float
) -> np.ndarray:
    """What takes the place of the local energies in the forces."""
    phi = _unit_vectors(p, log_psi, log_lower)
    along = (p * (energies - p @ energies)) @ phi.conj()
    return energies + phi @ (penalty * _clear_overlaps(p, phi) - 2 * along)
