"""What an observable must tell. Login nodes import this, so JAX is imported inside methods."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hpcnqs.config.component import Component
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import InputError
from hpcnqs.models import Model
from hpcnqs.spins import terms as spin_terms
from hpcnqs.spins.sector import Sector
from hpcnqs.vmc import stats

if TYPE_CHECKING:
    from jax import Array

    from hpcnqs.lattices.symmetry import Group
    from hpcnqs.spins.operators import Operator, Space
    from hpcnqs.store.records import Bins
    from hpcnqs.vmc.network import PreparedParameters
    from hpcnqs.vmc.wave_function import WaveFunction

# (parameters, spins, log ψ, a uniform number in [0, 1) for each sample) → [sample, quantity].
# The real part is the value. The limit needs the imaginary part too.
Estimator = Callable[["PreparedParameters", "Array", "Array", "Array"], "Array"]
Results = dict[str, dict[str, Any]]  # by name, each with a mean and an error


class Observable(Component):
    """A subclass gives `terms`. One that is no sum of terms gives `estimator` and `summed`."""

    kind = "observable"
    result_names: ClassVar[tuple[str, ...]] = ()  # those of its results that differ from its key
    amplitudes_a_site: ClassVar[float] = 1  # that a sample costs
    has_a_limit: ClassVar[bool] = True
    without_a_limit: ClassVar[tuple[str, ...]] = ()  # those of its results that are only labels
    is_in_physical_spins: ClassVar[bool] = True  # and not in the basis of the Hamiltonian

    label: str | None = None  # by default the class's name, as in rung_energy
    fingerprint: str | None = None  # of a user's, so that a changed one is measured again

    @property
    def key(self) -> str:
        """Of its bins, and of its result if it has only one."""
        if self.label or not self.is_users:
            return self.label or self.name
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", self.name.partition(":")[2]).lower()

    def eigenvalue_range(self, model: Model) -> float:
        """Given where H may conserve it. Its estimator then has no spread to go by."""
        return 0.0

    def terms(self, model: Model) -> list[spin_terms.Term]:
        return []

    def operator(self, model: Model, sector: Sector) -> "Operator":
        return model.operator(self.terms(model), sector)

    def estimator(self, model: Model, sector: Sector, wave_function: "WaveFunction") -> Estimator:
        """Evaluated on a random image of σ, as the weights hold only for invariant quantities."""
        import jax.numpy as jnp

        from hpcnqs.vmc.local import local_values, pick

        operator, projection = self.operator(model, sector), wave_function.projection

        def estimate(prepared: Any, spins: Any, log_psi: Any, uniform: Any) -> "Array":
            term = pick(np.arange(projection.terms), uniform)
            image = projection.images(spins)[jnp.arange(len(spins)), term]
            log_image = wave_function(prepared, image).log_psi  # a sign rule changes the characters
            return local_values(wave_function, prepared, image, log_image, operator)[:, None]

        return estimate

    def symmetrised(self, values: np.ndarray, group: "Group") -> np.ndarray:
        """The estimator's values, made invariant under the projection's group."""
        return values

    def summed(self, model: Model, sector: Sector, space: "Space", psi: np.ndarray) -> np.ndarray:
        """The limit of the estimator's mean. `psi` is [state, member of a level], of norm 1."""
        return np.array([np.vdot(psi, self.operator(model, sector).matrix(space) @ psi).real])

    def results(self, model: Model, bins: "Bins") -> tuple[Results, Results]:
        """The numbers, and the maps over the lattice."""
        return {self.key: stats.result(bins, lambda means: means[..., 0])}, {}

    def samples(self, asked: int, model: Model) -> int:
        return asked

    def doubts(self, model: Model, sector: Sector, results: Mapping[str, Any]) -> list[str]:
        """Reasons not to trust the run."""
        return []

    @classmethod
    def needs(cls, model: Model) -> str | None:
        """What the model lacks for it, if anything."""
        return None

    def check(self, model: Model) -> None:
        if lacking := self.needs(model):
            raise InputError(f"measure.observables: {self.name} needs {lacking}")
        if type(self).estimator is Observable.estimator:
            spin_terms.check(self.terms(model), model.sites, f"observable {self.name}")

    def current_fingerprint(self, model: Model, code: UserCode) -> str | None:
        if not self.is_users:
            return None
        if type(self).estimator is Observable.estimator:
            return spin_terms.fingerprint(self.terms(model), model.sites)
        keys = {key: value for key, value in self.as_table().items() if key != "fingerprint"}
        return f"{code.digest(self.name)} {keys}"

    def as_entry(self) -> str | dict[str, Any]:
        """In `measure.observables`."""
        table = self.as_table()
        return table if len(table) > 1 else self.name
