"""What a user passes from Python in place of the built-in model, network or observables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Own:
    hamiltonian: Any = None  # a NetKet operator
    module: Any = None  # a flax.linen module: spins [batch, N] → log ψ [batch]
    observables: Mapping[str, Any] = field(default_factory=dict)  # NetKet operators by name
