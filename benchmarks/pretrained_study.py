"""CLINC150 from `pretrained-text`, whole command, against a plain transformers + PEFT loop.

    python -m benchmarks.pretrained_study [--cores 2] [--methods geoaft lora ...]

The loop runs the whole model on batches padded to their longest text. It is given each fit's start
and batch order, and the fitted head, at no cost. Final seeds are replaced by development seeds.
"""

import argparse
import sys
from itertools import islice
from statistics import fmean

import peft
import torch
import torch.nn.functional as F
import transformers as hf

import geoaft
from benchmarks.whole_study import development_copy, race_study
from geoaft.models.adapter import adapters
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.task import trainable
from geoaft.training.cell import Trainer


def adapted_model(task, method, start):
    """The whole model, with PEFT's LoRA and GeoAFT's public adapter as the method asks."""
    model = hf.AutoModel.from_pretrained(task.model, revision=task.encoder.checkpoint.revision)
    model.requires_grad_(False)
    layers = list(range(model.config.num_hidden_layers))[-task.layers :]
    if rank := getattr(method, "lora_rank", 0) or getattr(method, "rank", 0):
        config = peft.LoraConfig(
            r=rank, lora_alpha=rank, target_modules=["query", "key"], layers_to_transform=layers
        )
        model = peft.get_peft_model(model, config)
        ours = [p for adapter in adapters(start) for p in adapter.updates.parameters()]
        for parameter, value in zip(trainable(model), ours, strict=True):
            parameter.data = value.detach()[0].clone()
    if hasattr(method, "family"):
        geoaft.attach(
            model, geoaft.GeoAFTConfig(family=method.family, dim=method.dim, layers=layers)
        )
        for theirs, ours in zip(adapters(model), adapters(start), strict=True):
            theirs.term.load_state_dict(ours.term.state_dict())
    return model.eval()


def fit(task, method, stream, split):
    problem = task.problem([stream])
    start, data = problem.model(method, 0), task.dataset
    model, head = adapted_model(task, method, start), start.head
    members = F.one_hot(torch.tensor(data.parents)).float()

    def logits(rows):
        texts = data.inputs[rows].tolist()
        batch = task.backbone.tokenizer(
            texts, padding=True, truncation=True, max_length=task.max_tokens, return_tensors="pt"
        )
        real = batch.attention_mask.unsqueeze(-1)
        return head(problem.compress((model(**batch)[0] * real).sum(1) / real.sum(1)))

    held = [p for name, p in model.named_parameters() if name.endswith("log_p")]
    free = [p for name, p in model.named_parameters() if p.requires_grad and "log_p" not in name]
    groups = [{"params": head.parameters(), "lr": task.head_lr if free else method.lr}]
    optimiser = torch.optim.Adam([*groups, {"params": free}, {"params": held}], method.lr)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, task.steps)
    orders = batch_orders([stream], len(task.division.train), task.batch_size)
    for step, (order,) in enumerate(islice(orders, task.steps)):
        rows = task.division.train[order]
        scores, labels = logits(rows), torch.tensor(data.labels[rows])
        by_parent = (scores.softmax(-1) @ members).log()
        loss = F.cross_entropy(scores, labels) + F.nll_loss(by_parent, members[labels].argmax(1))
        optimiser.zero_grad()
        loss.backward()
        is_free = held and step >= round(task.steps * method.hold_p)
        optimiser.param_groups[2]["lr"] = optimiser.param_groups[1]["lr"] if is_free else 0.0
        optimiser.step()
        decay.step()
    rows = task.division[split]
    with torch.no_grad():
        found = torch.cat([logits(rows[at : at + 64]).argmax(1) for at in range(0, len(rows), 64)])
    return (found.numpy() == data.labels[rows]).mean()


def run_cell(cell):
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    trainer = Trainer(cell)

    def score(method, seeds, split):
        streams = (Stream(cell.setting.stem, seed) for seed in seeds)
        return fmean(fit(trainer.task, method, stream, split) for stream in streams)

    best = max(trainer.trials, key=lambda method: score(method, cell.search_seeds, "validation"))
    return score(best, cell.final_seeds, "test")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--methods", nargs="+", default=["geoaft", "geoaft_lora", "lora"])
    arguments = parser.parse_args()
    study = development_copy("pretrained-text") | {"map": None, "gates": {}}
    study["regimes"] = {"clinc150": study["regimes"]["clinc150"]}
    study["methods"] = {name: study["methods"][name] for name in ("base", *arguments.methods)}
    if race_study(study, run_cell, arguments.cores, "accuracy").max() > 0.5:
        sys.exit("the two sides do not compute the same fits")


if __name__ == "__main__":
    main()
