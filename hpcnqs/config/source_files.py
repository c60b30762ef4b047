"""The files that a user's module is made from, found without running any of them."""

import ast
import importlib.util
import re
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from hpcnqs.errors import InputError
from hpcnqs.store.retry import explaining, patiently


class SourceFiles(NamedTuple):
    root: Path  # the folder that holds the module
    modules: frozenset[str]  # it, and the user's other modules there that it imports
    contents: dict[str, bytes]  # by path from the root


def source_files(name: str, folder: Path) -> SourceFiles:
    """Of a top-level module or package, in `folder` or else wherever Python finds it."""
    importlib.invalidate_caches()
    spec = PathFinder.find_spec(name, [str(folder)])
    if spec and _is_library(name) and (spec.origin is None or name in sys.modules):
        if spec.origin:
            raise InputError(f"{spec.origin} has the name of a library that is in use; rename it")
        spec = None  # only a folder that happens to have this name
    if spec is None and name not in ("hpcnqs", "__main__", *sys.stdlib_module_names):
        spec = PathFinder.find_spec(name) or importlib.util.find_spec(name)
    if spec is None or not _place(spec).exists():
        return SourceFiles(folder, frozenset(), {})
    root = _place(spec).parent
    with explaining(f"cannot read the source of {name}"):
        return _followed(name, root)


def _followed(name: str, root: Path) -> SourceFiles:
    modules, contents = [name], {}
    for module in modules:  # which grows
        spec = PathFinder.find_spec(module, [str(root)])
        assert spec is not None
        place = _place(spec)
        for file in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
            contents[str(file.relative_to(root))] = text = patiently(file.read_bytes)
            nodes = _nodes(text)
            for data in _data_files(nodes, file.parent):
                contents[str(data.relative_to(root))] = patiently(data.read_bytes)
            for other in _imports(nodes):
                is_new = other not in modules and not _is_library(other)
                if is_new and PathFinder.find_spec(other, [str(root)]):
                    modules.append(other)
    return SourceFiles(root, frozenset(modules), contents)


def _place(spec: ModuleSpec) -> Path:
    """A module's file, or a package's folder."""
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""])))


def _is_library(name: str) -> bool:
    if name == "hpcnqs" or name in sys.stdlib_module_names:
        return True
    spec = PathFinder.find_spec(name)
    return spec is not None and bool({"site-packages", "dist-packages"} & set(_place(spec).parts))


def _nodes(text: bytes) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):  # importing it will say what is wrong
        return []


def _imports(nodes: list[ast.AST]) -> Iterator[str]:
    """Also those inside methods, which a job reaches long after it was submitted."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _data_files(nodes: list[ast.AST], folder: Path) -> Iterator[Path]:
    """Those beside or below the source whose names it spells out."""
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(text := node.value, str):
            is_relative_path = re.fullmatch(r"\w[\w ./=+-]{0,80}", text) and ".." not in text
            if is_relative_path and (folder / text).is_file():
                yield folder / text
