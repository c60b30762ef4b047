"""What a user passes from Python in place of the built-in model, network or observables."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hpcnqs import planning
from hpcnqs.config import Config, Request
from hpcnqs.errors import InputError
from hpcnqs.store.records import Record


@dataclass(frozen=True)
class Own:
    hamiltonian: Any = None  # a NetKet operator
    module: Any = None  # a flax.linen module: spins [batch, N] → log ψ [batch]
    observables: Mapping[str, Any] = field(default_factory=dict)  # NetKet operators by name

    def plan(self, request: Request, stored: Record | None) -> planning.Plan:
        given = dict(request.given)
        for table, passed in (("model", self.hamiltonian), ("ansatz", self.module)):
            if passed is not None and isinstance(settings := given.get(table, {}), dict):
                if settings.get("name", "custom") != "custom":
                    raise InputError(f"{table}.name: leave it out or write 'custom' for your own")
                given[table] = settings | {"name": "custom"}
        return planning.plan(replace(request, given=given), stored, self._with_fingerprint)

    def _with_fingerprint(self, config: Config) -> Config:
        """Make a user's Hamiltonian part of the config, so that a changed one cannot resume."""
        if self.hamiltonian is None:
            return config
        from hpcnqs.physics.operators import UserOperator

        operator = UserOperator(self.hamiltonian, "hamiltonian", config.model.L, config.sector.sz)
        model = config.model.model_copy(update={"fingerprint": operator.fingerprint()})
        return config.model_copy(update={"model": model})
