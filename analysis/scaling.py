"""A step's measured seconds beside the cost model's, two ranks against one, and a forecast.

Each measurement is `hpcnqs bench` in a process of its own, with one core a rank. As for a site
file, the model's rate comes from one such measurement.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from hpcnqs.calculation import cost
from hpcnqs.calculation.config import Config
from hpcnqs.calculation.resolve import resolve
from hpcnqs.cluster.estimate import seconds
from hpcnqs.cluster.rates import GPU_GFLOPS
from hpcnqs.cluster.site import Resources
from hpcnqs.config import read
from hpcnqs.optimisers.cost import Work

TEMPLATE = """
model = {{ L = {L}, J = 0.8 }}
ansatz = {{ dim = {dim}, layers = {layers} }}
sampling.samples = {samples}
stages = [{{ steps = 100, symmetry = ["rotation", "reflection"] }}]
"""
BASE = {"L": 6, "dim": 24, "layers": 2, "samples": 512, "ranks": 1}
# The model's weights are fitted on the first list, and checked on the second.
FITTED = [{}, {"L": 10}, {"layers": 8}, {"dim": 72}, {"samples": 2048}]
UNSEEN = [
    *({"L": 8}, {"L": 12, "samples": 128}, {"layers": 4, "samples": 384}, {"dim": 48}),
    *({"samples": 1024}, {"L": 8, "dim": 36, "layers": 3, "samples": 256}, {"dim": 12, "L": 10}),
    *(
        {"ranks": 2, "samples": 768},
        {"ranks": 2, "L": 10, "samples": 256},
        {"ranks": 2, "layers": 6},
    ),
]
# The rate that one H100 has at the paper's size, and the 400 Gbit/s adapter that each GPU of a DGX
# H200 has. The second machine has half of that.
GPUS = [
    Resources(gpus_per_node=1, gflops=GPU_GFLOPS, link_gb_per_second=link) for link in (50.0, 25.0)
]


def written(path: Path, **settings: int) -> Config:
    path.write_text(TEMPLATE.format(**settings))
    return resolve(read(path))


def bench(path: Path, ranks: int, steps: int) -> dict[str, Any]:
    launcher = ["mpirun", "--bind-to", "core", "-n", str(ranks), sys.executable]
    command = [*launcher, "-m", "hpcnqs", "bench", str(path), "--steps", str(steps), "--json"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"NPROC": "1"}))


def speed_up(path: Path) -> None:
    """In alternation, since the speed of shared cores drifts."""
    for changes in ({}, {"L": 10, "layers": 4}):
        written(path, **BASE | changes)
        steps = 3 if changes else 10
        times = np.array(
            [[bench(path, n, steps)["seconds_per_step"] for n in (1, 2)] for _ in range(5)]
        )
        low, median, high = np.quantile(times[:, 0] / times[:, 1], [0, 0.5, 1])
        print(
            f"{changes}: two ranks are {median:.2f} times as fast ({low:.2f} to {high:.2f})",
            flush=True,
        )


def compare(path: Path, cases: list[dict[str, int]]) -> None:
    written(path, **BASE)
    core = Resources(gflops=bench(path, 1, 10)["gflops"])
    print(f"gflops = {core.gflops:.0f}")
    for changes in cases:
        config, ranks = written(path, **BASE | changes), (BASE | changes)["ranks"]
        found, memory = bench(path, ranks, 3), cost.memory(config, ranks).total
        expected = seconds(config, cost.step(config, None, ranks), core)
        phases = ", ".join(f"{name} {each:.3f}" for name, each in found["phases"].items())
        print(
            f"{changes}: {found['seconds_per_step']:.2f} s, expected {expected:.2f} ({phases}); "
            f"{found['peak_memory_bytes'] / 1e9:.2f} GB, expected {memory / 1e9:.2f}",
            flush=True,
        )


def traffic(path: Path) -> None:
    """With far more parameters than samples. It needs no core a rank."""
    config = written(path, L=4, dim=72, layers=2, samples=256)
    for ranks in (2, 4, 8):
        command = ["mpirun", "--oversubscribe", "-n", str(ranks), sys.executable, "-m", "hpcnqs"]
        found = json.loads(
            subprocess.check_output([*command, "bench", path, "--steps=1", "--json"])
        )
        jacobian, expected = ranks * found["jacobian_bytes"], cost.step(config, None, ranks).traffic
        share = found["bytes_received"] / jacobian
        print(f"{ranks} ranks: {share:.3f} of the Jacobian, expected {expected / jacobian:.3f}")


def forecast(path: Path) -> None:
    for L in (10, 18):
        config = written(path, L=L, dim=72, layers=8, samples=6000)
        for gpu in GPUS:
            alone = seconds(config, cost.step(config, None, 1), gpu)
            for ranks in (1, 4, 16, 64, 256):
                total = seconds(config, work := cost.step(config, None, ranks), gpu)
                receiving, solve = (
                    seconds(config, Work(0, **{part: getattr(work, part)}), gpu) / total
                    for part in ("traffic", "solve")
                )
                print(
                    f"L = {L}, {gpu.link_gb_per_second:g} GB/s, {ranks} GPU(s): {total:.2f} s, "
                    f"efficiency {alone / ranks / total:.0%}, receiving {receiving:.0%}, solve "
                    f"{solve:.0%}, {cost.memory(config, ranks).total / 1e9:.1f} GB"
                )


if __name__ == "__main__":
    parts = {
        "fitted": lambda path: compare(path, FITTED),
        "unseen": lambda path: compare(path, UNSEEN),
        "speed-up": speed_up,
        "traffic": traffic,
        "forecast": forecast,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().parts:
            parts[name](Path(scratch, "config.toml"))
