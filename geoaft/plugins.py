"""A family, method, task or data set from the user's own Python file.

    @geoaft.plugins.register("family", "chebyshev")
    class Chebyshev(Family): ...

Reading a file and executing it are apart, so that whatever only reads results runs none of it.
"""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.util import decode_source
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from geoaft import registry
from geoaft.errors import InputError, under, unknown

_BASES = {
    "family": "geoaft.geometry.family:Family",
    "method": "geoaft.methods.method:Method",
    "task": "geoaft.tasks.task:Task",
}
_registering: ContextVar[dict[registry.Component, Any]] = ContextVar("registering")


def register[T](table: str, name: str) -> Callable[[T], T]:
    """Name a `family`, `method` or `task` class, or a `data set` function.

    The name exists only for a study that lists the file, and inside `using`.
    """
    if table not in registry.REGISTRY:
        raise InputError(unknown("kind of plug-in", table, registry.REGISTRY))
    if not isinstance(name, str) or not name.isidentifier():
        raise InputError(f"{name!r} cannot name a {table}; use letters, digits and _")
    if name in registry.REGISTRY[table]:
        raise InputError(f"GeoAFT already has a {table} {name!r}; choose another name")

    def add(entry: T) -> T:
        _check_shape(table, entry)
        if (added := _registering.get(None)) is not None:
            if (table, name) in added:
                raise InputError(f"the {table} {name!r} is registered twice; rename one")
            added[table, name] = entry
            registry.extend(added)
        return entry

    return add


def _check_shape(table: str, entry: Any) -> None:
    if table not in _BASES:
        if not inspect.isfunction(inspect.unwrap(entry)):
            raise InputError("a data set must be a function that returns the data")
    elif not (inspect.isclass(entry) and issubclass(entry, resolve_name(_BASES[table]))):
        raise InputError(f"a {table} must be a subclass of {_BASES[table].replace(':', '.')}")
    elif missing := sorted(getattr(entry, "__abstractmethods__", ())):
        raise InputError(f"{entry.__name__} must also define {', '.join(missing)}")


@dataclass(frozen=True)
class Source:
    """A file's text. What is hashed is what is executed, whatever happens to the file meanwhile."""

    path: Path
    text: str

    @classmethod
    def read(cls, path: Path) -> Source:
        """As Python reads it, so line ends and a byte order mark do not change the hash."""
        if not path.is_file():
            raise InputError(f"no such file as {path}; give it relative to the preregistration")
        try:
            return cls(path.resolve(), decode_source(path.read_bytes()))
        except SyntaxError, UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None

    @property
    def sha256(self) -> str:
        return sha256(self.text.encode()).hexdigest()


@contextmanager
def using(*paths: str | Path) -> Iterator[None]:
    """Execute these files, and know their names, and no other plug-in's, inside the block."""
    with restoring():
        activate([Source.read(Path(path)) for path in paths])
        yield


@contextmanager
def restoring() -> Iterator[None]:
    """Leave the registry as the block found it."""
    before = registry.added()
    try:
        yield
    finally:
        registry.extend(before)


def activate(sources: Sequence[Source]) -> list[tuple[registry.Component, ...]]:
    """Put these files' entries in place of any other plug-in's, and say what each provides."""
    entries, provided = _execute(tuple(sources))
    registry.extend(entries)
    return provided


@cache
def _execute(
    sources: tuple[Source, ...],
) -> tuple[dict[registry.Component, Any], list[tuple[registry.Component, ...]]]:
    entries: dict[registry.Component, Any] = {}
    provided, token = [], _registering.set(entries)
    try:
        for source in sources:
            known = len(entries)
            registry.extend(entries)
            with blaming([source]):
                _run(source)
            provided.append(tuple(entries)[known:])
            if not provided[-1]:
                with under(file=source.path):
                    raise InputError("registers nothing; use `@geoaft.plugins.register`")
    finally:
        _registering.reset(token)
    return entries, provided


def _run(source: Source) -> None:
    module = ModuleType(f"geoaft_plugin_{source.sha256[:16]}")
    module.__file__ = str(source.path)
    sys.modules[module.__name__] = module  # pydantic and dataclasses look their classes up here
    try:
        code = compile(source.text, source.path, "exec")
    except SyntaxError as error:
        raise _fault(source.path, error.lineno or 1, f"SyntaxError: {error.msg}") from None
    try:
        exec(code, module.__dict__)
    except InputError as error:
        raise _blamed(error, [source]) or error from None


@contextmanager
def blaming(sources: Iterable[Source]) -> Iterator[None]:
    """Show a crash that passed through one of these files as its file and line."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if (fault := _blamed(error, sources)) is None:
            raise
        raise fault from error


def _blamed(error: BaseException, sources: Iterable[Source]) -> InputError | None:
    paths = {str(source.path) for source in sources}
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
    if not frames:
        return None
    problem = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return _fault(Path(frames[-1].filename), frames[-1].lineno, problem)


def _fault(path: Path, line: int | None, problem: str) -> InputError:
    error = InputError(f"line {line}: {problem}")
    error.file = path
    return error
