"""Model types on which the sweep could not check an adapter."""

import pytest
import torch
import transformers as hf

import geoaft
from geoaft import GeoAFTConfig
from geoaft.errors import InputError
from geoaft.models.adapter import adapters
from tests.models import tiny

SERIES = torch.randn(2, 8, 1, generator=torch.Generator().manual_seed(0))


def patchtst(config_class=hf.PatchTSTConfig):
    torch.manual_seed(0)
    config = config_class(context_length=8, d_model=16, num_hidden_layers=1, init_std=0.3)
    return hf.PatchTSTModel(config).eval()


def test_an_unchecked_type_is_refused_with_a_way_on_and_left_as_it_was():
    model = patchtst()
    with pytest.raises(InputError, match=r"checked on the model type 'patchtst'.*allow_unchecked"):
        geoaft.attach(model, GeoAFTConfig())
    assert not adapters(model) and model.encoder.embedder.input_embedding.weight.requires_grad


def test_an_allowed_type_loads_again_by_itself_and_with_its_whole_model(tmp_path):
    model = tiny.disturb(geoaft.attach(patchtst(), GeoAFTConfig(allow_unchecked=True)))
    tiny.assert_differ(model(SERIES)[0], patchtst()(SERIES)[0])
    geoaft.save_adapter(model, tmp_path / "adapter")
    model.save_pretrained(tmp_path / "whole")
    for loaded in (
        geoaft.load_adapter(patchtst(), tmp_path / "adapter"),
        hf.AutoModel.from_pretrained(tmp_path / "whole"),
    ):
        assert torch.equal(loaded(SERIES)[0], model(SERIES)[0])


def test_a_type_that_the_list_does_not_know_is_found_from_the_interface():
    class OwnConfig(hf.PatchTSTConfig):
        model_type = "my_own"

    model = geoaft.attach(patchtst(OwnConfig), GeoAFTConfig())
    assert [adapter.name for adapter in adapters(model)] == ["encoder.0"]
