"""A job's identity: all that can change its numbers, and nothing else.

That is its slice of the protocol, the versions of the libraries that compute, and its code without
comments and docstrings. Snakemake does not notice edits to imported modules, so the identity is
part of each job's file name. The code is read, never imported.
"""

import ast
import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

from geoaft import registry
from geoaft.hashing import sha256
from geoaft.protocol.cell import Cell, Job
from geoaft.protocol.schema import provide
from geoaft.registry import Component

TRAINER = "geoaft.training.cell"
OUTSIDE = "_outside"
"""Ends the name of a job that runs a user's command or imports results. It has its own rule."""
_ROOT = Path(__file__).parents[2]
_CUDA = "geoaft.kernels.cuda"
_COMPUTES_NOTHING = (
    *("geoaft.errors", "geoaft.files", "geoaft.plugins", "geoaft.registry"),
    *("geoaft.protocol.", "geoaft.store.", "geoaft.training.progress"),
    *("geoaft.methods.peft_checks", "geoaft.methods.usage"),
)
"""These name, check, refuse or hand over. What they decide is in the lock."""
_FOR_OWN_DATA, _FOR_MODELS = ("geoaft.data.files.",), ("geoaft.models.backbone",)
LIBRARIES = ("torch", "numpy", "numba", "llvmlite")
MODEL_LIBRARIES = ("transformers", "tokenizers", "peft", "torchao", "pillow")


def job_name(job: Job) -> str:
    """A file name that is new whenever the job's result on the CPU may be."""
    if job.cell.setting.runner:
        identity = sha256([job.model_dump(mode="json"), cell_code(job.cell)])
        return f"{job_label(job)}-{identity[:16]}{OUTSIDE}"
    options = job.cell.setting.options
    uses_more = options.get("model") or options.get("precision", "fp32") != "fp32"
    libraries = [_release(name) for name in LIBRARIES + MODEL_LIBRARIES * bool(uses_more)]
    identity = sha256([job.model_dump(mode="json"), cell_code(job.cell), libraries])
    return f"{job_label(job)}-{identity[:16]}"


@cache
def cuda_code() -> str:
    """The digest of the kernels that only a job on a GPU runs."""
    paths = sorted((_ROOT / "geoaft/kernels").rglob("*.py"))
    modules = (".".join(path.relative_to(_ROOT).with_suffix("").parts) for path in paths)
    return sha256([_read(module)[0] for module in modules if module.startswith(_CUDA)])


@cache
def _release(library: str) -> str:
    """Without a build's label, such as +cpu, since the device is no part of an identity."""
    return version(library).partition("+")[0]


def job_label(job: Job) -> str:
    return cell_label(job.cell.regime, "" if job.methods else job.cell.method)


def cell_label(regime: str, method: str) -> str:
    """Readable, and safe in a path and in a shell whatever the names hold."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", f"{regime} {method}")[:80].strip("-") or "cell"


def cell_code(cell: Cell) -> str:
    if cell.setting.runner:  # an upgrade of GeoAFT must not repeat a user's training
        return sha256(cell.setting.runner)
    return code_of(cell, {*cell.setting.uses, *cell.grid.uses}, TRAINER)


def code_of(cell: Cell, components: Collection[Component], *modules: str) -> str:
    """The digest of some of a cell's components. A plug-in may build on any built-in entry."""
    if not provide(cell.plugins, components):
        options = cell.setting.options
        unused = _FOR_OWN_DATA * (not isinstance(options.get("data"), dict))
        unused += _FOR_MODELS * (not options.get("model"))
        entries = sorted(registry.locate(*each) for each in components)
        return code_digest(*modules, *entries, unused=unused)
    entries = sorted(entry for table in registry.REGISTRY.values() for entry in table.values())
    hashes = [plugin.sha256 for plugin in cell.plugins.values()]
    return sha256([code_digest(*modules, *entries), hashes])


@cache
def code_digest(*entries: str, unused: tuple[str, ...] = ()) -> str:
    """The digest of these modules, or `module:attribute` entries, and of all that they import."""
    starts = (entry.partition(":")[0] for entry in entries)
    modules = _closure(starts, (*_COMPUTES_NOTHING, _CUDA, *unused))
    return sha256([entries, {module: _read(module)[0] for module in modules}])


def _closure(modules: Iterable[str], skipped: tuple[str, ...]) -> set[str]:
    found, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in found and not module.startswith(skipped):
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
    tree, names = ast.parse(path.read_bytes()), []
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]
    ours = [name for name in names if name.startswith("geoaft.") and _path(name)]
    return hashlib.sha256(ast.dump(tree, annotate_fields=False).encode()).hexdigest(), ours


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, without the expressions, which are most of a file and import nothing."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)
