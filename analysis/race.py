"""The 6×6 energy that tachys reaches with the ViT paper's protocol, and hpcnqs in far less time.

Both optimise the network of the benchmark's first case, one after the other. The time of tachys
leaves out its compilation, and ours counts the whole command. Neither counts the last measurement.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from benchmark import config, settings
from peers import Peer

import hpcnqs
from hpcnqs.calculation.resolve import resolve
from hpcnqs.config import read

PAPER = [  # in thousands of steps
    {"steps": 10},
    {"steps": 2, "symmetry": ["rotation"]},
    {"steps": 1, "symmetry": ["rotation", "reflection"]},
]
OURS = """
model = { L = 6, J = 0.8 }
ansatz = { dim = 24, layers = 2 }
sampling = { samples = 256, power = 1.6 }
optimizer.rate.end = 0.008
stages = [{ steps = 200 }, { steps = 370, symmetry = ["rotation", "reflection"], shift = 1e-3 }]
measure = { samples = 512, observables = [] }
"""
MEASURED = 2**14


def tachys(seconds: float, seed: int) -> None:
    peer = Peer(resolve(read(config("6x6", "float32") | {"seed": seed, "stages": PAPER})))
    options = settings("tachys", "6x6", search=False)[0]
    steps = [peer.tachys(stage, **options) for stage in range(len(PAPER))]
    lengths = np.array([stage.steps for stage in peer.config.stages])

    rate, peer.rate = peer.rate, 0.0  # compiles, thermalises and times without learning
    costs = [np.median(timeit.repeat(step, number=1, repeat=7)[2:]) for step in steps]
    peer.rate, taken, begun = rate, [0] * len(steps), time.perf_counter()
    ends = begun + seconds * np.cumsum(lengths * costs) / (lengths @ costs)
    for stage, (step, end) in enumerate(zip(steps, ends, strict=True)):
        while time.perf_counter() < end:
            step()
            taken[stage] += 1
    spent, peer.rate = time.perf_counter() - begun, 0.0

    means = np.array([steps[-1]() for _ in range(MEASURED // peer.config.sampling.samples)])
    bins = means.reshape(-1, 2).mean(1)  # successive steps are one sweep apart
    error = bins.std(ddof=1) / len(bins) ** 0.5
    print(f"tachys {spent:5.0f} s  {bins.mean():.5f} ± {error:.5f}  steps {taken}", flush=True)


def ours(seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path, out = Path(scratch, "race.toml"), Path(scratch, "run")
        path.write_text(f"seed = {seed}{OURS}")
        begun = time.perf_counter()
        command = [sys.executable, "-m", "hpcnqs", "run", str(path), "--out", str(out)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        spent = time.perf_counter() - begun
        energy = hpcnqs.measure(out, MEASURED, quiet=True).results["energy_per_site"]
    print(f"hpcnqs {spent:5.0f} s  {energy['mean']:.5f} ± {energy['error']:.5f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15, help="for tachys; 0 leaves it out")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    given = parser.parse_args()
    for each in given.seeds:
        ours(each)
        if given.minutes:
            tachys(60 * given.minutes, each)
