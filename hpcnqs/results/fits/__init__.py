"""From a table's rows to the ViT paper's extrapolations and phase boundaries."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcnqs.results.fits.boundaries import boundaries
from hpcnqs.results.fits.crossings import crossings
from hpcnqs.results.fits.fit import Fit
from hpcnqs.results.fits.gaps import gaps
from hpcnqs.results.fits.limits import limits
from hpcnqs.results.fits.states import State, states
from hpcnqs.results.rows import Row


@dataclass(frozen=True)
class Analysis:
    states: list[State]
    gaps: list[State]
    fits: list[Fit]
    left_out: list[tuple[str, str]]  # a run's name, and why


def analyse(rows: Sequence[Row]) -> Analysis:
    kept, left_out = states(rows)
    paired, unpaired = gaps(kept)
    fits = [*limits(kept + paired), *unpaired, *crossings(kept)]
    fits += list(boundaries(fits))
    given = [state for state in kept if "gap" in state.values]
    return Analysis(kept, given + paired, fits, left_out)
