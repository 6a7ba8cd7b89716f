"""What every data set must be. A case is like `{"data": "digits"}`, and may have `splits`."""

import re
from inspect import unwrap
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from geoaft import registry
from geoaft.data.duplicates import size
from geoaft.data.kinds import (
    Articles,
    Dataset,
    Graded,
    Judged,
    Labelled,
    Prompted,
    Taxonomy,
    WithInputs,
)
from geoaft.data.splits import NAMES, Splits
from geoaft.testing.contract import Case, Contract


class DataSetContract(Contract):
    @pytest.fixture
    def data(self, case: Case) -> Dataset:
        loaded: Dataset = registry.load("data set", case["data"])()
        return loaded

    def test_it_has_a_sha256_and_loads_the_same_again(self, data: Dataset, case: Case) -> None:
        assert re.fullmatch(r"[0-9a-f]{64}", data.sha256)
        again = unwrap(registry.load("data set", case["data"]))()  # past any cache
        for name, value in vars(data).items():
            assert _plain(getattr(again, name)) == _plain(value), name

    def test_its_arrays_have_the_shapes_and_types_of_its_kind(self, data: Dataset) -> None:
        for column in (data.assigned, data.groups):
            assert column is None or column.shape == (size(data),)
        assert data.assigned is None or set(data.assigned) <= set(NAMES)
        match data:
            case Labelled():
                _check_labelled(data)
            case Graded():
                _check_graded(data)
            case Prompted():
                _check_texts(data.prompts, ())
                _check_texts(data.responses, ())
                assert len(data.responses) == size(data)
                assert all(response.strip() for response in data.responses)
            case Judged():
                _check_links(data.relevant, data.queries, data.documents)
            case Taxonomy():
                _check_links(data.ancestors, data.leaves, data.inner)
                _check_links(data.parents, data.leaves, data.inner)
                assert (data.parents <= data.ancestors).all()
            case Articles():
                _check_texts(data.texts, ())

    def test_it_divides_into_three_splits_that_share_no_example(
        self, data: Dataset, case: Case
    ) -> None:
        division = Splits.parse(case.get("splits", {})).divide(data)
        rows = np.concatenate([division[name] for name in NAMES])
        assert len(set(rows)) == len(rows)


def _plain(value: Any) -> Any:
    """Something that `==` compares whole. Images may be read only when they are asked for."""
    if value is None or isinstance(value, str | tuple | bool):
        return value
    return [item if isinstance(item, str) else np.asarray(item).tolist() for item in value]


def _check_labelled(data: Labelled) -> None:
    assert (data.labels.dtype, data.labels.shape) == (np.dtype(np.int64), (size(data),))
    assert set(data.labels) == set(range(len(data.classes)))
    assert data.parents is None or data.parents.shape == (len(data.classes),)
    _check_inputs(data)


def _check_graded(data: Graded) -> None:
    assert (data.targets.dtype, data.targets.shape) == (np.dtype(np.float64), (size(data),))
    assert np.isfinite(data.targets).all()
    _check_inputs(data)


def _check_inputs(data: WithInputs) -> None:
    if data.modality == "features":
        assert (data.inputs.dtype, data.inputs.ndim) == (np.dtype(np.float64), 2)
        assert np.isfinite(data.inputs).all()
    elif data.modality == "images":
        assert all(
            image.dtype == np.uint8 and image.shape[2:] in ((), (3,)) for image in data.inputs
        )
    else:
        _check_texts(data.inputs, {"texts": (), "text pairs": (2,)}[data.modality])


def _check_links(links: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any]) -> None:
    assert (links.dtype, links.shape) == (np.dtype(np.bool_), (len(rows), len(columns)))
    assert links.any(1).all()
    _check_texts(rows, ())
    _check_texts(columns, ())


def _check_texts(texts: NDArray[Any], each: tuple[int, ...]) -> None:
    assert (texts.dtype, texts.shape[1:]) == (np.dtype(np.object_), each)
    assert all(isinstance(text, str) for text in texts.flat)
