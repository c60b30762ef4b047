"""A kernel is a faster way to the same numbers. It is used only once it has shown that."""

import functools
from collections.abc import Callable

import jax
import numpy as np

_TOLERANCE = 1e-2  # far above the round-off of float32, and far below the effect of a wrong step

unoptimised = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def require_agreement(**errors: np.ndarray) -> None:
    """Of relative errors, named for what they are of."""
    for what, error in errors.items():
        if not (largest := abs(error).max()) < _TOLERANCE:
            raise ArithmeticError(f"its {what} differ from the definition by {largest:.1e}")


def fault(check: Callable[[], object]) -> str | None:
    """Why a kernel cannot be used. Whatever a compiler or a device does, the run goes on."""
    try:
        check()
    except Exception as error:
        return str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return None
