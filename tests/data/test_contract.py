"""The data contract, on numeric targets and on prompts."""

from dataclasses import replace

import numpy as np
import pytest

from geoaft.data.building import strings
from geoaft.data.kinds import Graded, Prompted
from geoaft.testing import data as contracts

TEXTS, SHA256 = strings(f"text {n}" for n in range(20)), "0" * 64
GRADED = Graded(sha256=SHA256, modality="texts", inputs=TEXTS, targets=np.arange(20.0))
PROMPTED = Prompted(sha256=SHA256, prompts=TEXTS, responses=TEXTS[::-1])
CONTRACT = contracts.DataSetContract()


@pytest.mark.parametrize("data", [GRADED, PROMPTED])
def test_sound_data_passes(data, monkeypatch):
    monkeypatch.setattr(contracts.registry, "load", lambda *_: lambda: data)
    CONTRACT.test_it_has_a_sha256_and_loads_the_same_again(data, {"data": "mine"})
    CONTRACT.test_its_arrays_have_the_shapes_and_types_of_its_kind(data)
    CONTRACT.test_it_divides_into_three_splits_that_share_no_example(data, {})


@pytest.mark.parametrize(
    "data",
    [
        replace(GRADED, targets=np.arange(20)),
        replace(GRADED, targets=np.r_[np.nan, np.arange(19)]),
        replace(GRADED, modality="text pairs"),
        replace(PROMPTED, responses=TEXTS[1:]),
        replace(PROMPTED, responses=strings([" ", *TEXTS[1:]])),
    ],
)
def test_faulty_data_fails(data):
    with pytest.raises(AssertionError):
        CONTRACT.test_its_arrays_have_the_shapes_and_types_of_its_kind(data)
