"""The `module=` argument."""

from typing import TYPE_CHECKING, Any

from pydantic import model_validator

from hpcnqs.ansatz.ansatz import Ansatz
from hpcnqs.config import registry
from hpcnqs.errors import InputError

if TYPE_CHECKING:
    from hpcnqs.calculation.config import Config


class PassedModule(Ansatz):
    _passed: Any = None

    @model_validator(mode="before")
    @classmethod
    def _without_the_replaced_keys(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A module takes the place of a built-in network in a config that may describe that."""
        replaced = {key for each in registry.built_in(Ansatz).values() for key in each.model_fields}
        return {
            k: value for k, value in table.items() if k in cls.model_fields or k not in replaced
        }

    def model_post_init(self, context: Any) -> None:
        self._passed = (context or {}).get(self.kind)

    def check_at_hand(self) -> None:
        if self._passed is None:
            raise InputError(
                f"ansatz.name: {self.name!r} needs a Flax module, passed from Python as module=. "
                "For the command line, write a class and name it as module:Class"
            )

    def module(self, config: "Config") -> Any:
        self.check_at_hand()
        return self._passed

    def priors(self, config: "Config") -> list[str]:
        return ["none"]  # it may already hold a sign rule
