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
    module: Any = None  # a Flax module, linen or NNX: spins [batch, N] → log ψ [batch]
    observables: Mapping[str, Any] = field(default_factory=dict)  # NetKet operators by name

    def plan(self, request: Request, stored: Record | None) -> planning.Plan:
        given = dict(request.given)
        for table, passed in (("model", self.hamiltonian), ("ansatz", self.module)):
            if passed is not None and isinstance(settings := given.get(table, {}), dict):
                if settings.get("name", "custom") != "custom":
                    raise InputError(f"{table}.name: leave it out or write 'custom' for your own")
                given[table] = settings | {"name": "custom"}
        request = replace(request, given=given)
        if self.hamiltonian is None:
            return planning.plan(request, stored)
        return planning.plan(self._with_sz_and_coupling(request), stored, self._with_fingerprint)

    def _with_sz_and_coupling(self, request: Request) -> Request:
        from hpcnqs.physics import terms
        from hpcnqs.physics.user_operator import NetKetOperator

        operator = NetKetOperator(self.hamiltonian, "hamiltonian")
        given, sector = request.given, request.given.get("sector", {})
        if isinstance(sector, dict) and (sz := operator.fixed_sz()) is not None:
            given = given | {"sector": {"sz": sz} | sector}
        return replace(request, given=given, coupling=terms.coupling(operator))

    def _with_fingerprint(self, config: Config) -> Config:
        """Make a user's Hamiltonian part of the config, so that a changed one cannot resume."""
        from hpcnqs.physics.user_operator import UserOperator

        operator = UserOperator(self.hamiltonian, "hamiltonian", config.model.L, config.sector.sz)
        model = config.model.model_copy(update={"fingerprint": operator.fingerprint()})
        return config.model_copy(update={"model": model})
