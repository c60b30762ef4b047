"""index.html: one file that needs no other, no network and no script."""

import base64
import struct
from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import Any

import jinja2

from hpcnqs.reports import published
from hpcnqs.reports.energies import Energies, concise
from hpcnqs.reports.figures import Drawing
from hpcnqs.reports.fits import Analysis
from hpcnqs.reports.fits.fit import Fit
from hpcnqs.reports.fits.states import PooledState, grouped
from hpcnqs.reports.physics import describe
from hpcnqs.reports.rows import Value
from hpcnqs.reports.source import Source

KINDS = {
    "boundary": "Coupling at which an order parameter vanishes",
    "crossing-limit": "Crossings at infinite size",
    "crossing": "Crossings of two sizes",
    "level-crossing-limit": "Level crossings at infinite size",
    "level-crossing": "Level crossings",
    "size": "Infinite size",
    "critical": "Exponent η of the critical form",
    "gap": "Gap at infinite size",
    "gap-times-L": "Δ·L at infinite size",
    "layers": "Infinite depth",
    "variance": "Zero variance",
}
_COLUMNS = {
    "energy_per_site": "E/N",
    "variance_per_site": "Var(H)/N",
    "m2": "m²",
    "m_p": "m_p",
    "r_neel": "R_Néel",
    "r_plaquette": "R_plaq",
    "order_parameter": "S(k_peak)/N",
    "correlation_ratio": "R",
    "total_spin_squared": "S²",
}


def page(source: Source, analysis: Analysis, table: Energies, drawings: Sequence[Drawing]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hpcnqs.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "short": _short, "image": _image}
    made = grouped((fit for fit in analysis.fits if fit.value), lambda fit: fit.kind)
    sizes = sorted({state.L for state in analysis.states if state.L})
    measured = {q for state in analysis.states for q in state.values}
    measured |= {q for run in source.stored for q in run.row.values}
    template = environment.get_template("index.html.j2")
    return template.render(
        source=source,
        analysis=analysis,
        sizes=sizes,
        used=sum(len(state.rows) for state in analysis.states),
        table=table,
        drawings=drawings,
        compared=list(_compared(analysis.states)),
        bounded=[state for state in analysis.states if _has_ground_energy(state)],
        fits={title: made[kind] for kind, title in KINDS.items() if kind in made},
        skipped=_skipped(analysis.fits),
        columns={q: heading for q, heading in _headings() if q in measured},
        has_limits=any(q.endswith("_limit") for q in measured),
        version=metadata.version("hpcnqs"),
    ).encode(errors="replace")


def _headings() -> Iterator[tuple[str, str]]:
    for quantity, heading in _COLUMNS.items():
        yield f"{quantity}_limit", f"{heading} limit"
        yield quantity, heading


def _has_ground_energy(state: PooledState) -> bool:
    ground = state.values.get("ground_energy")
    return "energy" in state.values and ground is not None and ground.mean != 0


def _number(value: Value | None) -> str:
    return concise(value).replace("-", "−") if value else ""


def _short(where: dict[str, Any]) -> str:
    return describe(where) or "all"


def _image(png: bytes) -> dict[str, Any]:
    (width,) = struct.unpack(">I", png[16:20])
    return {
        "src": f"data:image/png;base64,{base64.b64encode(png).decode()}",
        "width": width * 2 // 5,
    }


def _compared(states: Sequence[PooledState]) -> Iterator[dict[str, Any]]:
    """Our lowest energy of each system, beside each value that is known for it."""
    having = (state for state in states if "energy_per_site" in state.values)
    for (physics, L), here in grouped(having, lambda state: (state.physics, state.L)).items():
        best = min(here, key=PooledState.rank)
        ours = best.values["energy_per_site"]
        limit = best.limit("energy_per_site")
        for name, energy in published.references(physics, L):
            excess = (limit or ours).mean - energy
            yield {
                "where": physics.where(L),
                "layers": best.layers,
                "limit": limit,
                "ours": ours,
                "source": name,
                "theirs": Value(energy, None),
                "relative": f"{excess / abs(energy):+.1e}".replace("-", "−"),
                "below": name == published.EXACT
                and ours.mean < energy - 4 * (ours.error or 0) - 1e-6,
            }


def _skipped(fits: Sequence[Fit]) -> list[tuple[str, str, str, list[str]]]:
    """Fits that fail for one reason share a line."""
    groups = grouped((fit for fit in fits if not fit.value), lambda fit: (fit.kind, fit.reason))
    return [
        (
            KINDS[kind],
            ", ".join(dict.fromkeys(fit.quantity for fit in alike)),
            reason,
            list(dict.fromkeys(_short(fit.where) for fit in alike)),
        )
        for (kind, reason), alike in groups.items()
    ]
