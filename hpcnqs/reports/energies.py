"""Table 1: ground-state energies by size and depth, with their limits."""

import math
import re
from dataclasses import dataclass

from hpcnqs.reports import published
from hpcnqs.reports.fits import Analysis
from hpcnqs.reports.fits.states import PooledState, grouped, ladder, surest
from hpcnqs.reports.physics import Physics, describe
from hpcnqs.reports.rows import Value, count_of_layers
from hpcnqs.reports.spreadsheet import as_csv

_LIMITS = {"layers": "infinite depth", "variance": "zero variance"}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


@dataclass(frozen=True)
class Line:
    physics: Physics
    L: int | None
    cells: dict[str, Value]  # energies per site, by heading


@dataclass(frozen=True)
class Energies:
    headings: list[str]
    lines: list[Line]

    def csv(self) -> bytes:
        keys = list(dict.fromkeys(key for line in self.lines for key in line.physics.where()))
        keys = [key for key in keys if key != "model.L"]  # a user's L that is no size is a setting
        names = [heading.replace(" ", "_") for heading in self.headings]
        header = [*keys, "model.L", *(name + end for name in names for end in ("", "_error"))]
        body = []
        for line in self.lines:
            cells = [*(line.physics[key] for key in keys), line.L or line.physics["model.L"]]
            for heading in self.headings:
                cells += line.cells.get(heading, (None, None))  # the mean and the error
            body.append(cells)
        return as_csv([header, *body])

    def latex(self) -> bytes:
        """One tabular a coupling, in plain LaTeX."""
        text = ["% Ground-state energies per site. Brackets hold the error of the last digits."]
        for physics, lines in grouped(self.lines, lambda line: line.physics).items():
            headings = [h for h in self.headings if any(h in line.cells for line in lines)]
            name = _latex_escaped(describe({"model.name": physics["model.name"]} | physics.where()))
            body = [
                [str(line.L or "")]
                + [f"${concise(line.cells[h])}$" if h in line.cells else "" for h in headings]
                for line in lines
            ]
            text += [
                rf"\begin{{tabular}}{{r{'l' * len(headings)}}}",
                rf"\multicolumn{{{1 + len(headings)}}}{{c}}{{{name}}} \\ \hline",
                " & ".join(["$L$", *headings]) + r" \\ \hline",
                *(" & ".join(cells) + r" \\" for cells in body),
                "\\hline\n\\end{tabular}\n",
            ]
        return "\n".join(text).encode()


def _latex_escaped(text: str) -> str:
    return re.sub(
        r"[\\~^<>|&%$#_{}]", lambda m: _LATEX.get(m[0], "\\" + m[0]), " ".join(text.split())
    )


def concise(value: Value) -> str:
    """−0.45051(15), with two digits of the error."""
    mean, error = value
    if not error or error < 1e-11:
        return f"{round(mean, 8) + 0:.8f}".rstrip("0").rstrip(".")
    digits = max(1 - math.floor(math.log10(float(f"{error:.2g}"))), 0)
    bracket = f"{error:.1f}" if digits == 1 else f"{error * 10**digits:.0f}"
    return f"{round(mean, digits) + 0:.{digits}f}({bracket})"


def _depth_heading(layers: int | None) -> str:
    return count_of_layers(layers) if layers else "energy"


def energies(analysis: Analysis) -> Energies:
    ground = [s for s in analysis.states if s.physics.is_ground and "energy_per_site" in s.values]
    limits = grouped(
        (fit for fit in analysis.fits if fit.kind in _LIMITS and fit.quantity == "energy_per_site"),
        lambda fit: (fit.physics, fit.L),
    )
    lines = []
    for (physics, L), here in grouped(ground, lambda state: (state.physics, state.L)).items():
        # The lowest energy at each depth, unless the limits rest on another network.
        shown = [*sorted(here, key=PooledState.rank, reverse=True), *ladder(here)]
        cells = {_depth_heading(state.layers): state.values["energy_per_site"] for state in shown}
        cells |= {_LIMITS[fit.kind]: fit.value for fit in limits[physics, L] if fit.value}
        if chosen := surest((s for s in here if s.limit("energy_per_site")), "energy_per_site"):
            cells["limit"] = chosen[1]
        exact = published.exact(physics, L)
        if exact is not None:
            cells[published.EXACT] = Value(exact, 0.0)
        lines.append(Line(physics, L, cells))
    depths = map(_depth_heading, sorted({state.layers or 0 for state in ground}))
    headings = ["limit", *depths, *_LIMITS.values(), published.EXACT]
    return Energies([h for h in headings if any(h in line.cells for line in lines)], lines)
