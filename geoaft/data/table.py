"""Labelled features, and their one division into splits."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from geoaft.errors import InputError
from geoaft.options import Options

SplitName = Literal["train", "validation", "test"]
Share = Annotated[float, Field(gt=0, lt=1)]


@dataclass(frozen=True)
class Labelled:
    features: NDArray[np.float64]  # (examples, dimensions)
    labels: NDArray[np.int64]  # (examples,), from 0

    def sha256(self) -> str:
        content = self.features.astype("<f8").tobytes() + self.labels.astype("<i8").tobytes()
        return hashlib.sha256(content).hexdigest()


class Splits(Options):
    """Shares of each class, drawn once from `split_seed`. No other seed moves an example."""

    train: Share = 0.5
    validation: Share = 0.2
    test: Share = 0.3
    split_seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0

    @model_validator(mode="after")
    def _shares_make_a_whole(self) -> Self:
        if abs((total := self.train + self.validation + self.test) - 1) > 1e-9:
            raise InputError(f"train, validation and test must add up to 1, not {total:g}")
        return self

    def rows(self, labels: NDArray[np.int64], split: SplitName) -> NDArray[np.intp]:
        """The rows of one split, in the data's order."""
        # NumPy keeps RandomState's stream fixed across releases, and Generator's not.
        order = np.random.RandomState(self.split_seed).permutation(len(labels))
        chosen = []
        for label in np.unique(labels):
            members = order[labels[order] == label]
            cuts = np.rint(np.cumsum([self.train, self.validation]) * len(members)).astype(int)
            parts = dict(zip(("train", "validation", "test"), np.split(members, cuts), strict=True))
            if empty := [name for name, part in parts.items() if not len(part)]:
                raise InputError(
                    f"class {label} has {len(members)} examples, which leaves none for {empty[0]}; "
                    "raise that share",
                    "splits",
                )
            chosen.append(parts[split])
        return np.sort(np.concatenate(chosen))

    def take(self, data: Labelled, split: SplitName) -> Labelled:
        rows = self.rows(data.labels, split)
        return Labelled(data.features[rows], data.labels[rows])
