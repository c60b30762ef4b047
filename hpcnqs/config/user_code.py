"""A user's own classes: which may be imported, and a copy of their source for jobs.

A stored file may come from anyone. So a name is imported only if the user's own config has it.
"""

import functools
import hashlib
import importlib
import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from hpcnqs.config.source_files import SourceFiles, source_files
from hpcnqs.errors import HpcnqsError, InputError

_IMPORT_PATH = re.compile(r"\w+(\.\w+)*:\w+")


def is_import_path(name: Any) -> bool:
    return isinstance(name, str) and _IMPORT_PATH.fullmatch(name) is not None


def import_paths(value: Any) -> Iterator[str]:
    """All those in a tree of tables and lists."""
    if is_import_path(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from import_paths(item)


@dataclass(frozen=True)
class UserCode:
    folder: Path = Path()  # searched before Python's path
    named: frozenset[str] = frozenset()  # the import paths that the user gave
    passed: Mapping[str, Any] = field(default_factory=dict)  # objects from Python, by kind
    _sources: dict[str, SourceFiles] = field(default_factory=dict, compare=False, init=False)

    @classmethod
    def named_in(cls, tree: Any, folder: Path) -> "UserCode":
        return cls(folder.absolute(), frozenset(import_paths(tree)))

    def load(self, path: str, key: str) -> Any:
        if path not in self.named:
            raise InputError(
                f"{key}: the stored run uses the class {path}, and a stored file may not import "
                "code. Pass a config that names it: with --config, or config= in Python"
            )
        module_name, _, class_name = path.partition(":")
        _finder().serve(self._source_of(path))
        try:
            module = importlib.import_module(module_name)
        except HpcnqsError:
            raise
        except Exception as error:
            raise InputError(f"{key}: {self._failure(module_name, error)}") from error
        if not hasattr(module, class_name):
            raise InputError(f"{key}: the module {module_name} has no {class_name}")
        return getattr(module, class_name)

    def digest(self, path: str) -> str:
        """Of all the files that this class is made from."""
        contents = sorted(self._source_of(path).contents.items())
        return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]

    def contents(self) -> dict[str, bytes]:
        """The files of the classes loaded so far, by relative path, as they were then."""
        return {k: v for source in self._sources.values() for k, v in source.contents.items()}

    def _source_of(self, path: str) -> SourceFiles:
        top = re.split(r"[.:]", path)[0]
        if top not in self._sources:
            self._sources[top] = source_files(top, self.folder)
        return self._sources[top]

    def _failure(self, module_name: str, error: Exception) -> str:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            return f"found no module {module_name} in {self.folder} or on Python's path"
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename.endswith(tuple(self.contents()))]
        place = f" in {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
        return f"importing {module_name} failed{place}: {type(error).__name__}: {error}"


class _Finder:
    """Finds the user's modules alone. Their whole folder on sys.path could hide a library."""

    def __init__(self) -> None:
        self._served: dict[str, SourceFiles] = {}

    def serve(self, source: SourceFiles) -> None:
        """Forget modules of these names that were imported from elsewhere, or edited since."""
        stale = {name for name in source.modules if self._served.get(name) != source}
        if not stale:
            return
        self._served |= dict.fromkeys(stale, source)
        for name in [name for name in sys.modules if name.partition(".")[0] in stale]:
            del sys.modules[name]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        source = self._served.get(name.partition(".")[0])
        if source is None:
            return None
        spec = PathFinder.find_spec(name, path or [str(source.root)])
        if spec and spec.origin:
            text = source.contents.get(os.path.relpath(spec.origin, source.root))
            if text is not None:
                spec.loader = _AsRead(name, spec.origin, text)
        return spec


class _AsRead(SourceFileLoader):
    """Runs the text that the digest was taken of: not a later edit, nor stale bytecode."""

    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._text, self.path)


@functools.cache
def _finder() -> _Finder:
    sys.meta_path.insert(0, finder := _Finder())
    return finder
