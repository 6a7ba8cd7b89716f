"""From the same start and batches, the loop's losses are those of transformers' `Trainer`."""

from copy import deepcopy
from itertools import islice

import peft
import pytest
import torch
import transformers as hf

from geoaft.tasks.task import trainable
from tests.models import tiny
from tests.tasks.own import PROMPTS, TEXTS, method, task, untrained

pytestmark = pytest.mark.filterwarnings("ignore")

STEPS, RATE, DECAY, CLIP = 8, 0.003, 3.0, 0.5
RECIPE = {"warmup": 0.25, "weight_decay": DECAY, "clip": CLIP, "dropout": False}
LORA = {"r": 2, "target_modules": "all-linear"}


class Classifier(torch.nn.Module):
    def __init__(self, encoder, head, start):
        super().__init__()
        self.encoder, self.head, self.start = encoder, head, start

    def forward(self, input_ids, attention_mask, labels):
        states, real = self.encoder(input_ids, attention_mask)[0], attention_mask.unsqueeze(-1)
        pooled = (states * real).sum(1) / real.sum(1)
        logits = self.head((pooled - self.start["mean"]) @ self.start["axes"])
        return {"loss": torch.nn.functional.cross_entropy(logits, labels)}


def loaded(auto, folder, kind, ours, **options):
    """Without dropout, and with our adapter's start."""
    model = auto.from_pretrained(folder, **options)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    if kind == "peft":
        model = peft.get_peft_model(model, peft.LoraConfig(**LORA))
        for their, our in zip(trainable(model), trainable(ours), strict=True):
            their.data = our.detach().clone()
    return model


def trainers_losses(model, batches, folder, accumulate=1):
    arguments = hf.TrainingArguments(
        folder,
        max_steps=STEPS,
        learning_rate=RATE,
        warmup_steps=2,
        lr_scheduler_type="linear",
        weight_decay=DECAY,
        max_grad_norm=CLIP,
        gradient_accumulation_steps=accumulate,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        logging_steps=1,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    trainer = hf.Trainer(model, arguments, lambda one: one[0], batches)
    trainer.train()
    log = trainer.state.log_history[:STEPS]
    assert max(entry["grad_norm"] for entry in log) > CLIP
    return torch.tensor([entry["loss"] for entry in log])


def chosen(kind):
    return method(kind, lr=RATE, **({"peft_type": "LORA", **LORA} if kind == "peft" else {}))


@pytest.mark.parametrize("accumulate", [1, 3])
@pytest.mark.parametrize("kind", ["full", "peft"])
def test_a_classifiers_losses_and_weights_are_trainers(home, tmp_path, kind, accumulate):
    options = {"steps": STEPS, "batch_size": 6, "head_lr": RATE, "latent_dim": 8}
    recipe = RECIPE | {"accumulate": accumulate}
    texts = task(home, "classification", data=TEXTS, model="bert", training=recipe, **options)
    fits = untrained(texts, chosen(kind))
    encoder = loaded(hf.AutoModel, home / "bert", kind, fits.model.network, add_pooling_layer=False)
    theirs = Classifier(encoder, deepcopy(fits.model.head), fits.problem.start)
    tokenizer, batches = hf.AutoTokenizer.from_pretrained(home / "bert"), []
    for order in islice(fits.problem.batches(), STEPS * accumulate):
        rows = texts.division.train[order]
        batch = tokenizer(texts.dataset.inputs[rows].tolist(), padding=True, return_tensors="pt")
        batches.append({**batch, "labels": torch.tensor(texts.dataset.labels[rows])})
    expected = trainers_losses(theirs, batches, tmp_path, accumulate)
    tiny.assert_same(torch.stack(list(fits.stepping())), expected)
    tiny.assert_same(fits.model.head.state_dict(), theirs.head.state_dict())
    # A key's bias has no gradient but round-off, which Adam would magnify.
    matrices = ([p for p in trainable(m) if p.dim() > 1] for m in (fits.model.network, encoder))
    tiny.assert_same(*matrices)


@pytest.mark.parametrize("kind", ["full", "peft"])
def test_a_decoders_losses_on_responses_are_trainers(home, tmp_path, kind):
    regime = task(home, "generation", data=PROMPTS, model="gpt2", steps=STEPS, training=RECIPE)
    fits = untrained(regime, chosen(kind))
    theirs = loaded(hf.AutoModelForCausalLM, home / "gpt2", kind, fits.model.network)
    tokenizer, data = hf.AutoTokenizer.from_pretrained(home / "gpt2"), regime.dataset

    def example(row):
        asked, answer = tokenizer([data.prompts[row], f"{data.responses[row]} w1"]).input_ids
        return {"input_ids": asked + answer, "labels": [-100] * len(asked) + answer}

    collate = hf.DataCollatorForSeq2Seq(tokenizer)
    orders = islice(fits.problem.batches(), STEPS)
    batches = [dict(collate([*map(example, regime.division.train[order])])) for order in orders]
    tiny.assert_same(torch.stack(list(fits.stepping())), trainers_losses(theirs, batches, tmp_path))
