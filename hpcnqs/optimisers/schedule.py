"""A rate that changes with the step."""

import functools
from typing import Annotated, Any, Literal

from pydantic import Field

from hpcnqs.config.table import Count, Int, Positive, Table, Word
from hpcnqs.optimisers.optimiser import Advice


class Schedule(Table):
    schedule: Annotated[Literal["constant", "cosine", "linear", "exponential"], Word]
    start: Positive
    end: Positive
    steps: Count
    warmup: Annotated[Int, Field(ge=0)]
    hold: Annotated[Int, Field(ge=0)] | None = None  # steps before it begins to fall

    def at(self, step: int) -> float:
        return float(_compiled(self)(step))


@functools.lru_cache(maxsize=8)
def _compiled(rate: Schedule) -> Any:
    import jax
    import optax

    start, end, hold = rate.start, rate.end, rate.hold or 0
    steps = max(rate.steps - hold, 1)
    decay = {
        "constant": optax.constant_schedule(start),
        "cosine": optax.cosine_decay_schedule(start, steps, end / start),
        "linear": optax.linear_schedule(start, end, steps),
        "exponential": optax.exponential_decay(start, steps, end / start, end_value=end),
    }[rate.schedule]

    def at(step: Any) -> Any:
        warmed = jax.numpy.minimum(1, (step + 1) / (rate.warmup + 1))
        return decay(jax.numpy.maximum(step - hold, 0)) * warmed

    return jax.jit(at)


def completed(given: Any, advice: Advice, steps: int) -> Any:
    """A whole schedule from a number, from part of a schedule, or from nothing."""
    if isinstance(given, int | float):
        return {"schedule": "constant", "start": given, "end": given, "steps": 1, "warmup": 0}
    if not isinstance(given, dict):
        return given
    start = given.get("start", advice.rate)
    end = start / advice.decay if isinstance(start, int | float) else 1.0
    cosine = {"schedule": "cosine", "start": start, "end": end, "steps": max(steps, 1), "warmup": 0}
    held = {"hold": advice.hold} if advice.hold and "steps" not in given else {}
    return cosine | held | given
