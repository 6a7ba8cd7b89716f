"""When two examples are the same one."""

from collections.abc import Hashable, Iterable, Iterator
from hashlib import sha256
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from geoaft.data.kinds import Articles, Dataset, Judged, Prompted, Rows, Taxonomy, WithInputs

_SLACK = 2
"""Related columns give more equal rows than independent ones would. Up to this factor is chance."""
_RARE = 0.01
"""A row is never repeated by chance if independent columns would give fewer such rows than this."""


def plain(text: str) -> str:
    """A text without its case and spacing."""
    return " ".join(normalize("NFC", text).casefold().split())


def number(values: Iterable[Hashable]) -> NDArray[np.int64]:
    """Equal values get equal numbers, from 0 in order of appearance."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(value, len(seen)) for value in values], np.int64)


def firsts(values: NDArray[np.int64]) -> Rows:
    """For each value, the first place that holds it."""
    _, first, which = np.unique(values, return_index=True, return_inverse=True)
    return first[which]


def size(data: Dataset) -> int:
    return len(_examples(data))


def is_numeric(data: Dataset) -> bool:
    return isinstance(data, WithInputs) and data.modality == "features"


def fingerprint(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


def fingerprints(data: Dataset) -> list[str]:
    """A hash of each example's input, whatever its label, its place and the way it was saved."""
    return list(map(fingerprint, _contents(data)))


def identities(data: Dataset) -> NDArray[np.int64]:
    """A number that copies share. Rows of numbers that are equal by chance are no copies."""
    if isinstance(data, WithInputs) and data.modality == "text pairs" and data.ordered:
        return number(tuple(map(plain, pair)) for pair in data.inputs.tolist())
    if not is_numeric(data):
        return number(fingerprints(data))
    same = equal_rows(features := _examples(data))
    if same.max() + 1 == len(same):
        return same
    apart = np.where(_by_chance(features, same), len(same) + np.arange(len(same)), same)
    return number(apart.tolist())


def equal_rows(features: NDArray[np.float64]) -> NDArray[np.int64]:
    return number(sha256((row + 0.0).tobytes()).digest() for row in features)  # −0 + 0 is 0


def _by_chance(features: NDArray[np.float64], same: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether columns with these values, were they independent, would repeat each row as well."""
    expected = np.full(len(same), float(len(same)))
    for values in _variables(features):
        expected *= np.bincount(values)[values] / len(same)
        if expected.max() < _RARE:
            break
    repeats, likely = np.bincount(same)[same] - 1, expected >= _RARE
    noise = 6 * np.sqrt(expected[likely].sum())  # of a count in which each pair counts twice
    return likely & bool(repeats[likely].sum() <= _SLACK * expected[likely].sum() + noise)


def _variables(features: NDArray[np.float64]) -> Iterator[Rows]:
    """Each column's values, numbered. Neighbours that make a one-hot code are one variable."""
    held = np.zeros(len(features), np.intp)
    for column in features.T:
        values = np.unique(column, return_inverse=True)[1]
        if (held * values).any():
            yield held
            held = values
        else:
            held = np.where(values, values + held.max(), held)
    yield held


def _contents(data: Dataset) -> Iterable[bytes]:
    examples = _examples(data)
    if not isinstance(data, WithInputs) or data.modality == "texts":
        return (ascii(plain(text)).encode() for text in examples)
    if data.modality == "text pairs":
        return (ascii(sorted(map(plain, pair))).encode() for pair in examples.tolist())
    if data.modality == "images":
        return (image.tobytes() for image in examples)
    # Saving a table again may move its columns, and drop its numbers' last digits.
    by_name = np.argsort([plain(name) for name in data.columns], kind="stable")
    order = by_name if data.columns else slice(None)
    return ((row[order] + 0.0).astype("<f4").tobytes() for row in examples)


def _examples(data: Dataset) -> NDArray[Any]:
    match data:
        case WithInputs():
            return data.inputs
        case Prompted():
            return data.prompts
        case Judged():
            return data.queries
        case Taxonomy():
            return data.leaves
        case Articles():
            return data.texts
    raise TypeError(f"a data set is one of the kinds in geoaft.data.kinds, not {type(data)}")
