"""The block of a preregistration that describes the user's own file or folder."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from geoaft.errors import InputError
from geoaft.options import Earlier, Options

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

_SINGLE = (
    *("text", "text_pair", "label", "parent", "prompt", "response"),
    *("query", "document", "child", "split", "group"),
)
# The columns that each shape of table needs, and those that it may have beside split and group.
_SHAPES = (
    ({"text", "label"}, {"text_pair", "parent"}),
    ({"features", "label"}, {"parent"}),
    ({"prompt", "response"}, set[str]()),
    ({"text"}, set[str]()),
    ({"query", "document"}, set[str]()),
    ({"child", "parent"}, set[str]()),
)


class SplitPaths(Options):
    """A file or a folder for each split. One that is left out is drawn from `train`."""

    train: Name
    validation: Name | None = None
    test: Name | None = None


def _one_or_each(value: object) -> object:
    """Pick the side of the union first, so that a fault is reported once."""
    if isinstance(value, Mapping):
        return SplitPaths.parse(value)
    if not isinstance(value, SplitPaths) and not (
        isinstance(value, str | int) and f"{value}".strip()
    ):
        raise InputError("expected a file or a folder, or one for each of train, validation, test")
    return value


class OwnData(Options):
    """A file or a folder. The keys from `text` to `group` name columns of a table."""

    path: Annotated[Name | SplitPaths, BeforeValidator(_one_or_each)]
    """Relative to the preregistration."""
    columns: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """The names of all the columns, for a file with no header."""
    text: Name | None = None
    text_pair: Name | None = None
    features: tuple[Name, ...] | None = None
    """Columns of numbers. `*` stands for any characters, as in `dim_*`."""
    label: Name | None = None
    """A class or, for regression, a number."""
    parent: Name | None = None
    """The coarser class of each label, or the parent of each `child`."""
    prompt: Name | None = None
    response: Name | None = None
    query: Name | None = None
    document: Name | None = None
    child: Name | None = None
    split: Name | None = None
    group: Name | None = None
    ignore: tuple[Name, ...] = ()
    """Columns that `*` must not match, and that assign no splits."""
    standardise: Annotated[bool, Earlier(False)] = True
    """Whether each column of `features` is scaled by its training rows, so that units are moot."""
    strict: Annotated[bool, Earlier(False)] = True
    """Whether to guard against row ids, unnamed splits and cells that read in two ways."""

    def paths(self) -> dict[str | None, str]:
        """By split, or under None if there is one path for all."""
        if isinstance(self.path, str):
            return {None: self.path}
        return {split: path for split, path in self.path if path}

    def named(self) -> dict[str, str]:
        """The single columns that are named, by key."""
        return {key: name for key in _SINGLE if (name := getattr(self, key))}

    def headings(self) -> list[str]:
        """Every name or pattern that the table's header must match."""
        return [*self.named().values(), *(self.features or ())]

    @model_validator(mode="after")
    def _columns_make_a_shape(self) -> Self:
        if not isinstance(self.path, str) and (self.split or self.child):
            key = "split" if self.split else "child"
            raise InputError("this key takes one table for all the splits; give one `path`", key)
        keys = {*self.named(), *(["features"] if self.features else [])}
        rest = keys if self.child else keys - {"split", "group"}
        if keys and not any(needs <= rest <= needs | may for needs, may in _SHAPES):
            raise InputError(
                f"the columns given ({', '.join(sorted(keys))}) describe no kind of data; give "
                "text and label, features and label, prompt and response, text alone, query and "
                "document, or only child and parent"
            )
        return self
