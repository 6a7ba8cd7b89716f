"""Handwritten digits, as 64 features from 0 to 16."""

import hashlib
from functools import cache
from importlib.metadata import distribution

import numpy as np

from geoaft.data.kinds import Labelled


@cache
def load() -> Labelled:
    # scikit-learn's own file, read directly: importing the package would cost each job a second.
    path = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    table = np.loadtxt(str(path), delimiter=",")
    features, labels = table[:, :-1], table[:, -1].astype(np.int64)
    content = features.astype("<f8").tobytes() + labels.astype("<i8").tobytes()
    return Labelled(
        sha256=hashlib.sha256(content).hexdigest(),
        modality="features",
        inputs=features,
        labels=labels,
        classes=tuple("0123456789"),
    )
