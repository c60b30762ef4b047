"""The restricted Boltzmann machine with complex weights (Carleo and Troyer, arXiv:1606.02318).

It asks nothing of the lattice, and learns the signs that the prior gets wrong.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from hpcnqs.ansatz.ansatz import Ansatz, Tree
from hpcnqs.config.table import Count
from hpcnqs.models import Model
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config

_START = 0.2  # |w| of a unit


class ComplexRBM(Ansatz):
    dim: Count  # hidden units

    def module(self, config: "Config") -> Any:
        import flax.linen as nn

        from hpcnqs.vmc.log_cosh import sum_log_cosh

        units, start = self.dim, nn.initializers.normal(_START / config.model.sites**0.5)

        class Machine(nn.Module):
            @nn.compact
            def __call__(self, spins: Any) -> Any:
                real, imag = (
                    nn.Dense(units, dtype=spins.dtype, kernel_init=start, name=part)(spins)
                    for part in ("real", "imag")
                )
                return sum_log_cosh(real.T, imag.T)

        return Machine()

    @classmethod
    def is_default(cls, model: Model, sector: Sector, keys: Collection[str]) -> bool:
        return True

    @classmethod
    def defaults(cls, model: Model, sector: Sector, given: Tree) -> Tree:
        return super().defaults(model, sector, given) | {"ansatz": {"dim": 2 * model.sites}}

    def parameter_count(self, config: "Config") -> int:
        return 2 * self.dim * (config.model.sites + 1)

    def activations(self, config: "Config") -> tuple[int, int]:
        return 2 * self.dim, 1
