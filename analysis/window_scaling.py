"""Time of one amplitude with a 5×5 window, against the number of sites."""

import functools
import timeit

import jax
import numpy as np

from hpcnqs.calculation.resolve import resolve
from hpcnqs.config import read
from hpcnqs.parallel import comm, machine
from hpcnqs.solver.problem import Problem


def seconds_an_amplitude(L: int) -> float:
    ansatz = {"dim": 72, "heads": 12, "layers": 2, "window": 5}
    problem = Problem(resolve(read({"model": {"L": L, "J": 0.8}, "ansatz": ansatz})), comm.world())
    network, spins = problem.network("none"), problem.random_chains(256)
    prepared = network.prepare(0.1 * np.random.default_rng(0).normal(size=network.size))
    evaluate = functools.partial(network.evaluate, prepared, spins)
    return min(timeit.repeat(lambda: jax.block_until_ready(evaluate()), number=1)) / len(spins)


if __name__ == "__main__":
    machine.prepare(comm.world())
    times = {L: seconds_an_amplitude(L) for L in (12, 18, 36)}
    for L, seconds in times.items():
        ratio = seconds / L**2 / (times[12] / 12**2)
        print(f"L = {L}: {seconds * 1e6:.0f} µs; a site, {ratio:.2f} times that of L = 12")
