"""What models, ansätze, optimisers and observables share: a name, and keys of their own."""

from typing import Any, ClassVar

from pydantic import ConfigDict

from hpcnqs.config.read import spelling
from hpcnqs.config.table import Table
from hpcnqs.config.user_code import is_import_path
from hpcnqs.errors import InputError


class Component(Table):
    """Its fields are its config keys. A field `Jz` is read from, and stored as, `jz`."""

    model_config = ConfigDict(alias_generator=spelling, populate_by_name=True)
    kind: ClassVar[str]  # its section of the registry

    name: str = ""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        keys = [spelling(name) for name in cls.model_fields]
        for name, key in zip(cls.model_fields, keys, strict=True):
            if any(hasattr(base, name) for base in cls.__bases__):
                raise InputError(f"{cls.__name__}: hpcnqs uses the name {name}. Rename the field")
            if keys.count(key) > 1:
                raise InputError(
                    f"{cls.__name__}: two fields would share the key {key}, since keys may be "
                    "written in any letter case. Rename one"
                )

    @property
    def is_users(self) -> bool:
        """Whether the config names it by import path."""
        return is_import_path(self.name)

    def as_table(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)
