"""transformers' Trainer."""

import pytest
import torch
from transformers import Trainer, TrainingArguments

import geoaft
from tests.models import tiny
from tests.models.checkpoints import SHORT_RUN, output
from tests.models.tiny import assert_same, inputs

MODELS = {
    "bert": lambda: tiny.attached(tiny.build("bert")),
    "vit": lambda: tiny.attached(tiny.build("vit"), lora_rank=1),
    "bert, lora before": lambda: tiny.with_lora("bert", "before", task_type="SEQ_CLS"),
    "bert, lora after": lambda: tiny.with_lora("bert", "after"),
    "bert, named lora": lambda: tiny.with_lora("bert", "after", "named"),
    "bert, lora added": lambda: with_added_lora(tiny.attached(tiny.build("bert"))),
}


def with_added_lora(model):
    torch.manual_seed(0)
    model.add_adapter(tiny.lora("bert"))
    return model


def train(model, folder, resume=None, metrics=None, **options):
    batch = inputs(model)
    examples = [{k: v[n] for k, v in batch.items()} | {"labels": n % 2} for n in range(3)]
    arguments = TrainingArguments(
        folder,
        label_names=["labels"],
        **SHORT_RUN,
        **options,
    )
    trainer = Trainer(
        model, arguments, train_dataset=examples, eval_dataset=examples, compute_metrics=metrics
    )
    trainer.train(resume_from_checkpoint=resume)
    return model.eval()


@pytest.mark.parametrize("case", MODELS)
def test_a_resumed_run_ends_where_an_unbroken_one_does(case, tmp_path):
    whole = train(MODELS[case](), tmp_path / "whole")
    start = tiny.adapter_parameters(MODELS[case]())
    for name, parameter in tiny.adapter_parameters(whole).items():
        assert not torch.equal(parameter, start[name]), name

    resumed = train(MODELS[case](), tmp_path / "resumed", str(tmp_path / "whole/checkpoint-2"))
    assert_same(resumed.state_dict(), whole.state_dict(), 1e-6)

    base = tiny.build(case.partition(",")[0])
    loaded = geoaft.load_adapter(base, tmp_path / "whole/checkpoint-4")
    assert_same(loaded(**inputs(base)).logits, whole(**inputs(base)).logits)


@pytest.mark.parametrize("case", ["bert", "bert, lora after"])
def test_the_best_model_is_loaded_at_the_end(case, tmp_path):
    scores = iter([1, 0])
    model = MODELS[case]()
    options = {"eval_strategy": "steps", "eval_steps": 2, "metric_for_best_model": "score"}
    train(
        model,
        tmp_path,
        None,
        lambda _: {"score": next(scores)},
        load_best_model_at_end=True,
        **options,
    )
    best, last = (
        geoaft.load_adapter(tiny.build("bert"), tmp_path / f"checkpoint-{n}") for n in (2, 4)
    )
    assert_same(output(model), output(best))
    tiny.assert_differ(output(model), output(last))
