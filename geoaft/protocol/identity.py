"""A cell's identity: its slice of the protocol, and a digest of the code that trains it.

Snakemake does not notice edits to imported modules, so the identity is part of each cell's file
name. The code is every GeoAFT module that the trainer, or the cell's own task, method, families
and data set, import directly or not. It is read, never imported.
"""

import ast
import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from geoaft import registry
from geoaft.hashing import sha256
from geoaft.protocol.cell import Cell
from geoaft.protocol.schema import provide
from geoaft.registry import Component

TRAINER = "geoaft.training.cell"
_ROOT = Path(__file__).parents[2]
# These two only name other modules. A new entry must not retrain every cell.
_DIRECTORIES = {"geoaft", "geoaft.registry"}


def cell_name(cell: Cell) -> str:
    """A file name that is new whenever the cell's result may be."""
    identity = sha256([cell.model_dump(mode="json"), cell_code(cell)])
    return f"{cell_label(cell.regime, cell.method)}-{identity[:16]}"


def cell_label(regime: str, method: str) -> str:
    """Readable, and safe in a path and in a shell whatever the names hold."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", f"{regime} {method}")[:80].strip("-") or "cell"


def cell_code(cell: Cell) -> str:
    return code_of(cell, {*cell.setting.uses, *cell.grid.uses}, TRAINER)


def code_of(cell: Cell, components: Collection[Component], *modules: str) -> str:
    """The digest of some of a cell's components. A plug-in may build on any built-in entry."""
    if not provide(cell.plugins, components):
        return code_digest(*modules, *sorted(registry.locate(*each) for each in components))
    entries = sorted(entry for table in registry.REGISTRY.values() for entry in table.values())
    hashes = [plugin.sha256 for plugin in cell.plugins.values()]
    return sha256([code_digest(*modules, *entries), hashes])


@cache
def code_digest(*entries: str) -> str:
    """The digest of these modules, or `module:attribute` entries, and of all that they import."""
    modules = _closure(entry.partition(":")[0] for entry in entries)
    return sha256([entries, {module: _read(module)[0] for module in modules}])


def _closure(modules: Iterable[str]) -> set[str]:
    found, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += _read(module)[1]
    return found


@cache
def _path(module: str) -> Path | None:
    stem = _ROOT.joinpath(*module.split("."))
    return next((p for p in (stem.with_suffix(".py"), stem / "__init__.py") if p.is_file()), None)


@cache
def _read(module: str) -> tuple[str, list[str]]:
    """A module's hash, and the GeoAFT modules that it imports."""
    path = _path(module)
    assert path is not None, module
    text = path.read_text(encoding="utf-8")
    names = []
    for node in _statements(ast.parse(text)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    ours = [n for n in names if n.startswith("geoaft.") and n not in _DIRECTORIES and _path(n)]
    return hashlib.sha256(text.encode()).hexdigest(), ours


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, without the expressions, which are most of a file and import nothing."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)
