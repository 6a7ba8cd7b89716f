"""A fit of every layer of a small encoder on one core, against transformers' `Trainer`.

    python -m benchmarks.whole_fit [--steps 40] [--repeats 3] [--rows qv-lora full ...]

Each side builds its model, trains it, and scores validation once. `Trainer` pads each batch to its
longest text, and is given the fit's start, batch order and head. What a regime does once for all
its fits, such as tokenising, is left out on both sides, and both keep freed memory. Times are the
process's processor time.
"""

import argparse
import sys
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from time import process_time

import peft
import torch
import torch.nn.functional as F
import transformers as hf
import yaml

import geoaft
from benchmarks.common import keep_freed_memory, print_header, print_machine, print_row
from geoaft.models.adapter import adapters
from geoaft.protocol.freezing import freeze
from geoaft.run_context import RunContext
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import trainable
from geoaft.training.cell import Trainer

SEED = 2000
LORA = {"kind": "peft", "peft_type": "LORA", "r": 8, "lora_alpha": 16, "lr": 0.001}
QV_LORA = LORA | {"target_modules": ["query", "value"]}
ROWS = {
    "qv-lora": (QV_LORA, False),
    "qv-lora-dropout": (QV_LORA, True),
    "all-linear-lora": (LORA | {"target_modules": "all-linear"}, False),
    "geoaft-lp": ({"kind": "geoaft", "family": "lp", "dim": 8, "hold_p": 0, "lr": 0.001}, False),
    "full": ({"kind": "full", "lr": 0.0001}, False),
}
"""A method, and whether the model's dropout is on."""


def our_trainer(folder, model, method, dropout, steps):
    recipe = {"dropout": dropout, "keep": "last", "evaluations": 1}
    regime = {"task": "classification", "data": "sick", "model": model, "head_lr": method["lr"]}
    regime |= (
        {"training": recipe, "steps": steps} if steps else {"training": recipe | {"epochs": 4}}
    )
    options = {key: value for key, value in method.items() if key != "lr"}
    study = {
        "format": 1,
        "study": "whole-fit",
        "seeds": {"search": [SEED - 1], "final": list(range(SEED, SEED + 5))},
        "search": {"trials": 1},
        "regimes": {"sick": regime},
        "methods": {"tuned": options | {"grid": {"lr": [method["lr"]]}}},
    }
    with TemporaryDirectory(dir=folder) as own:
        (file := Path(own) / "whole-fit.yaml").write_text(yaml.safe_dump(study))
        cell = freeze(file).current.cell("sick", "tuned")
    return Trainer(cell, RunContext(cache=Path(folder)))


def our_fit(trainer):
    """The validation log loss."""
    return next(fmean(m.value) for m in trainer.validate([0], [SEED]) if m.metric == "log_loss")


class Classifier(torch.nn.Module):
    def __init__(self, model, head, compress):
        super().__init__()
        self.model, self.head, self.compress = model, head, compress

    def forward(self, input_ids, attention_mask, token_type_ids, labels):
        states = self.model(input_ids, attention_mask, token_type_ids=token_type_ids)[0]
        real = attention_mask.unsqueeze(-1)
        logits = self.head(self.compress((states * real).sum(1) / real.sum(1)))
        return {"loss": F.cross_entropy(logits, labels)}


class Peer:
    def __init__(self, trainer, folder):
        self.task, self.method, self.folder = trainer.task, trainer.trials[0], folder
        self.problem = self.task.problem([Stream(trainer.cell.setting.stem, SEED)])
        self.start = self.problem.model(self.method, 0)
        order = torch.cat(list(islice(self.problem.batches(), self.task.total_steps)))
        self.train = self.examples(self.task.division.train[order])
        self.validation = self.examples(self.task.division.validation)

    def examples(self, rows):
        data, tokenizer = self.task.dataset, self.task.backbone.tokenizer
        limit = {"truncation": True, "max_length": self.task.max_tokens}
        return [{**tokenizer(*data.inputs[n], **limit), "labels": data.labels[n]} for n in rows]

    def model(self):
        task, method = self.task, self.method
        rates = ("hidden_dropout_prob", "attention_probs_dropout_prob")
        options = {} if task.training.dropout else dict.fromkeys(rates, 0.0)
        model = hf.AutoModel.from_pretrained(
            task.model,
            revision=task.encoder.checkpoint.revision,
            add_pooling_layer=False,
            **options,
        )
        if hasattr(method, "peft_type"):
            model = peft.get_peft_model(model, peft.LoraConfig(**method.options))
            for theirs, ours in zip(trainable(model), trainable(self.start.network), strict=True):
                theirs.data = ours.detach().clone()
        elif hasattr(method, "family"):
            config = geoaft.GeoAFTConfig(family=method.family, dim=method.dim)
            geoaft.attach(model.requires_grad_(False), config)
            for theirs, ours in zip(adapters(model), adapters(self.start), strict=True):
                theirs.term.load_state_dict(ours.term.state_dict())
        return Classifier(model, self.problem.head(), self.problem.compress)

    def fit(self):
        task, recipe = self.task, self.task.training
        arguments = hf.TrainingArguments(
            self.folder,
            max_steps=task.total_steps,
            per_device_train_batch_size=task.batch_size,
            per_device_eval_batch_size=task.batch_size,
            learning_rate=self.method.lr,
            warmup_steps=recipe.warmup,
            weight_decay=recipe.weight_decay,
            max_grad_norm=recipe.clip,
            train_sampling_strategy="sequential",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            use_cpu=True,
        )
        padding = hf.DataCollatorWithPadding(task.backbone.tokenizer)
        trainer = hf.Trainer(self.model(), arguments, padding, self.train)
        trainer.remove_callback(hf.PrinterCallback)
        trainer.train()
        return trainer.evaluate(self.validation)["eval_loss"]


def timed(fit):
    start = process_time()
    return fit(), process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--steps", type=int, help="in place of 4 epochs")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    arguments = parser.parse_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    keep_freed_memory()
    print_machine()
    print_header("Fit", "Steps", "Ours", "`Trainer`", "Ratio", "Validation log loss: ours, theirs")
    with TemporaryDirectory() as folder:
        for row in arguments.rows:
            method, dropout = ROWS[row]
            for steps, repeats in ((2, 1), (arguments.steps, arguments.repeats)):  # first, warm up
                trainer = our_trainer(folder, arguments.model, method, dropout, steps)
                peer = Peer(trainer, folder)
                turns = [(timed(lambda: our_fit(trainer)), timed(peer.fit)) for _ in range(repeats)]  # noqa: B023
            (our_loss, _), (their_loss, _) = turns[0]
            ours, theirs = (
                median(seconds for _, seconds in side) for side in zip(*turns, strict=True)
            )
            times = (f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.2f}×")
            print_row(row, trainer.task.total_steps, *times, f"{our_loss:.5f}, {their_loss:.5f}")
            if abs(our_loss - their_loss) > (
                0.05 if dropout else 0.002
            ):  # each draws its own masks
                sys.exit("the two sides do not compute the same fit")


if __name__ == "__main__":
    main()
