"""A training step on MiniLM: GeoAFT against PEFT's Q/K-LoRA, both in every layer.

python -m benchmarks.training_step [--threads 2]
"""

import argparse

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, logging

import geoaft
from benchmarks.common import keep_freed_memory, print_header, print_machine, print_row, race
from geoaft.training.probe import peak_bytes

NAME = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"


def stepper(model, batch):
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-3)

    def step():
        model.train()(**batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def compare(rows, tokens, family, m, dropout):
    batch = {
        "input_ids": torch.randint(1000, 20000, (rows, tokens)),
        "attention_mask": torch.ones(rows, tokens, dtype=torch.int64),
        "labels": torch.randint(2, (rows,)),
    }
    models = []
    for _ in range(2):
        torch.manual_seed(0)
        models.append(
            AutoModelForSequenceClassification.from_pretrained(
                NAME, revision=REVISION, attention_probs_dropout_prob=dropout
            )
        )
    # Rank m/2 gives LoRA the same number of parameters.
    lora = LoraConfig(task_type="SEQ_CLS", r=m // 2, target_modules=["query", "key"])
    ours = geoaft.attach(models[0], geoaft.GeoAFTConfig(family=family, dim=m), batch)
    theirs = get_peft_model(models[1], lora)
    torch.testing.assert_close(*(model.eval()(**batch).logits for model in (ours, theirs)))
    steps = {"ours": stepper(ours, batch), "theirs": stepper(theirs, batch)}
    ms = race(steps, 2.0, 7)
    print_row(
        f"{rows} × {tokens}",
        f"`{family}`, {m}",
        dropout,
        *(f"{ms[name]:,.0f}" for name in steps),
        f"{ms['ours'] / ms['theirs']:.2f}×",
        *(f"{peak_bytes(step) / 2**20:,.0f}" for step in steps.values()),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    torch.set_num_threads(threads := parser.parse_args().threads)
    keep_freed_memory()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    print_machine()
    print(f"threads: {threads}")
    print_header(
        "Batch × tokens",
        "Family, m",
        "Attention dropout",
        "GeoAFT, ms",
        "LoRA, ms",
        "GeoAFT / LoRA",
        "Peak MiB: GeoAFT",
        "LoRA",
    )
    for m in (4, 8, 16):
        compare(16, 128, "lp", m, 0.1)  # the model's own dropout
    compare(16, 128, "lp", 8, 0.0)  # without it, LoRA's attention is fused too
    compare(16, 128, "mahalanobis", 8, 0.1)
    compare(16, 32, "lp", 8, 0.1)
    compare(4, 512, "lp", 8, 0.1)


if __name__ == "__main__":
    main()
