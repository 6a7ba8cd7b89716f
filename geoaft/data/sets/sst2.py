"""Sentences of film reviews, negative or positive. Train lacks the phrases that GLUE's has."""

from functools import cache

from geoaft.data.building import from_numbered_lines
from geoaft.data.kinds import Labelled
from geoaft.data.sets.fetching import contents, digest
from geoaft.data.splits import NAMES


@cache
def load() -> Labelled:
    # The treebank's parser renamed brackets, which a pretrained model knows only as they were.
    texts = (file.decode().replace("-lrb-", "(").replace("-rrb-", ")") for file in contents("sst2"))
    files = dict(zip(NAMES, texts, strict=True))
    return from_numbered_lines(files, ("negative", "positive"), digest("sst2"))
