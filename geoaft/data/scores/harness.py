"""The files that lm-evaluation-harness writes with `--log_samples`.

A line is one document under one filter, with a key for each metric. The document and the prompts
make such a file large, so it is read a line at a time.
"""

import gzip
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from geoaft.data.files.columnar import Columns, columns_of
from geoaft.data.files.tables import Table, json_record
from geoaft.errors import InputError, unknown

_NOT_MEANS = ("perplexity",)
"""Logged as one number a document, a log-likelihood, though the metric is not their mean."""


def is_log(path: Path) -> bool:
    if not path.name.lower().endswith((".jsonl", ".jsonl.gz")):
        return False
    return any({"doc_id", "filtered_resps"} <= each.keys() for _, each in islice(_samples(path), 1))


def read_log(path: Path, metrics: Collection[str], wanted_filter: str | None) -> Columns:
    """A document's name holds its hash, so that runs on other documents do not match."""
    by_filter: dict[str, dict[int, list[Any]]] = {}
    for number, sample in _samples(path):
        rows = by_filter.setdefault(name := str(sample.get("filter", "none")), {})
        if wanted_filter in (None, name):
            if "doc_id" not in sample:
                raise InputError(f"line {number} has no `doc_id`; the log may be damaged")
            example = f"{sample['doc_id']} {str(sample.get('doc_hash', ''))[:12]}"
            rows[number] = [example, *(_score(sample, metric, number) for metric in metrics)]
    if wanted_filter is None and len(by_filter) > 1:
        raise InputError(
            f"it scores each document under the filters {', '.join(by_filter)}; "
            "choose one with the regime's `filter`"
        )
    if (chosen := wanted_filter or next(iter(by_filter))) not in by_filter:
        raise InputError(unknown("filter", chosen, by_filter))
    return columns_of(Table(["example", *metrics], by_filter[chosen], "line"))


def _score(sample: dict[str, Any], metric: str, number: int) -> Any:
    if metric not in sample:
        raise InputError(
            f"line {number}: {unknown('metric', metric, sample.get('metrics', sample))}"
        )
    if metric in _NOT_MEANS or isinstance(sample[metric], list | dict):
        raise InputError(
            f"the harness's {metric!r} is not a mean of a score for each document; "
            "use a metric that is, such as acc or exact_match"
        )
    return sample[metric]


def _samples(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield number, json_record(line, number)
