"""A step's measured seconds and memory beside those that `plan` expects, and a forecast for GPUs.

Each measurement is `hpcnqs bench` in a process of its own, with one core a rank.
"""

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
from hpcnqs.cluster.site import Resources
from hpcnqs.config import read
from hpcnqs.optimisers.cost import Work

TEMPLATE = """
model = {{ L = {L}, J = 0.8 }}
ansatz = {{ dim = {dim}, layers = {layers} }}
sampling.samples = {samples}
stages = [{{ steps = 100, symmetry = ["rotation", "reflection"] }}]
"""
BASE = {"L": 6, "dim": 24, "layers": 2, "samples": 512}
CHANGES = [{}, {"L": 10}, {"L": 14, "samples": 256}, {"layers": 8}, {"dim": 72}, {"samples": 2048}]
# What a data-centre card and its network are assumed to give. Neither has been measured.
GPU = Resources(gpus_per_node=1, gflops=10_000.0, link_gb_per_second=10.0)


def written(path: Path, **settings: int) -> Config:
    path.write_text(TEMPLATE.format(**settings))
    return resolve(read(path))


def bench(path: Path, ranks: int, steps: int) -> dict[str, Any]:
    launcher = ["mpirun", "--bind-to", "core", "-n", str(ranks), sys.executable]
    command = [*launcher, "-m", "hpcnqs", "bench", str(path), "--steps", str(steps), "--json"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"NPROC": "1"}))


def speed_up(path: Path) -> None:
    """In alternation, since the speed of shared cores drifts."""
    written(path, **BASE)
    times = np.array(
        [[bench(path, ranks, 20)["seconds_per_step"] for ranks in (1, 2)] for _ in range(5)]
    )
    low, median, high = np.quantile(times[:, 0] / times[:, 1], [0, 0.5, 1])
    print(f"two ranks: {median:.2f} times as fast as one ({low:.2f} to {high:.2f})", flush=True)


def measure(path: Path, changes: dict[str, int], ranks: int) -> None:
    config = written(path, **BASE | changes)
    found = bench(path, ranks, 5)
    expected = seconds(config, cost.step(config, None, ranks), Resources())
    memory = cost.memory(config, ranks).total
    print(
        f"{changes or BASE}, {ranks} rank(s): {found['seconds_per_step']:.2f} s, expected "
        f"{expected:.2f}; {found['peak_memory_bytes'] / 1e9:.2f} GB, expected {memory / 1e9:.2f}",
        flush=True,
    )


def forecast(path: Path, L: int) -> None:
    config = written(path, L=L, dim=72, layers=8, samples=6000)
    for ranks in (1, 4, 16, 64, 256):
        work = cost.step(config, None, ranks)
        total = seconds(config, work, GPU)
        gather, solve = (
            seconds(config, Work(0, **{part: getattr(work, part)}), GPU) / total
            for part in ("traffic", "solve")
        )
        memory = cost.memory(config, ranks).total / 1e9
        print(
            f"L = {L}, {ranks} GPU(s): {total:.1f} s, all-gathers {gather:.0%}, solve {solve:.0%}, "
            f"{memory:.1f} GB"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "config.toml")
        for changes in CHANGES:
            measure(path, changes, 1)
        for changes in (CHANGES[0], CHANGES[-1]):
            measure(path, changes, 2)
        speed_up(path)
        for L in (10, 18):
            forecast(path, L)
