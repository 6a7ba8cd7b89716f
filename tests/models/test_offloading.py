"""Models whose weights Accelerate keeps on disk."""

import pytest
import torch
import transformers as hf

import geoaft
from tests.models import checkpoints, tiny
from tests.models.checkpoints import output


@pytest.mark.parametrize(
    "on_disk", ["bert.encoder", "bert.embeddings", "bert.pooler", "classifier"]
)
def test_an_offloaded_model_trains_saves_and_loads_as_one_in_memory(on_disk, tmp_path):
    def load(offloaded):
        parts = ["bert.embeddings", "bert.encoder", "bert.pooler", "classifier"]
        places = dict.fromkeys(parts, "cpu") | ({on_disk: "disk"} if offloaded else {})
        return hf.AutoModelForSequenceClassification.from_pretrained(
            base, device_map=places, offload_folder=tmp_path / "offload"
        )

    def stepped(model):
        model(**tiny.inputs(model)).logits.square().sum().backward()
        torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 0.01).step()
        return model

    base = checkpoints.save(tmp_path / "base", "bert")
    plain, model = (stepped(tiny.trained(load(each), lora_rank=1)) for each in (False, True))
    tiny.assert_same(output(model), output(plain))
    geoaft.save_adapter(model, tmp_path / "adapter")
    for offloaded in (False, True):
        loaded = geoaft.load_adapter(load(offloaded), tmp_path / "adapter")
        tiny.assert_same(output(loaded), output(plain))
