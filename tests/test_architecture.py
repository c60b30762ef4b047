"""Nothing outside a class's own file asks for its name."""

import ast
from pathlib import Path

import pytest

import hpcnqs
from hpcnqs.config import registry

PACKAGE = Path(hpcnqs.__file__).parent
HOMES = {
    name: PACKAGE.parent.joinpath(*path.partition(":")[0].split("."))
    for kind in ("model", "ansatz")
    for name, path in registry.BUILT_IN[kind].items()
}
MADE_OF = {"pairing-vit": ("pairing", "vit"), "j1-j2": ("heisenberg",)}
PLAIN_WORDS = {"bonds"}  # also a start, and a key of the results


@pytest.fixture(scope="module")
def words():
    """By file: its string literals, and the modules that it imports."""
    found = {}
    for file in PACKAGE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        found[file] = {node.value for node in nodes if isinstance(node, ast.Constant)}
        found[file] |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    return found


@pytest.mark.parametrize("name", HOMES)
def test_a_name_stands_only_in_the_registry_and_its_own_file(words, name):
    home = HOMES[name]
    module = ".".join(home.relative_to(PACKAGE.parent).parts)
    for file, used in words.items():
        homes = [home, *(HOMES[whole] for whole, parts in MADE_OF.items() if name in parts)]
        if file == Path(registry.__file__) or any(map(file.with_suffix("").is_relative_to, homes)):
            continue
        assert name in PLAIN_WORDS or name not in used, file
        if name != registry.PASSED:
            assert not any(f"{word}.".startswith(f"{module}.") for word in used), file
