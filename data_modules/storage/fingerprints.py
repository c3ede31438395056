"""Hashes of source code that ignore comments, docstrings and layout. Nothing is imported."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

from data_modules.storage.digests import digest_of

OUR_PACKAGES = ("data_modules", "lightning_fas")
PLUMBING = (
    *("data_modules.catalog", "data_modules.storage"),  # Datasets count by their content.
    *("data_modules.cores", "data_modules.errors", "data_modules.progress"),
)
"""Modules that cannot change a pixel or a weight."""


class Import(NamedTuple):
    module: str
    name: str = ""
    """What is taken from the module; empty for all of it."""
    alias: str = ""


def code_hashes(
    paths: Iterable[str],
    installed: Iterable[str] = (),
    ignored: Callable[[str], bool] = lambda module: False,
) -> dict[str, str]:
    """The hash of each module that defines one of `paths`, and of each that it imports in turn.

    A path names a class or a module. Installed libraries are left out, but for ours and the
    `installed` packages that are named.
    """
    todo = [Import(*path.rpartition(".")[::2]) if "." in path else Import(path) for path in paths]
    followed = {*OUR_PACKAGES, *installed}
    hashes: dict[str, str] = {}
    while todo:
        module = _defining_module(todo.pop(), followed)
        if not module or module in hashes or module.startswith(PLUMBING) or ignored(module):
            continue
        hashes[module], imports = _read(module)
        todo += imports
    return dict(sorted(hashes.items()))


def source_file(module: str) -> Path | None:
    """The module's Python file, which for a package is its `__init__.py`."""
    loaded = getattr(sys.modules.get(module), "__file__", None)  # A script has no spec.
    file = Path(loaded or getattr(_find(module), "origin", None) or "")
    return file if file.suffix == ".py" and file.exists() else None


def _find(module: str) -> ModuleSpec | None:
    parent = module.rpartition(".")[0]
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    if not parent:
        return find_spec(module)
    folders = getattr(_find(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(module, list(folders)) if folders else None


def _defining_module(wanted: Import, followed: set[str]) -> str | None:
    """A package that only passes a name on does not count, or each model would depend on all."""
    package = wanted.module.partition(".")[0]
    if package not in followed and _is_library(package):
        return None
    if wanted.name and source_file(inner := f"{wanted.module}.{wanted.name}"):
        return inner
    if not (file := source_file(wanted.module)):
        return None
    if wanted.name and file.name == "__init__.py":
        for passed in _read(wanted.module)[1]:
            if passed.alias == wanted.name and passed.module != wanted.module:
                return _defining_module(passed, followed)
    return wanted.module


def _is_library(package: str) -> bool:
    if package in sys.stdlib_module_names or not (spec := _find(package)):
        return package != "__main__"
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    return not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


def _read(module: str) -> tuple[str, list[Import]]:
    file = source_file(module)
    assert file is not None
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    return _parse(file.read_bytes(), package)


@lru_cache(512)
def _parse(source: bytes, package: str) -> tuple[str, list[Import]]:
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [line for line in node.body if not _is_docstring(line)]
    imports = [each for node in nodes for each in _imports(node, package)]
    return digest_of(ast.unparse(tree))[:12], imports


def _is_docstring(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


def _imports(node: ast.AST, package: str) -> Iterator[Import]:
    if isinstance(node, ast.Import):
        yield from (Import(each.name) for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (Import(module, each.name, each.asname or each.name) for each in node.names)
