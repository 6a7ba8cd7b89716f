"""Opening a frozen study. Only a file that still says what its lock holds may run."""

from pathlib import Path
from shlex import quote
from typing import Any

from geoaft.errors import InputError, under
from geoaft.protocol.difference import Change, difference
from geoaft.protocol.extensions import as_frozen
from geoaft.protocol.lock import Lock, Revision, lock_path, read_lock
from geoaft.protocol.yaml_file import read_yaml


def read_source(path: Path) -> dict[str, Any]:
    """The file's protocol: everything but `run`."""
    return {key: value for key, value in read_yaml(path).items() if key != "run"}


def edits(source: dict[str, Any], revision: Revision) -> list[Change]:
    """How a file departs from a revision. Spelling a frozen value another way is no edit."""
    frozen = revision.protocol.model_dump(mode="json")
    return [
        change
        for change in difference(revision.source, source)
        if change.after is None or _at(source, change.key) != _at(frozen, change.key)
    ]


def _at(values: Any, key: tuple[str, ...]) -> Any:
    for step in key:
        if not isinstance(values, dict) or step not in values:
            return LookupError
        values = values[step]
    return values


def open_frozen(path: Path) -> Lock:
    source, name = read_source(path), quote(str(path))
    with under(file=path):
        if not lock_path(path).exists():
            raise InputError(f"not frozen; run `geoaft freeze {name}`")
        lock = read_lock(lock_path(path))
        if changes := edits(source, lock.current):
            first, more = changes[0], f", with {len(changes) - 1} more" * (len(changes) > 1)
            raise InputError(
                f"edited since it was frozen ({first.before or '(absent)'} → "
                f"{first.after or '(absent)'}{more}); undo that, or run "
                f'`geoaft amend {name} --reason "..."`',
                *first.key,
            )
        as_frozen(lock.current.protocol.plugins, path.parent)
    return lock
