"""When two examples are the same one."""

from collections.abc import Hashable, Iterable
from hashlib import sha256
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from geoaft.data.kinds import Articles, Dataset, Judged, Labelled, Taxonomy


def plain(text: str) -> str:
    """A text without its case and spacing."""
    return " ".join(normalize("NFC", text).casefold().split())


def number(values: Iterable[Hashable]) -> NDArray[np.int64]:
    """Equal values get equal numbers, from 0 in order of appearance."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(value, len(seen)) for value in values], np.int64)


def size(data: Dataset) -> int:
    return len(_examples(data))


def identities(data: Dataset) -> NDArray[np.int64] | None:
    """A number that copies share. Features have none, since equal measurements are no copy."""
    examples = _examples(data)
    match data.modality if isinstance(data, Labelled) else "texts":
        case "texts":
            return number(map(plain, examples))
        case "text pairs":
            return number(frozenset(map(plain, pair)) for pair in examples.tolist())
        case "images":
            return number(sha256(image.tobytes()).digest() for image in examples)
    return None


def _examples(data: Dataset) -> NDArray[Any]:
    match data:
        case Labelled():
            return data.inputs
        case Judged():
            return data.queries
        case Taxonomy():
            return data.leaves
        case Articles():
            return data.texts
    raise TypeError(f"a data set is Labelled, Judged, Taxonomy or Articles, not {type(data)}")
