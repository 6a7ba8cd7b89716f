"""A data set: 178 wines of three cultivars, from scikit-learn (Forina and others, UCI)."""

from functools import cache
from hashlib import sha256

import numpy as np

from geoaft import plugins
from geoaft.data.kinds import Labelled


@plugins.register("data set", "wine")
@cache
def load() -> Labelled:
    from sklearn.datasets import load_wine  # here, so that only this data set's jobs wait for it

    wine = load_wine()
    features, labels = (
        np.log(wine.data),
        wine.target.astype(np.int64),
    )  # units differ a thousandfold
    return Labelled(
        sha256=sha256(
            wine.data.astype("<f8").tobytes() + labels.astype("<i8").tobytes()
        ).hexdigest(),
        modality="features",
        inputs=features,
        labels=labels,
        classes=tuple(wine.target_names),
    )
