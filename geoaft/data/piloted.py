"""The record of the examples that pilots have scored, which every study in a folder shares."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from geoaft import files
from geoaft.data.duplicates import fingerprints, identities, size
from geoaft.data.kinds import Dataset, Graded, Labelled, Prompted, Rows, WithInputs
from geoaft.data.own import OwnData
from geoaft.data.source import Data, load
from geoaft.errors import InputError, under
from geoaft.hashing import sha256
from geoaft.options import Options

FOLDER = "piloted"
"""Beside the preregistrations. It holds a file for each set of rows, so clones merge cleanly."""

Scored = tuple[int, str, str]
"""An example's row, the hash of its input, and the hash of its label."""


class _Record(Options):
    format: Literal[1] = 1
    data: str
    """Equal for two readings of one file that number their examples alike."""
    inputs: dict[str, Any]
    """The keys of `data` that named the columns of an example's input."""
    scored: list[Scored]


def record(home: Path, data: Data, rows: Rows, kind: type[Dataset] = Dataset) -> None:
    dataset = load(data, home, kind)
    examples = _examples(dataset)
    scored = [examples[row] for row in rows]
    content = _Record(
        data=_name(dataset), inputs=_inputs(data, dataset), scored=scored
    ).model_dump()
    path = home / FOLDER / f"{sha256(content)[:16]}.json"
    try:
        if not path.exists():
            files.write(path, json.dumps(content).encode())
    except OSError as error:
        raise InputError(
            f"a pilot must record what it scores, and cannot write to {path.parent} "
            f"({error.strerror}); copy the study to a folder that you can write to"
        ) from None


def scored_rows(home: Path, data: Data, kind: type[Dataset] = Dataset) -> Rows:
    """The rows that hold an example that some pilot scored, wherever it has moved since."""
    if not (records := [_read(path) for path in sorted((home / FOLDER).glob("[!.]*.json"))]):
        return np.array([], np.intp)
    dataset = load(data, home, kind)
    found, name, inputs = np.zeros(size(dataset), np.bool_), _name(dataset), _inputs(data, dataset)
    for each in records:
        if each.data == name:
            found[[row for row, _, _ in each.scored]] = True
            continue
        as_piloted = dataset
        if (
            isinstance(data, OwnData)
            and each.inputs.keys() == inputs.keys()
            and each.inputs != inputs
        ):
            with suppress(InputError):  # the table may no longer have those columns
                as_piloted = load(OwnData.parse(data.model_dump() | each.inputs), home, kind)
        found |= _among(as_piloted, each.scored)
    same = identities(dataset)
    return np.flatnonzero(np.isin(same, same[found]))


def _among(data: Dataset, scored: list[Scored]) -> NDArray[np.bool_]:
    """A row that equals others by chance stands for one of them: itself, if it has not moved."""
    examples, same = _examples(data), identities(data)
    inputs = np.array([example[1] for example in examples])
    _, which, counts = np.unique(inputs, return_inverse=True, return_counts=True)
    by_chance = counts[which] > np.bincount(same)[same]
    found = ~by_chance & np.isin(inputs, [example[1] for example in scored])
    unmoved = set(scored).intersection(examples)
    moved = Counter(example[1:] for example in scored if example not in unmoved)
    for example in examples:
        if example in unmoved or moved[example[1:]]:
            moved[example[1:]] -= example not in unmoved
            found[example[0]] = True
    return found


def _inputs(data: Data, dataset: Dataset) -> dict[str, Any]:
    if isinstance(data, OwnData) and data.prompt:
        return {"prompt": data.prompt}
    if not isinstance(data, OwnData) or not isinstance(dataset, WithInputs):
        return {}
    if data.features:
        return {"features": sorted(set(dataset.columns))}
    return {"text": data.text, "text_pair": data.text_pair} if data.text else {}


def _name(data: Dataset) -> str:
    # A table's rows are the same examples whether they have classes, targets or responses.
    kind = Labelled if isinstance(data, Graded | Prompted) else type(data)
    return sha256([data.sha256, kind.__name__, size(data)])


def _examples(data: Dataset) -> list[Scored]:
    labels = [""] * size(data)
    if isinstance(data, Labelled):
        hashes = [sha256(name)[:6] for name in data.classes]
        labels = [hashes[label] for label in data.labels]
    elif isinstance(data, Graded):  # spelt as a class of that number would be
        labels = [sha256(f"{target:g}")[:6] for target in data.targets]
    inputs = getattr(data, "originals", ()) or fingerprints(data)
    return list(zip(range(size(data)), inputs, labels, strict=True))


def _read(path: Path) -> _Record:
    with under(file=path):
        try:
            return _Record.model_validate_json(path.read_bytes())
        except ValueError:
            raise InputError(
                "this record of a pilot is damaged; restore it from version control"
            ) from None
