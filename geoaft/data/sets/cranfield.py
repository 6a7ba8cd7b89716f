"""Questions on aeronautics, and the abstracts that were judged to answer them."""

from functools import cache
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from geoaft.data.building import strings
from geoaft.data.kinds import Judged
from geoaft.data.sets.fetching import contents, digest


@cache
def load() -> Judged:
    abstracts, questions, judgements = contents("cranfield")
    # Two documents are empty. They stay, as in published scores, since one is judged relevant.
    documents = fromstring(b"<all>" + abstracts + b"</all>").findall("doc")
    queries = fromstring(questions).findall("top")
    column = {int(_field(document, "docno")): n for n, document in enumerate(documents)}
    relevant = np.zeros((len(queries), len(documents)), np.bool_)
    for line in judgements.splitlines():
        position, _, document, grade = map(int, line.split())  # not the query's own <num>
        relevant[position - 1, column[document]] |= grade > 0
    return Judged(
        sha256=digest("cranfield"),
        queries=strings(_field(query, "title") for query in queries),
        documents=strings(_field(document, "text") for document in documents),
        relevant=relevant,
    )


def _field(element: Element, tag: str) -> str:
    return " ".join(element.findtext(tag, "").split())
