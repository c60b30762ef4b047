"""From a table's rows to extrapolations, crossings, phase boundaries and plateaus."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcnqs.reports.fits.boundaries import boundaries
from hpcnqs.reports.fits.crossings import crossings
from hpcnqs.reports.fits.fit import Fit
from hpcnqs.reports.fits.gaps import gaps
from hpcnqs.reports.fits.level_crossings import level_crossings
from hpcnqs.reports.fits.limits import limits
from hpcnqs.reports.fits.magnetisation import Magnetisation, magnetisations
from hpcnqs.reports.fits.peaks import at_one_peak
from hpcnqs.reports.fits.states import PooledState, states
from hpcnqs.reports.rows import Row


@dataclass(frozen=True)
class Analysis:
    states: list[PooledState]
    levels: list[PooledState]  # the states, and their further levels
    gaps: list[PooledState]
    magnetisations: list[Magnetisation]
    fits: list[Fit]
    left_out: list[tuple[str, str]]  # a run's name, and why


def analyse(rows: Sequence[Row]) -> Analysis:
    kept, left_out = states(rows)
    levels = [level for state in kept for level in (state, *state.further_levels())]
    paired, unpaired = gaps(levels)
    given = [level for level in levels if level.quoted("gap")]
    fits = [*limits([*dict.fromkeys([*kept, *given]), *paired]), *unpaired, *crossings(kept)]
    fits = list(map(at_one_peak, fits))
    curves = list(magnetisations(kept))
    fits += [*boundaries(fits), *level_crossings(levels)]
    fits += [plateau for curve in curves for plateau in curve.plateaus()]
    return Analysis(kept, levels, given + paired, curves, fits, left_out)
