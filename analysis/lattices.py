"""Default runs on clusters whose energies are known, and NetKet's example given the same time.

Each config has only [model]. Times are CPU seconds, and include compiling and measuring.
The known energies are those of VarBench, and of cond-mat/0605464 for Shastry-Sutherland.
"""

import argparse
import tempfile
import time
from typing import Any

import netket_examples

import hpcnqs
from hpcnqs.calculation.resolve import model_of
from hpcnqs.config import read

TILTED = {"name": "shastry-sutherland", "periods": [[4, 4], [4, -4]]}
# The model, and its total energy where it is too large for `hpcnqs.exact`.
CASES: dict[str, tuple[dict[str, Any], float | None]] = {
    "chain-20": ({"lattice": "chain", "L": 20}, -35.6175461195 / 4),
    "open-chain-20": ({"lattice": "chain", "L": 20, "boundary": "open"}, -34.7298933376 / 4),
    "square-16": ({"L": 4}, None),
    "j1-j2-16": ({"L": 4, "J2": 0.5}, None),
    "j1-j2-24": ({"extent": [4, 6], "J2": 0.5}, -50.1623937953 / 4),
    "triangular-16": ({"lattice": "triangular", "L": 4}, None),
    "kagome-18": ({"lattice": "kagome", "extent": [3, 2]}, None),
    "kagome-cylinder-18": (
        {"lattice": "kagome", "extent": [2, 3], "boundary": ["open", "periodic"], "J2": 0.1},
        None,
    ),
    "tilted-xxz-17": ({"periods": [[4, 1], [-1, 4]], "J3": 0.3, "delta": 0.6}, None),
    "two-plaquettes-20": (
        {"name": "shastry-sutherland", "periods": [[4, 2], [-2, 4]], "J": 0.75, "J_b": 0.6},
        None,
    ),
    "triangular-36": ({"lattice": "triangular", "L": 6}, -80.6937689612 / 4),
    "kagome-36": ({"lattice": "kagome", "periods": [[4, -2], [2, 2]]}, -0.4383765 * 36),
    "j2-0.4": ({"L": 6, "J2": 0.4}, -76.2832808280 / 4),
    "j2-0.5": ({"L": 6, "J2": 0.5}, -72.5485901603 / 4),
    "j2-0.6": ({"L": 6, "J2": 0.6}, -71.0263574677 / 4),
    "j2-1": ({"L": 6, "J2": 1.0}, -102.8679023150 / 4),
    "tilted-0.68": (TILTED | {"J": 0.68}, -0.376271689 * 32),
    "tilted-0.7": (TILTED | {"J": 0.7}, -0.386720856 * 32),
}
# The wave vector of the classical order in units of π, where it is not Néel's.
ORDERS = {"j2-1": (1, 0), "triangular-36": (4 / 3, 0), "kagome-36": (8 / 3, 0)}


def config(name: str) -> dict[str, Any]:
    return {"model": {"name": "heisenberg"} | CASES[name][0]}


def exact_energy(name: str) -> float:
    if known := CASES[name][1]:
        return known
    return hpcnqs.exact(config(name), ["measure.observables=[]"])["results"]["energy"]["mean"]


def relative(result: dict[str, float], exact: float) -> str:
    return f"{1 - result['mean'] / exact:.1e} ± {result['error'] / abs(exact):.0e}"


def ours(name: str, out: str) -> float:
    exact, begun = exact_energy(name), time.process_time()
    run = hpcnqs.run(config(name), out, quiet=True)
    seconds, results = time.process_time() - begun, run.results
    print(
        f"{name}: hpcnqs {relative(results['energy'], exact)}, its limit "
        f"{relative(results['energy_limit'], exact)}, {seconds:.0f} s",
        *run.warnings,
        flush=True,
    )
    return seconds


def peer(name: str, example: str, seconds: float) -> None:
    model, order = model_of(read(config(name))), ORDERS.get(name, (1, 1))
    energy, steps, spent = netket_examples.train(example, model, order, seconds)
    error = relative(energy, exact_energy(name))
    print(f"{name}: NetKet's {example} {error}, {spent:.0f} s, {steps} steps", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--out", help="a folder to keep the runs in")
    parser.add_argument(
        "--netket", nargs="+", default=[], choices=netket_examples.SETTINGS, help="for 36 sites"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in given.cases or CASES:
            spent = ours(case, f"{given.out or scratch}/{case}")
            for example in given.netket:
                peer(case, example, spent)
