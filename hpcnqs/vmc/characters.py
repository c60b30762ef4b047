"""How much of a state lies in each sector of a further symmetry."""

from collections.abc import Callable, Sequence

import numpy as np

from hpcnqs.lattices.symmetry import Group, Turn
from hpcnqs.vmc import stats


def sector_weights(
    log_network: Callable[[np.ndarray], np.ndarray],
    spins: np.ndarray,
    group: Group,
    larger: Sequence[Group],
    power: float,
    bins: int,
) -> list[stats.Estimate]:
    """⟨ψ|P|ψ⟩/⟨ψ|ψ⟩ for the projector P of each larger group, where ψ is projected on `group`.

    `spins` are samples of the unprojected |Ψ|^power, as [round, chain, N]. The larger groups differ
    only in their characters. For a generator of order two the weight is (1 ± ⟨g⟩)/2.
    """
    maps, (sources, signs, _) = list(larger[0].terms), larger[0].arrays()
    images = (spins[..., source] * sign for source, sign in zip(sources, signs, strict=True))
    logs = np.array([[log_network(batch) for batch in image] for image in images])
    own = [maps.index(g) for g in group.terms]
    top = logs[own].real.max(axis=0)
    top = np.where(np.isfinite(top), top, top.max())
    amplitudes = np.exp(logs - top)

    def projected(on: Group, rows: Sequence[int]) -> np.ndarray:
        turns = np.array([float(on.terms[maps[row]]) for row in rows])
        return np.tensordot(np.exp(-2j * np.pi * turns), amplitudes[rows], axes=1) / len(rows)

    psi = projected(group, own)
    norm = np.maximum((abs(amplitudes[own]) ** power).sum(axis=0), 1e-300)
    norm *= np.exp(np.minimum((2 - power) * (top.max() - top), 600))
    weights = stats.bin_by_chain((abs(psi) ** 2 / norm).sum(axis=0), bins)
    estimates = []
    for candidate in larger:
        overlap = (psi.conj() * projected(candidate, list(range(len(maps))))).real / norm
        sums = stats.bin_by_chain(overlap.sum(axis=0), bins)[:, None]
        estimates.append(stats.jackknife(sums, weights, lambda mean: mean[..., 0]))
    return estimates


def real_weight(log_psi: np.ndarray, log_weight: np.ndarray) -> tuple[float, Turn]:
    """The most of ψ that one overall phase makes real, and that part's χ in ψ* = χψ."""
    w = np.exp(log_weight - log_weight.max())
    overlap = (w * np.exp(-2j * log_psi.imag)).sum() / w.sum()
    degrees = round(np.nan_to_num(np.angle(overlap, deg=True)))
    return (1 + abs(overlap)) / 2, Turn(degrees, 360) % 1
