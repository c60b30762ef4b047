"""What `measure` asks of a trained run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hpcnqs.config import Request, read
from hpcnqs.config.user_code import UserCode, import_paths
from hpcnqs.errors import InputError
from hpcnqs.store.folder import Folder
from hpcnqs.store.records import Record


@dataclass(frozen=True)
class More:
    samples: int | None = None  # in all
    observables: Sequence[Any] = ()
    hidden: int = 0
    lanczos: bool = False

    @property
    def is_nothing(self) -> bool:
        return self.samples is None and not (self.observables or self.hidden or self.lanczos)

    def naming(self, code: UserCode) -> UserCode:
        """The classes that may be imported: the user's, and not those of a stored config."""
        return replace(code, named=code.named | set(import_paths(list(self.observables))))

    def request(
        self, folder: Folder, stored: Record | None, code: UserCode, may_double: bool = True
    ) -> Request:
        """Asked for nothing, it completes an interrupted measurement or doubles a complete one."""
        if stored is None:
            raise InputError(f"{folder.path} holds no run")
        config, before, samples = stored.config, stored.config["measure"], self.samples
        if stored.measurement is None:
            steps = sum(stage["steps"] for stage in config["stages"])
            raise InputError(
                f"{folder.path} is at step {stored.state.step} of {steps}; finish it with `run`"
            )
        if samples is None:
            doubles = may_double and self.is_nothing and stored.outcome
            samples = before["samples"] * (2 if doubles and not config["sampling"]["exact"] else 1)
        wanted = before | {
            "samples": samples,
            "observables": [*before["observables"], *self.observables],
            "hidden": self.hidden or before["hidden"],
            "lanczos": self.lanczos
            or before.get("lanczos")
            or "measure.lanczos" not in stored.given,
        }
        taken = stored.measurement.moments_taken
        if stored.outcome and samples > before["samples"] and taken:
            wanted["lanczos_samples"] = taken * samples // before["samples"]
        request = read(config, {"measure": wanted})
        return replace(request, chosen=tuple(stored.given), code=self.naming(code))
