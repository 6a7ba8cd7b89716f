"""Errors that a user can fix. Commands show them as a message, with no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """Bad input, shown as `file: key.path: problem`."""

    def __init__(self, problem: str, *key: str | int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.key = key
        self.file: Path | None = None

    def __str__(self) -> str:
        parts = (self.file, ".".join(map(str, self.key)), self.problem)
        return ": ".join(str(part) for part in parts if part)


@contextmanager
def under(*key: str | int, file: Path | None = None) -> Iterator[None]:
    """Place any InputError raised in the block under this key, and in this file."""
    try:
        yield
    except InputError as error:
        if error.file is None:
            error.key = (*key, *error.key)
            error.file = file
        raise


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that a name does not exist, and suggest the nearest one or list them all."""
    choices = sorted(known)
    if nearest := get_close_matches(str(name).lower(), choices, n=1):
        return f"no {what} {name!r}; did you mean {nearest[0]!r}?"
    return f"no {what} {name!r}; choose from: {', '.join(choices) or '(none)'}"
