"""Tables with a planted answer."""

import itertools

import numpy as np

from hpcnqs.reports.fits import analyse
from hpcnqs.reports.rows import along_the_sweep, row
from hpcnqs.reports.spreadsheet import as_csv

ETA, GAP, J_NEEL, J_PLAQUETTE = 0.3, 0.05, 0.812, 0.783
SIZES, COUPLINGS, DEPTHS = (6, 8, 10, 12, 14), (0.76, 0.78, 0.8, 0.82, 0.84), (2, 4, 8)


def energy(J):
    return -0.4487 - 0.68 * (J - 0.8)


def m2_limit(J):
    return max(0.0, 0.9 * (J - 0.81))


def drift(L):
    """Makes lines of slope L cross at J_c + 0.4/(L₁ + L₂), which is linear in 1/L_m."""
    return 0.4 * L


def truth(L, J, layers, sz):
    """Each result as (mean, error). Depth leaves a bias in 1/layers, as the variance does."""
    bias = 1 / layers
    total = L * L * (energy(J) - 0.1 / L**2 + 6e-4 * bias) + sz * (GAP + 1.5 / L + 2 / L**2)
    results = {
        "energy_per_site": (total / L**2, 5e-6),
        "variance": (L * L * 2e-3 * bias, 2e-5 * L * L),
    }
    if sz == 0:
        results |= {
            "m2": (m2_limit(J) + 0.5 / L + 0.3 / L**2 + 4e-3 * bias, 1e-4),
            "m_p": (0.8 * L ** -(1 + ETA) - 2e-3 * bias, 1e-4),
            "r_neel": (0.5 + 0.02 * (L * L * (J - J_NEEL) - drift(L)), 5e-4),
            "r_plaquette": (0.5 - 0.3 * np.tanh(L * (J - J_PLAQUETTE)), 5e-4),
        }
    return results


def table(seed=0, sizes=SIZES, couplings=COUPLINGS, depths=DEPTHS, noise=1.0):
    random, lines = np.random.default_rng(seed), []
    for L, J, layers, sz in itertools.product(sizes, couplings, depths, (0, 1)):
        if sz == 0 or J == 0.8:
            cells = {"model.L": L, "model.J": J, "ansatz.layers": layers, "sector.sz": sz}
            cells["parameters"] = 33000 * layers + 40 * L * L
            for name, (mean, error) in truth(L, J, layers, sz).items():
                cells |= {
                    name: float(mean + noise * error * random.normal()),
                    f"{name}_error": error,
                }
            lines.append(cells)
    return lines


def analysed(lines):
    return analyse(along_the_sweep([row(c, f"row {n}") for n, c in enumerate(lines, 1)]))


def fits(lines):
    return [fit.as_dict() for fit in analysed(lines).fits]


def find(entries, kind, quantity, **where):
    """The one entry of a kind, made or skipped, whose `where` has these keys' last parts."""
    (entry,) = [
        entry
        for entry in entries
        if (entry.get("fit", entry["kind"]), entry["quantity"]) == (kind, quantity)
        and where.items() <= {k.rpartition(".")[2]: v for k, v in entry["where"].items()}.items()
    ]
    return entry


def write(path, lines):
    names = list(dict.fromkeys(name for cells in lines for name in cells))
    path.write_bytes(as_csv([names, *([cells.get(name) for name in names] for cells in lines)]))
    return path
