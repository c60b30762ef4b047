"""What JAX computes on."""

import jax


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def memory(figure: str = "bytes_limit") -> int:
    """Bytes of a GPU's own memory. A CPU has none."""
    return (jax.local_devices()[0].memory_stats() or {}).get(figure, 0)
