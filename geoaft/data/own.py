"""The block of a preregistration that describes the user's own file or folder."""

from typing import Annotated, Self

from pydantic import StringConstraints, model_validator

from geoaft.errors import InputError
from geoaft.options import Options

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

# The columns that each shape of table needs, and those that it may have beside split and group.
_SHAPES = (
    ({"text", "label"}, {"text_pair", "parent"}),
    ({"features", "label"}, {"parent"}),
    ({"text"}, set[str]()),
    ({"query", "document"}, set[str]()),
    ({"child", "parent"}, set[str]()),
)


class OwnData(Options):
    """A file or a folder. Every key but `path` names a column of a table."""

    path: Name
    """Relative to the preregistration."""
    text: Name | None = None
    text_pair: Name | None = None
    features: tuple[Name, ...] | None = None
    """Columns of numbers. `*` stands for any characters, as in `dim_*`."""
    label: Name | None = None
    parent: Name | None = None
    """The coarser class of each label, or the parent of each `child`."""
    query: Name | None = None
    document: Name | None = None
    child: Name | None = None
    split: Name | None = None
    group: Name | None = None

    def columns(self) -> dict[str, str]:
        """The single columns that are named, by key."""
        return self.model_dump(exclude={"path", "features"}, exclude_none=True)

    def headings(self) -> list[str]:
        """Every name or pattern that the table's header must match."""
        return [*self.columns().values(), *(self.features or ())]

    @model_validator(mode="after")
    def _columns_make_a_shape(self) -> Self:
        keys = {*self.columns(), *(["features"] if self.features else [])}
        rest = keys if self.child else keys - {"split", "group"}
        if keys and not any(needs <= rest <= needs | may for needs, may in _SHAPES):
            raise InputError(
                f"the columns given ({', '.join(sorted(keys))}) describe no kind of data; give "
                "text and label, features and label, text alone, query and document, or only "
                "child and parent"
            )
        return self
