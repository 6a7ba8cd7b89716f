"""Handwritten digits: 1,797 images of 8 × 8 pixels (E. Alpaydin and C. Kaynak, UCI; CC BY 4.0)."""

from functools import cache
from importlib.metadata import distribution

import numpy as np

from geoaft.data.table import Labelled


@cache
def load() -> Labelled:
    # scikit-learn's own file, read directly: importing the package would cost each job a second.
    path = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    table = np.loadtxt(str(path), delimiter=",")
    return Labelled(table[:, :-1], table[:, -1].astype(np.int64))
