"""Wikipedia articles at word level. The official validation articles serve for training."""

import re
from functools import cache

import numpy as np

from geoaft.data.building import strings
from geoaft.data.kinds import Articles
from geoaft.data.sets.fetching import contents, digest

# Two lines of a formula look like a title, but have no blank lines around them.
_BEFORE_TITLE = re.compile(r"^ \n(?= = [^=\n].* = \n \n)", re.MULTILINE)


@cache
def load() -> Articles:
    train, test = (_BEFORE_TITLE.split(file.decode())[1:] for file in contents("wikitext2"))
    return Articles(
        sha256=digest("wikitext2"),
        texts=strings(train + test),
        assigned=np.repeat(["train", "test"], [len(train), len(test)]),
    )
