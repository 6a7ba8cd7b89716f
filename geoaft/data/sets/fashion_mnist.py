"""Photographs of clothes, 28 × 28. Every split is drawn from the official test images."""

import gzip
from functools import cache

import numpy as np

from geoaft.data.kinds import Labelled
from geoaft.data.sets.fetching import contents, digest

_CLASSES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


@cache
def load() -> Labelled:
    images, labels = map(gzip.decompress, contents("fashion_mnist"))
    return Labelled(
        sha256=digest("fashion_mnist"),
        modality="images",
        inputs=np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28).copy(),
        labels=np.frombuffer(labels, np.uint8, offset=8).astype(np.int64),
        classes=tuple(_CLASSES.split(",")),
    )
