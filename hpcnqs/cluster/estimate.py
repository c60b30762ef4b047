"""What a sweep will cost, before anything starts."""

from collections.abc import Sequence
from typing import Any

from hpcnqs.cluster.site import Resources, Site
from hpcnqs.cluster.tasks import Task
from hpcnqs.config import Config, cost, defaults
from hpcnqs.errors import InputError

_CORE_GFLOPS, _GPU_GFLOPS = 23.0, 3000.0
METHOD = (
    "Time is the arithmetic of every step (amplitudes, Jacobian and Gram matrix shared among the "
    "ranks, the solve on each) and of the measurement, over a rank's rate. That is `gflops` from "
    f"the site file, or else {_CORE_GFLOPS:g} a CPU core (measured) or {_GPU_GFLOPS:g} a GPU (a "
    "guess). Communication, compiling and queueing are left out. `hpcnqs bench` measures `gflops`."
)


def check_memory(task: Task, resources: Resources) -> None:
    if resources.memory_gb is None:
        return
    config = Config.model_validate(task.config)
    try:
        available = round(resources.memory_gb * 1e9)
        cost.check_memory(config, cost.parameters(config), resources.ranks, available)
    except InputError as error:
        raise InputError(f"at the sweep's point {task.name}:\n{error}") from None


def estimate(tasks: Sequence[Task], site: Site) -> dict[str, Any]:
    runs = [_run(task, site.resources(task.config["model"]["L"])) for task in tasks]
    totals = {key: sum(run[key] for run in runs) for key in ("gpu_hours", "core_hours")}
    return {"runs": runs, **totals, "method": METHOD}


def _run(task: Task, resources: Resources) -> dict[str, Any]:
    check_memory(task, resources)
    config, ranks = Config.model_validate(task.config), resources.ranks
    parameters, gpus = cost.parameters(config), resources.gpus_per_node * resources.nodes
    optimising = sum(
        stage.steps * cost.step_flops(config, cost.terms(config, number), ranks)
        for number, stage in enumerate(config.stages)
    )
    flops = len(defaults.priors(config)) * optimising + cost.measurement_flops(config) / ranks
    gflops = resources.gflops or (_GPU_GFLOPS if gpus else _CORE_GFLOPS * resources.cpus_per_task)
    hours = flops / (gflops * 1e9) / 3600
    return {
        "name": task.name,
        "after": task.after,
        "parameters": parameters,
        "ranks": ranks,
        "memory_bytes": cost.memory(config, parameters, ranks).total,
        "hours": hours,
        "gpu_hours": hours * gpus,
        "core_hours": hours * ranks * resources.cpus_per_task,
    }
