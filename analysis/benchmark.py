"""Seconds a step of hpcnqs, NetKet and tachys, on the same network, samples and 8 symmetry terms.

Needs Python 3.12 and `pip install tachys`. Each contender runs alone, in a process of its own, on
whatever device JAX finds.
"""

import argparse
import json
import os
import subprocess
import sys
import timeit
from typing import Any

from hpcnqs.calculation.resolve import resolve
from hpcnqs.config import read
from hpcnqs.parallel import launcher

CASES = {  # L, dim, layers, samples
    "6x6": (6, 24, 2, 512),
    "8x8": (8, 72, 2, 64),
    "6x6-deep": (6, 24, 8, 512),
    "8x8-deep": (8, 72, 8, 64),
    "paper": (10, 72, 8, 6000),
}


def config(case: str, precision: str) -> dict[str, Any]:
    L, dim, layers, samples = CASES[case]
    return {
        "precision": precision,
        "model": {"L": L, "J": 0.8},
        "ansatz": {"name": "vit", "dim": dim, "layers": layers},
        "sampling": {"samples": samples},
        "optimizer": {"momentum": 0},
        "stages": [{"steps": 100, "symmetry": ["rotation", "reflection"]}],
    }


def settings(peer: str, case: str, search: bool) -> list[dict[str, Any]]:
    """The first is the fastest that was found: small chunks on a CPU, and large ones on a GPU."""
    samples = CASES[case][-1]
    chunks = [size for size in (32, 64, 256, 500, 2000) if samples % size == 0]
    chunks = chunks[::-1] if launcher.expects_a_gpu() else chunks
    found = {
        "netket": [{"chunk": n, "on_the_fly": fly} for fly in (False, True) for n in chunks],
        "tachys": [{"batch_expand": size / samples} for size in (*chunks, samples)],
    }[peer]
    return found if search else found[:1]


def ours(case: str) -> dict[str, Any]:
    import jax.numpy as jnp
    import numpy as np

    from hpcnqs.calculation import cost, planning
    from hpcnqs.parallel import comm
    from hpcnqs.parallel.device import on_cpu
    from hpcnqs.parallel.shard import Shard
    from hpcnqs.solver.bench import bench

    planned, world = planning.plan(read(config(case, "float32")), None), comm.world()
    found = bench(planned, world, 10 if case != "paper" else 3)
    side, cores = (1024, world.threads) if on_cpu() else (8192, 1)
    matrices = [(np if on_cpu() else jnp).ones((side, side), "float32")] * cores

    def multiply() -> None:
        Shard(world, 2**20).concurrently(lambda x: float((x @ x.T.copy())[0, 0]), matrices)

    peak = 2 * side**3 * cores / min(timeit.repeat(multiply, number=1, repeat=10))
    work = cost.step(planned.config, None, 1)
    # A float64 operation takes the place of two in float32.
    rate = (work.network + 2 * (work.gram + work.solve)) / found["seconds_per_step"]
    return found | {"peak_gflops": peak / 1e9, "share": rate / peak}


def theirs(case: str, peer: str, precision: str, options: dict[str, Any]) -> dict[str, Any]:
    if launcher.expects_a_gpu():  # with XLA's tuning they compile for minutes, and run no faster
        os.environ.update(launcher.xla_settings())
    from peers import Peer

    from hpcnqs.parallel import machine

    step = getattr(Peer(resolve(read(config(case, precision)))), peer)(0, **options)
    for _ in range(2):  # both compile again in their second step
        step()
    seconds = min(timeit.repeat(step, number=1, repeat=2 if case != "paper" else 1))
    return {"seconds_per_step": seconds, "peak_memory_bytes": machine.peak_memory()}


def alone(function: str, *arguments: Any) -> dict[str, Any] | None:
    command = [sys.executable, __file__, "--child", json.dumps([function, *arguments])]
    child = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return json.loads(child.stdout.splitlines()[-1]) if child.returncode == 0 else None


def compare(case: str, contenders: list[str], search: bool) -> None:
    def row(name: str, found: dict[str, Any], remark: Any) -> None:
        seconds, memory = found["seconds_per_step"], found["peak_memory_bytes"] / 1e9
        ratio = seconds / mine["seconds_per_step"]
        print(f"  {name:16}{seconds:8.3f} s{ratio:7.1f}×{memory:7.2f} GB  {remark}", flush=True)

    mine = alone("ours", case) or sys.exit("error: hpcnqs failed")
    print("{}: L = {}, d = {}, {} layers, {} samples".format(case, *CASES[case]))
    phases = ", ".join(
        f"{name} {t / mine['seconds_per_step']:.0%}" for name, t in mine["phases"].items()
    )
    row(
        "hpcnqs-float32",
        mine,
        f"{phases}; {mine['share']:.0%} of {mine['peak_gflops']:.0f} GFLOP/s",
    )
    for name in contenders:
        peer, precision = name.split("-")
        for options in settings(peer, case, search):
            if found := alone("theirs", case, peer, precision, options):
                row(name, found, options)
            else:
                print(f"  {name} failed with {options}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES)[:4], help=f"of {', '.join(CASES)}")
    parser.add_argument("--peers", nargs="*", default=["netket-float64", "tachys-float32"])
    parser.add_argument("--search", action="store_true", help="time all of the peers' settings")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        function, *arguments = json.loads(given.child)
        print(json.dumps({"ours": ours, "theirs": theirs}[function](*arguments)))
    else:
        for each in given.cases:
            compare(each, given.peers, given.search)
