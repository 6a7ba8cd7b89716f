"""A task's `data` option: a registered name, or the user's own file."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Annotated

from pydantic import BeforeValidator, ValidationInfo

from geoaft import registry
from geoaft.data.kinds import Dataset, Graded
from geoaft.data.own import OwnData
from geoaft.errors import InputError
lazy from geoaft.data.files.reading import read


def _choose(value: object, info: ValidationInfo) -> str | OwnData:
    """Pick the side of the union first, so that a fault is reported once."""
    if isinstance(value, Mapping | OwnData):
        return OwnData.parse(value, from_lock=bool((info.context or {}).get("from_lock")))
    if not isinstance(value, str):
        raise InputError("expected a data set's name, or a block with `path: your file`")
    try:
        registry.locate("data set", value)
    except InputError:
        if PurePath(value).suffix or "/" in value:
            raise InputError(f"for your own data, write `data: {{path: {value}}}`") from None
        raise
    return value


Data = Annotated[str | OwnData, BeforeValidator(_choose)]


def load(data: Data, home: Path, kind: type[Dataset] = Dataset) -> Dataset:
    """The data, read once in a process unless its file changes. Callers must not alter it.

    A user's labels are numbers if the `kind` wanted is `Graded`, and otherwise classes. The data
    may turn out to be of another kind, so the caller checks.
    """
    if isinstance(data, str):
        registered: Dataset = registry.load("data set", data)()
        return registered
    return read(data, home, numeric_labels=kind is Graded)


def name_of(data: Data) -> str:
    """The key under which the data's hash is frozen."""
    return data if isinstance(data, str) else ", ".join(data.paths().values())


def components(data: Data) -> list[registry.Component]:
    return [("data set", data)] if isinstance(data, str) else []
