"""What a step costs one rank."""

from dataclasses import dataclass

BASE_BYTES = 10**9  # the interpreter, the compiler and one chunk's activations
_FLOAT64_SLOWER = 3  # on a CPU, than a network's float32 products


@dataclass(frozen=True)
class MemoryNeed:
    """In bytes."""

    jacobian: int
    gram: int
    scratch: int = 0

    @property
    def total(self) -> int:
        return BASE_BYTES + self.jacobian + self.gram + self.scratch


@dataclass(frozen=True)
class Work:
    """Floating-point operations, and the bytes that are received."""

    network: float
    gram: float = 0
    solve: float = 0
    traffic: float = 0

    def flops(self, network_slowdown: float, cores: int) -> float:
        """Each part weighed by how much slower it runs than float32 products. A GPU has 0 cores."""
        if not cores:
            return self.network + self.gram + self.solve
        in_float64 = self.gram + cores * self.solve  # the solve has one thread
        return self.network * network_slowdown + _FLOAT64_SLOWER * in_float64
