"""An .npz of `embeddings` and `labels`, and perhaps `splits`, `groups` and `parents`."""

import zlib
from collections.abc import Mapping
from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from geoaft.data.building import graded, labelled, strings
from geoaft.data.files import limits, naming, numbers
from geoaft.data.kinds import Graded, Labelled
from geoaft.errors import InputError

_ARRAYS = ("embeddings", "labels", "splits", "groups", "parents")
Arrays = dict[str, NDArray[Any]]


def read_arrays(content: bytes) -> Arrays:
    """`embeddings` as float64, and the others as texts, one for each example."""
    arrays = _unpack(content)
    features = arrays.pop("embeddings")
    if features.ndim != 2 or not features.size or features.dtype.kind not in "fiub":
        raise InputError(
            f"embeddings must be numbers of shape (examples, dimensions), not {features.dtype} "
            f"of shape {features.shape}"
        )
    limits.refuse_over(limits.EXAMPLES, len(features), "examples")
    if len(bad := np.argwhere(~np.isfinite(features))):
        row, column = bad[0]
        value = features[row, column]
        raise InputError(f"embeddings[{row}, {column}] is {value}; features must be finite")
    cells = {name: strings(_cells(name, array, len(features))) for name, array in arrays.items()}
    return cells | {"embeddings": features.astype(np.float64, order="C")}


def join_arrays(parts: Mapping[str, Arrays]) -> Arrays:
    """One file's arrays for each split, as those of a single file."""
    shapes = [{name: array.shape[1:] for name, array in part.items()} for part in parts.values()]
    if any(shape != shapes[0] or "splits" in shape for shape in shapes):
        raise InputError("give each split's file the same arrays and dimensions, and no `splits`")
    joined = {name: np.concatenate([part[name] for part in parts.values()]) for name in shapes[0]}
    limits.refuse_over(limits.EXAMPLES, len(joined["labels"]), "examples")
    sizes = [len(part["labels"]) for part in parts.values()]
    return joined | {"splits": np.repeat(list(parts), sizes)}


def from_arrays(
    arrays: Arrays, sha256: str, strict: bool, numeric_labels: bool
) -> Labelled | Graded:
    cells = {name: array.tolist() for name, array in arrays.items() if name != "embeddings"}
    assigned = naming.splits(cells["splits"], _place) if "splits" in cells else None
    groups = naming.groups(cells["groups"], assigned, _place, strict) if "groups" in cells else None
    shared: dict[str, Any] = {"sha256": sha256, "assigned": assigned, "groups": groups}
    if numeric_labels:
        targets = numbers.parse(
            [cell or "nan" for cell in cells["labels"]],
            lambda n: f"labels[{n}]",
            lambda _: numbers.FIX_TARGET,
            commas_likely=False,
        )
        return graded("features", arrays["embeddings"], targets, **shared)
    labels, parent_of = naming.names(cells["labels"], _place, "label", strict), None
    if "parents" in cells:
        parents = naming.names(cells["parents"], _place, "parent", strict)
        parent_of = naming.one_each(labels, parents, _place, "label", "parent")
    return labelled("features", arrays["embeddings"], labels, parent_of=parent_of, **shared)


def _unpack(content: bytes) -> Arrays:
    try:
        unpacked = sum(member.file_size for member in ZipFile(BytesIO(content)).infolist())
        limits.refuse_over(limits.ARRAY_BYTES, unpacked, "unpacked bytes")
        with np.load(BytesIO(content), allow_pickle=False) as archive:
            # `split` for `splits` would otherwise be passed over in silence.
            held = {name.lower().removesuffix("s") + "s": name for name in archive.files}
            if not {"embeddings", "labels"} <= held.keys():
                raise InputError(
                    f"it holds {', '.join(archive.files) or 'nothing'}; save it with "
                    "np.savez(path, embeddings=..., labels=...)"
                )
            return {name: archive[held[name]] for name in _ARRAYS if name in held}
    except InputError:
        raise
    except (BadZipFile, EOFError, ValueError, zlib.error) as error:
        raise InputError(
            f"cannot be read ({error}); save it again with np.savez, with texts as "
            "np.array(texts, dtype=str), since pickled objects are never loaded"
        ) from None


def _cells(name: str, array: NDArray[Any], examples: int) -> list[str]:
    if array.shape not in ((examples,), (examples, 1)):
        raise InputError(
            f"{name} has shape {array.shape}; give one for each of {examples} examples"
        )
    values = array.ravel().tolist()
    return [naming.spell(v.decode(errors="replace") if type(v) is bytes else v) for v in values]


def _place(n: int) -> str:
    return f"example {n}"
