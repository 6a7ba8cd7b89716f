"""The shapes that data can have. A task takes one of them, wherever it came from."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

SplitName = Literal["train", "validation", "test"]
Modality = Literal["features", "texts", "text pairs", "images"]
Rows = NDArray[np.intp]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    sha256: str
    """Of the files that it was read from, with LF line ends if they hold text."""
    aliases: tuple[str, ...] = ()
    """The hashes of the same files with other line ends, which a lock may hold instead."""
    assigned: NDArray[np.str_] | None = None
    """Each example's own split, where it has one: a `SplitName`."""
    groups: NDArray[np.int64] | None = None
    """Examples of one group never lie in two splits."""


@dataclass(frozen=True, kw_only=True)
class WithInputs(Dataset):
    """Examples that each have one input, from which a class or a number is predicted."""

    modality: Modality
    inputs: NDArray[np.generic]
    """By example. Features are float64 rows. Texts are an object array of (examples,) strings, and
    pairs of (examples, 2). `inputs[n]` of images is uint8 (height, width), or with 3 channels last.
    """
    columns: tuple[str, ...] = ()
    """The table's column that each feature came from."""
    ordered: bool = False
    """Whether swapping a pair's texts makes another example, as in entailment, and not a copy."""


@dataclass(frozen=True, kw_only=True)
class Labelled(WithInputs):
    labels: NDArray[np.int64]  # from 0
    classes: tuple[str, ...]
    parents: NDArray[np.int64] | None = None
    """Each class's coarser class, from 0, where labels have two levels."""
    originals: tuple[str, ...] = ()
    """A hash of each of a folder's images, from before they were brought to one size."""


@dataclass(frozen=True, kw_only=True)
class Graded(WithInputs):
    """Regression. Each example has a number to predict."""

    targets: NDArray[np.float64]  # finite, and not all equal


@dataclass(frozen=True, kw_only=True)
class Prompted(Dataset):
    """Generation. An example is a prompt and the response that is wanted, which is never empty."""

    prompts: NDArray[np.object_]
    responses: NDArray[np.object_]


@dataclass(frozen=True, kw_only=True)
class Judged(Dataset):
    """Retrieval. An example is a query, and every split searches all the documents."""

    queries: NDArray[np.object_]
    documents: NDArray[np.object_]
    relevant: NDArray[np.bool_]  # (queries, documents), with a True in every row


@dataclass(frozen=True, kw_only=True)
class Taxonomy(Dataset):
    """An example is a leaf. No other pair names a leaf, so transitivity cannot place one."""

    leaves: NDArray[np.object_]  # names, as plain words
    inner: NDArray[np.object_]
    ancestors: NDArray[np.bool_]  # (leaves, inner)
    parents: NDArray[np.bool_]  # (leaves, inner): the nearest ancestors


@dataclass(frozen=True, kw_only=True)
class Articles(Dataset):
    """Running text. An example is a whole article."""

    texts: NDArray[np.object_]
