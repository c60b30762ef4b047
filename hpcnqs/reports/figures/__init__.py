"""Every figure that the data supports, and for the others what they need."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

import matplotlib.style

from hpcnqs.reports.figures import (
    clusters,
    correlations,
    correlators,
    couplings,
    field,
    network,
    phases,
    scaling,
    spectrum,
    training,
)
from hpcnqs.reports.figures.canvas import STYLE, Missing, Plot, Study
from hpcnqs.reports.fits import Analysis
from hpcnqs.reports.physics import Physics, describe
from hpcnqs.reports.source import Source

MAX_MODELS = 3
Figures = dict[str, tuple[str, Callable[[Study], Plot]]]
CORRELATOR_FIGURES: Figures = {
    "training-curves": ("Training curves over their floors", correlators.training_curves),
    "decision-tree": ("Decision tree", correlators.decision_tree),
    "spanning-tree": ("Spanning tree", correlators.spanning_tree),
}
FIGURES: Figures = {
    "phase-diagram": ("Phase diagram", phases.phase_diagram),
    "size-scaling": ("Order parameters against size", scaling.order_scaling),
    "correlation-ratios": ("Correlation ratios", phases.ratios),
    "order": ("Order at the peak of S(k)", couplings.order),
    "fidelity": ("Fidelity", couplings.fidelity),
    "gap": ("Gap against the coupling", couplings.gap),
    "levels": ("Levels and their crossings", couplings.levels),
    "magnetisation": ("Magnetisation curve", field.magnetisation),
    "energy-scaling": ("Energy against size", scaling.energy_scaling),
    "gap-scaling": ("Gap against size", scaling.gap_scaling),
    "dispersion": ("Dispersion", spectrum.dispersion),
    "extrapolations": ("Depth and variance", scaling.extrapolations),
    "accuracy": ("Accuracy against parameters", training.accuracy),
    "convergence": ("Convergence", training.convergence),
    "correlations": ("Correlations", correlations.real_space),
    "structure-factors": ("Structure factors", correlations.structure_factors),
    "brillouin-zone": ("S(k) on the Brillouin zone", clusters.brillouin_zone),
    "bond-energies": ("Bond energies", clusters.bond_energies),
    "dimer-correlations": ("Dimer correlations", clusters.dimer_correlations),
    "moments": ("Moments", clusters.moments),
    "attention": ("Attention maps", network.attention),
    "hidden-vectors": ("Hidden vectors", network.hidden_vectors),
    "lattice": ("Lattice", correlations.the_lattice),
}


@dataclasses.dataclass(frozen=True)
class Drawing:
    name: str  # of its files
    title: str
    text: str  # the caption or, without images, what the figure needs
    images: dict[str, bytes] = dataclasses.field(default_factory=dict)  # by suffix, with the data


def model_name(model: Physics) -> str:
    return describe({"model.name": model["model.name"]} | model.where())


def _study(model: Physics, analysis: Analysis, source: Source) -> Study:
    def its(things: list[Any]) -> list[Any]:
        return [each for each in things if each.physics.model == model]

    return Study(
        model,
        its(analysis.states),
        its(analysis.levels),
        its(analysis.gaps),
        its(analysis.magnetisations),
        its(analysis.fits),
        [run for run in source.stored if run.row.physics.model == model],
        [pair for pair in source.neighbours if pair.first.physics.model == model],
    )


def drawings(analysis: Analysis, source: Source, skipped: Collection[str]) -> Iterator[Drawing]:
    counts = Counter(state.physics.model for state in analysis.states)
    counts.update(run.row.physics.model for run in source.stored)
    models = sorted(counts, key=lambda model: (-counts[model], model.sort_key())) or [Physics(())]
    for number, model in enumerate(models[:MAX_MODELS], 1):
        study = _study(model, analysis, source)
        slug = re.sub(r"[^a-z0-9]+", "-", str(model["model.name"]))[:30]
        figures = CORRELATOR_FIGURES if model.model_class.studies_orders else FIGURES
        for name, (title, draw) in figures.items():
            file = name
            if len(models) > 1:
                title = f"{title}: {model_name(model)}"
                file = f"{name}-{number}-{slug}"
            if name in skipped:
                yield Drawing(file, title, "was switched off")
            else:
                yield _drawn(file, title, draw, study)
    for model in models[MAX_MODELS:]:
        why = f"needs a table of its own, since a report draws {MAX_MODELS} models at most"
        yield Drawing("", model_name(model), why)


def _drawn(name: str, title: str, draw: Callable[[Study], Plot], study: Study) -> Drawing:
    with matplotlib.style.context(["default", STYLE]):
        try:
            plot = draw(study)
        except Missing as missing:
            return Drawing(name, title, str(missing))
        return Drawing(name, title, plot.caption, plot.rendered())
