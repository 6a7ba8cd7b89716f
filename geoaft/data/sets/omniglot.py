"""Handwritten characters, black on white. A character's parent is its alphabet."""

from functools import cache
from io import BytesIO
from zipfile import ZipFile

import numpy as np
from PIL import Image

from geoaft.data.building import labelled
from geoaft.data.kinds import Labelled
from geoaft.data.sets.fetching import contents, digest


@cache
def load() -> Labelled:
    # By alphabet/character/drawing, so that an alphabet in both archives counts once.
    drawings: dict[str, bytes] = {}
    for content in contents("omniglot"):
        with ZipFile(BytesIO(content)) as archive:
            names = [name for name in archive.namelist() if name.endswith(".png")]
            drawings |= {name.partition("/")[2]: archive.read(name) for name in names}
    paths = sorted(drawings)
    characters = [path.rpartition("/")[0] for path in paths]
    return labelled(
        "images",
        np.stack([np.asarray(Image.open(BytesIO(drawings[path])).convert("L")) for path in paths]),
        characters,
        sha256=digest("omniglot"),
        parent_of={character: character.partition("/")[0] for character in characters},
    )
