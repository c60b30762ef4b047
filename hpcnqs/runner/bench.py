"""Time the last stage's step."""

import time
from collections import defaultdict
from typing import Any

import jax

from hpcnqs import device
from hpcnqs.comm import Comm
from hpcnqs.config import cost, defaults
from hpcnqs.planning import Plan
from hpcnqs.runner import machine
from hpcnqs.runner.descent import Descent
from hpcnqs.runner.execute import checked_problem
from hpcnqs.runner.optimise import fresh_state
from hpcnqs.runner.own import Own
from hpcnqs.runner.stepper import stepper_for
from hpcnqs.symmetry import CONJUGATION, character_name


def bench(planned: Plan, comm: Comm, steps: int) -> dict[str, Any]:
    """Real steps from a random state, with every listed symmetry on whatever its character."""
    config, problem = planned.config, checked_problem(planned, Own(), comm)
    state = fresh_state(problem, defaults.priors(config)[0])
    turns = dict(config.full_group().generated_by)
    generators = config.generators().items()
    state.characters = {label: character_name(turns[g]) for label, g in generators if g in turns}
    state.characters |= {CONJUGATION: "1"} if config.full_group().conjugation is not None else {}
    stepper, start = stepper_for(problem, state), time.perf_counter()
    attempt = stepper.rehearse if isinstance(stepper, Descent) else stepper.attempt
    attempt()  # compiles
    if not device.on_cpu():
        attempt(lambda _, result: result)  # and so do the phases apart, which only timing needs
    phases: dict[str, float] = defaultdict(float)
    begun = last = time.perf_counter()

    def timer(phase: str, result: Any) -> Any:
        nonlocal last
        jax.block_until_ready(result)
        before, last = last, time.perf_counter()
        phases[phase] += (last - before) / steps
        return result

    applied = sum(attempt(timer)[0] for _ in range(steps))
    warm_up = begun - start
    if not device.on_cpu():
        begun = time.perf_counter()
        applied = sum(attempt()[0] for _ in range(steps))
    seconds = max(comm.collect(time.perf_counter() - begun)) / steps
    parameters = stepper.wave.network.size
    need = cost.memory(config, parameters, comm.size)
    return {
        "seconds_per_step": seconds,
        "gflops": machine.step_flops(config, None, comm) / seconds / 1e9,
        "phases": dict(phases),
        "warm_up_seconds": warm_up,
        "steps": steps,
        "applied": applied,
        "symmetry_terms": stepper.wave.projection.terms,
        "sites": config.model.sites,
        "samples": config.sampling.samples,
        "parameters": parameters,
        "precision": config.precision,
        "ranks": comm.size,
        "device": jax.local_devices()[0].device_kind,
        "peak_memory_bytes": max(comm.collect(machine.peak_memory())),
        "jacobian_bytes": need.jacobian,
        "gram_bytes": need.gram,
    }
