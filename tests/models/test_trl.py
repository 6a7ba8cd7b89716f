"""TRL's trainers."""

import math

import pytest
import transformers as hf
from datasets import Dataset
from peft import get_peft_model
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

import geoaft
from tests.models import checkpoints, tiny
from tests.models.checkpoints import SHORT_RUN, TEXTS, output
from tests.models.tiny import assert_differ, assert_same

ANSWERS = [f" {text}" for text in TEXTS]
TRAINERS = {
    "sft": (SFTTrainer, SFTConfig, {"text": TEXTS}),
    "dpo": (DPOTrainer, DPOConfig, {"prompt": TEXTS, "chosen": ANSWERS, "rejected": ANSWERS[::-1]}),
}


@pytest.fixture
def base(tmp_path):
    return checkpoints.save(tmp_path / "base", "llama")


def load(folder):
    return hf.AutoModelForCausalLM.from_pretrained(folder)


def lora():
    return tiny.lora("vit", task_type="CAUSAL_LM")  # the same names as Llama's


def trainer(kind, model, folder, **options):
    trainer_class, config_class, columns = TRAINERS[kind]
    arguments = config_class(
        str(folder),
        logging_steps=1,
        bf16=False,
        **SHORT_RUN,
    )
    data, tokenizer = Dataset.from_dict(columns), checkpoints.tokenizer()
    return trainer_class(
        model, args=arguments, train_dataset=data, processing_class=tokenizer, **options
    )


@pytest.mark.parametrize("with_lora", [False, True])
@pytest.mark.parametrize("kind", TRAINERS)
def test_a_run_trains_resumes_and_reloads(kind, with_lora, base, tmp_path):
    def train(folder, resume=None):
        run = trainer(
            kind, tiny.attached(load(base)), folder, peft_config=lora() if with_lora else None
        )
        run.train(resume_from_checkpoint=resume)
        return run.model

    whole = train(tmp_path / "whole")
    with geoaft.disable_adapter(whole):
        without = output(whole)
    assert_differ(output(whole), without)
    resumed = train(tmp_path / "resumed", str(tmp_path / "whole/checkpoint-2"))
    assert_same(output(resumed), output(whole))
    loaded = geoaft.load_adapter(load(base), tmp_path / "whole/checkpoint-4")
    assert_same(output(loaded), output(whole))


def whole_trained_model(base, folder):
    tiny.trained(load(base)).save_pretrained(folder)
    return load(folder)


STARTS = {
    "new": lambda base, folder: tiny.attached(load(base)),
    "new, beside a LoRA": lambda base, folder: get_peft_model(tiny.attached(load(base)), lora()),
    "trained": whole_trained_model,
    "trained, beside a LoRA": lambda base, folder: tiny.disturb(
        get_peft_model(tiny.attached(load(base)), lora())
    ),
}


@pytest.mark.parametrize("start", STARTS)
def test_dpos_reference_is_the_starting_model_and_stays_still(start, base, tmp_path):
    run = trainer("dpo", STARTS[start](base, tmp_path / "start"), tmp_path / "run")
    batch = run.data_collator(list(run.train_dataset))
    before = run.compute_ref_log_probs(run.ref_model or run.model, batch)
    run.train()
    first, *_, last = (entry["loss"] for entry in run.state.log_history if "loss" in entry)
    assert first == pytest.approx(math.log(2), abs=1e-3) != last
    assert_same(run.compute_ref_log_probs(run.ref_model or run.model, batch), before)
