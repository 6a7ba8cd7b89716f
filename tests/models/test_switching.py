"""Switching the adapter off and on, and counting what trains."""

import pytest
import torch
from peft import PromptTuningConfig, get_peft_model

import geoaft
from geoaft.errors import InputError
from tests.models import tiny
from tests.models.checkpoints import output


def is_base(model):
    return torch.equal(output(model), output(tiny.build("gpt2")))


def test_the_adapter_is_off_in_the_block_and_on_after_it_even_on_an_error():
    model = tiny.trained(tiny.build("gpt2"), lora_rank=1)
    trained = output(model)
    with pytest.raises(ZeroDivisionError), geoaft.disable_adapter(model):
        with geoaft.disable_adapter(model):
            assert is_base(model)
        assert is_base(model)
        raise ZeroDivisionError
    assert torch.equal(output(model), trained) and not is_base(model)


def test_a_model_with_no_adapter_has_none_to_switch_off():
    with pytest.raises(InputError, match="no GeoAFT"), geoaft.disable_adapter(tiny.build("gpt2")):
        pass


@pytest.mark.parametrize("order", ["before", "after"])
def test_peft_switches_off_both(order):
    model = tiny.disturb(tiny.with_lora("gpt2", order))
    trained = output(model)
    with model.disable_adapter():
        assert is_base(model)
    assert torch.equal(output(model), trained)
    model.disable_adapter_layers()
    assert is_base(model)
    model.enable_adapter_layers()
    assert torch.equal(output(model), trained)


def test_peft_switches_off_a_prompt_and_the_adapter():
    prompt = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    model = get_peft_model(tiny.trained(tiny.build("gpt2")), prompt)
    with model.disable_adapter():
        assert is_base(model)


@pytest.mark.parametrize("with_lora", [False, True])
def test_transformers_switches_off_all_that_the_model_has(with_lora):
    model = tiny.attached(tiny.build("gpt2"))
    if with_lora:
        model.add_adapter(tiny.lora("gpt2"))
    trained = output(tiny.disturb(model))
    model.disable_adapters()
    assert is_base(model)
    model.enable_adapters()
    assert torch.equal(output(model), trained) and not is_base(model)


def test_the_count_of_trainable_parameters_reads_as_pefts(capsys):
    model = tiny.with_lora("bert", "after")
    model.print_trainable_parameters()
    model.get_base_model().print_trainable_parameters()
    geoaft.print_trainable_parameters(model)
    pefts, *ours = capsys.readouterr().out.splitlines()
    assert ours == [pefts, pefts]
