from unittest.mock import Mock

import pytest
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from geoaft.errors import InputError
from geoaft.models.checkpoint import locate
from geoaft.run_context import RunContext


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (GatedRepoError, "'some/model' is gated; ask for access.*hf auth login"),
        (RepositoryNotFoundError, "no such model, or it is private; check the name"),
    ],
)
def test_a_model_that_the_hub_withholds_says_why(error, message, monkeypatch, tmp_path):
    def download(*_, **__):
        raise error("401 Client Error.\n\nMore.", response=Mock(headers={}))

    monkeypatch.setattr("geoaft.models.checkpoint.hf_hub_download", download)
    with pytest.raises(InputError, match=message):
        locate("some/model", RunContext(tmp_path, tmp_path))
