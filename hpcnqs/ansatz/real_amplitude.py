"""What the networks share whose output is the real amplitude itself. They are not projected."""

from typing import TYPE_CHECKING

from hpcnqs.ansatz import recipe
from hpcnqs.ansatz.ansatz import Ansatz, Tree
from hpcnqs.config.table import Count
from hpcnqs.models import Model
from hpcnqs.optimisers.optimiser import Advice
from hpcnqs.spins.sector import Sector

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config


class RealAmplitude(Ansatz):
    """Its module is a `vmc.amplitude.Amplitude`."""

    is_real = True

    dim: Count

    @classmethod
    def defaults(cls, model: Model, sector: Sector, given: Tree) -> Tree:
        sampling = recipe.sampling(model, sector)
        sampling |= {"exact": model.is_enumerable(sector), "samples": 256}
        if model.lattice().side <= 4:
            sampling["power"] = 1.0  # it reaches small amplitudes, which may have to change sign
        # The orders of a polynomial cancel each other.
        return {"precision": "float64", "ansatz": {}, "sampling": sampling}

    def advice(self, model: Model, sector: Sector) -> Advice:
        """The high orders of a polynomial have rare, large derivatives."""
        return super().advice(model, sector)._replace(shift=1e-2)

    def stages(self, model: Model, sector: Sector, exact: bool, has_shift: bool) -> list[Tree]:
        return recipe.one_stage(exact)

    def priors(self, config: "Config") -> list[str]:
        """Where the orders are under study it finds its own signs, as a prior has an order too."""
        return ["none"] if config.model.studies_orders else super().priors(config)

    def amplitude_flops(self, config: "Config") -> int:
        """Small products run at about a fifth of the full rate."""
        return 10 * config.model.sites * self.dim

    def activations(self, config: "Config") -> tuple[int, int]:
        return config.model.sites * self.dim, 1

    @property
    def feature_count(self) -> int:
        return self.dim
