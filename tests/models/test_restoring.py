"""Loading with transformers' own functions, from a folder or a name on the Hub."""

import os
import pickle
import subprocess
import sys

import huggingface_hub
import pytest
import torch
import transformers as hf

import geoaft
from geoaft.errors import InputError
from tests.models import checkpoints, tiny
from tests.models.checkpoints import TEXTS, output


@pytest.fixture
def model(tmp_path):
    """A trained classifier, saved whole in tmp_path / "whole"."""
    model = tiny.trained(tiny.build("bert"), lora_rank=1)
    model.save_pretrained(tmp_path / "whole")
    checkpoints.tokenizer().save_pretrained(tmp_path / "whole")
    return model


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "cache"


@pytest.mark.parametrize(
    "loader", [hf.AutoModelForSequenceClassification, hf.BertForSequenceClassification]
)
def test_from_pretrained_gives_the_model_that_was_saved(model, loader, tmp_path):
    loaded, report = loader.from_pretrained(tmp_path / "whole", output_loading_info=True)
    assert torch.equal(output(loaded), output(model))
    assert not any(report.values())
    assert [p.requires_grad for p in loaded.parameters()] == [
        p.requires_grad for p in model.parameters()
    ]
    assert type(loaded.config) is hf.BertConfig
    assert not loaded.is_quantized and not hasattr(loaded.config, "quantization_config")
    pickle.loads(pickle.dumps(loaded)).save_pretrained(tmp_path / "again")
    assert torch.equal(output(loader.from_pretrained(tmp_path / "again")), output(model))


def test_from_pretrained_restores_the_adapter_under_another_head(model, tmp_path):
    assert torch.equal(output(hf.AutoModel.from_pretrained(tmp_path / "whole")), output(model.bert))
    wider = hf.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "whole", num_labels=5, ignore_mismatched_sizes=True
    )
    assert output(wider).shape == (3, 5)
    assert torch.equal(output(wider.bert), output(model.bert))


def test_a_part_of_the_model_is_not_saved_without_its_adapter(model, tmp_path):
    with pytest.raises(InputError, match=r"part of an adapted model.*save the whole"):
        model.bert.save_pretrained(tmp_path / "part")
    assert not (tmp_path / "part").exists()


def test_another_config_gives_the_base_and_load_adapter_then_restores(model, tmp_path):
    loaded, report = hf.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "whole", config=model.config, output_loading_info=True
    )
    assert any(".geoaft." in key for key in report["unexpected_keys"])
    assert torch.equal(output(geoaft.load_adapter(loaded, tmp_path / "whole")), output(model))


def test_a_sharded_save_loads_in_half_precision_with_the_adapter_in_full(model, tmp_path):
    model.save_pretrained(tmp_path / "shards", max_shard_size="20KB")
    loaded = hf.AutoModel.from_pretrained(tmp_path / "shards", dtype=torch.bfloat16)
    assert loaded.pooler.dense.weight.dtype == torch.bfloat16
    tiny.assert_same(tiny.adapter_parameters(loaded), tiny.adapter_parameters(model.bert), 0)


def test_a_quantised_model_is_restored_quantised(tmp_path):
    from torchao.quantization import Int8WeightOnlyConfig

    quantised = hf.TorchAoConfig(Int8WeightOnlyConfig(version=2))
    base = checkpoints.save(tmp_path / "base", "llama")
    model = tiny.trained(
        hf.AutoModelForCausalLM.from_pretrained(base, quantization_config=quantised)
    )
    model.save_pretrained(tmp_path / "whole")
    loaded = hf.AutoModelForCausalLM.from_pretrained(tmp_path / "whole")
    assert loaded.is_quantized
    assert torch.equal(output(loaded), output(model))


def test_a_pipeline_runs_the_adapter(model, tmp_path):
    loaded = hf.pipeline("text-classification", model=str(tmp_path / "whole"), device="cpu")
    live = hf.pipeline("text-classification", model, tokenizer=loaded.tokenizer, device="cpu")
    # BLAS rounds differently where a weight lies unaligned in its mapped file.
    assert loaded(TEXTS) == [pytest.approx(each, abs=1e-6) for each in live(TEXTS)]


def test_a_whole_model_without_its_adapter_file_is_refused(model, tmp_path):
    (tmp_path / "whole/geoaft_model.safetensors").unlink()
    with pytest.raises(InputError, match=r"geoaft_model\.safetensors: no such file"):
        hf.AutoModel.from_pretrained(tmp_path / "whole")


def test_a_folder_of_both_adapters_does_not_load_as_the_lora_alone(tmp_path):
    base = hf.AutoModel.from_pretrained(checkpoints.save(tmp_path / "base", "bert"))
    base.add_adapter(tiny.lora("bert"))
    geoaft.save_adapter(tiny.attached(base), tmp_path / "both")
    with pytest.raises(InputError, match=r"call geoaft\.load_adapter"):
        hf.AutoModel.from_pretrained(tmp_path / "both")


@pytest.mark.parametrize("name", ["bert", "gpt2"])
def test_a_whole_model_is_restored_with_the_lora_that_was_added_to_it(name, tmp_path):
    model = tiny.attached(tiny.build(name))
    model.add_adapter(tiny.lora(name, modules_to_save=["pooler", "ln_f"]), "mine")
    tiny.disturb(model).save_pretrained(tmp_path)
    loaded, report = type(model).from_pretrained(tmp_path, output_loading_info=True)
    assert torch.equal(output(loaded), output(model)) and not any(report.values())
    assert loaded.state_dict().keys() == model.state_dict().keys()
    assert torch.equal(output(geoaft.load_adapter(loaded, tmp_path)), output(model))


def test_a_lora_that_would_rewrite_the_saved_weights_again_is_refused(tmp_path):
    model = tiny.attached(tiny.build("bert"))
    model.add_adapter(tiny.lora("bert", init_lora_weights="pissa"))
    tiny.disturb(model).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="weights differ"):
        type(model).from_pretrained(tmp_path)
    tiny.assert_same(output(geoaft.load_adapter(tiny.build("bert"), tmp_path)), output(model))


def test_saving_adapters_into_a_models_folder_keeps_its_config(tmp_path):
    checkpoints.save(tmp_path, "bert")
    before = (tmp_path / "config.json").read_bytes()
    geoaft.save_adapter(tiny.with_lora("bert", "after"), tmp_path)
    assert (tmp_path / "config.json").read_bytes() == before


def test_an_upload_that_would_lack_the_adapter_is_refused(model, tmp_path, offline_cache):
    with pytest.raises(InputError, match=r"call model\.push_to_hub"):
        model.save_pretrained(tmp_path, push_to_hub=True)


@pytest.mark.parametrize("revision", [None, "a" * 40])
def test_an_adapter_loads_by_its_name_on_the_hub(revision, tmp_path, offline_cache):
    model = tiny.disturb(tiny.with_lora("bert", "after"))
    geoaft.save_adapter(model, tmp_path / "both")
    checkpoints.cache_as_hub_repository(tmp_path / "both", offline_cache, "owner/adapter")
    loaded = geoaft.load_adapter(tiny.build("bert"), "owner/adapter", revision=revision)
    assert torch.equal(output(loaded), output(model))


def test_a_whole_model_from_the_hub_fetches_its_adapter(
    model, tmp_path, offline_cache, monkeypatch
):
    def download(name, revision, allow_patterns, cache_dir):
        assert (name, revision, cache_dir) == ("owner/model", snapshot.name, offline_cache)
        for pattern in allow_patterns:
            for path in tmp_path.glob(pattern):
                path.rename(snapshot / path.name)
        return snapshot

    for path in (tmp_path / "whole").glob("geoaft_*"):
        path.rename(tmp_path / path.name)
    snapshot = checkpoints.cache_as_hub_repository(tmp_path / "whole", offline_cache, "owner/model")
    monkeypatch.setattr("geoaft.models.hub.snapshot_download", download)
    assert torch.equal(output(hf.AutoModel.from_pretrained("owner/model")), output(model.bert))


def test_a_wrong_name_or_folder_is_reported(project, offline_cache):
    with pytest.raises(InputError, match="'runs/first' is no folder, and the Hub did not give it"):
        geoaft.load_adapter(tiny.build("bert"), "runs/first")
    (project.root / "runs").mkdir()
    with pytest.raises(InputError, match=r"first/geoaft_config\.json: no such file"):
        geoaft.load_adapter(tiny.build("bert"), "runs/first")


NEW_PROCESS = """
import sys, torch, transformers as hf

folder = sys.argv[1]
try:
    hf.AutoModel.from_pretrained(folder, trust_remote_code=False)
except ValueError as error:
    print("refused")
model = hf.AutoModel.from_pretrained(folder, trust_remote_code=True)
print(sum(".geoaft." in name for name, _ in model.named_parameters()))
"""


def test_without_geoaft_imported_a_load_is_refused_unless_it_may_import_it(model, tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", NEW_PROCESS, tmp_path / "whole"],
        env=os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")},
        capture_output=True,
        text=True,
    )
    assert result.stdout.split() == ["refused", str(len(tiny.adapter_parameters(model)))], result


IMPORT = """
import logging, sys

import geoaft
print("torch" in sys.modules, bool(logging.getLogger("torchao").filters))

import peft, torch, transformers
print("geoaft" in transformers.CONFIG_MAPPING, "geoaft" in str(sys.meta_path))
geoaft.attach, geoaft.load_adapter
print(bool(torch.nn.modules.module._global_module_registration_hooks))
"""


def test_importing_geoaft_needs_no_torch_and_leaves_no_hook():
    result = subprocess.run([sys.executable, "-c", IMPORT], capture_output=True, text=True)
    assert result.stdout.split() == ["False", "False", "True", "False", "False"], result
