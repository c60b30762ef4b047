"""What each observable adds to measuring the default state, in steps of that state's training."""

import time
from collections.abc import Callable

import jax
import numpy as np

from hpcnqs.calculation.resolve import resolve
from hpcnqs.config import read
from hpcnqs.parallel import comm, machine
from hpcnqs.solver.estimators import Estimators
from hpcnqs.solver.optimise import fresh_state
from hpcnqs.solver.problem import Problem
from hpcnqs.solver.stepper import Stepper

SAMPLES = 32
OBSERVABLES = ["structure-factor", "moments", "bond-energies", "dimers"]
MODELS = [{"lattice": "triangular", "L": 4}, {"lattice": "kagome", "L": 6}]


def seconds(work: Callable[[], object]) -> float:
    """Of the processor: the least of three calls, after one that compiles."""
    times = []
    for _ in range(4):
        begun = time.process_time()
        jax.block_until_ready(work())
        times.append(time.process_time() - begun)
    return min(times[1:])


def costs(model: dict[str, object]) -> dict[str, float]:
    given = {"model": {"name": "heisenberg"} | model, "measure": {"observables": OBSERVABLES}}
    default = resolve(read(given))
    config = resolve(read(given, [f"sampling.samples={SAMPLES}"]))
    problem = Problem(config, comm.world())
    state = fresh_state(problem, "neel", stage=-1)
    state.stage, state.characters = state.shape, config.blocks[0].characters
    stepper = Stepper(problem, state)
    step = seconds(stepper.attempt) * default.sampling.samples
    programs = Estimators.of(problem, stepper.wave_function)
    prepared = stepper.wave_function.with_factors(problem.prepared(state))

    def measuring(name: str) -> float:
        common = prepared, {each: each == name for each in OBSERVABLES}
        return seconds(lambda: programs.estimates(common, state.chains, np.full(SAMPLES, 0.5)))

    energy, samples = measuring("energy"), default.measure.samples
    return {"energy": energy * samples / step} | {
        each.key: (measuring(each.key) - energy) * each.samples(samples, config.model) / step
        for each in problem.observables
    }


if __name__ == "__main__":
    machine.make_room_for_lapack(comm.world())
    machine.prepare(comm.world())
    for each in MODELS:
        print(each, {name: round(cost, 1) for name, cost in costs(each).items()}, flush=True)
