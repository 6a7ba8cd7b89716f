"""Handwritten digits, as 8 × 8 images of light ink on black."""

from dataclasses import replace
from functools import cache

import numpy as np

from geoaft.data.kinds import Labelled
from geoaft.data.sets import digits


@cache
def load() -> Labelled:
    data = digits.load()
    images = np.rint(data.inputs.astype(float) * 255 / 16).astype(np.uint8).reshape(-1, 8, 8)
    return replace(data, modality="images", inputs=images)
