"""Each family through a model and a study, on one thread and at sizes that no kernel was tuned to.

    python -m benchmarks.families [FAMILY ...]

Each figure is a time over that of the conventional way in its column's title.
"""

import sys
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers as hf
import yaml
from peft import LoraConfig, get_peft_model

import geoaft
from benchmarks.common import keep_freed_memory, print_header, print_machine, print_row, race
from benchmarks.training_step import NAME, REVISION, stepper
from geoaft.protocol.freezing import freeze
from geoaft.registry import REGISTRY
from geoaft.run_context import RunContext
from geoaft.training.cell import Trainer

DECODER = "HuggingFaceTB/SmolLM2-135M"  # its 9 heads share 3 of keys
DIM = 6


def attached(model, family, batch):
    model = geoaft.attach(deepcopy(model), geoaft.GeoAFTConfig(family=family, dim=DIM), batch)
    for name, parameter in model.named_parameters():
        if name.endswith("term.gate"):
            parameter.data.fill_(0.1)
    return model


def training():
    """From a family, or None for LoRA, to a step on 5 texts of up to 77 tokens."""
    lengths = torch.tensor([77, 70, 64, 51, 40]).unsqueeze(1)
    batch = {
        "input_ids": torch.randint(1000, 20000, (5, 77)),
        "attention_mask": (torch.arange(77) < lengths).long(),
        "labels": torch.randint(2, (5,)),
    }
    model = hf.AutoModelForSequenceClassification.from_pretrained(NAME, revision=REVISION)
    lora = LoraConfig(task_type="SEQ_CLS", r=DIM // 2, target_modules=["query", "key"])
    return lambda family: stepper(
        attached(model, family, batch) if family else get_peft_model(deepcopy(model), lora), batch
    )


def generating():
    """From a family, or None for the model alone, to 12 tokens after a prompt of 90."""
    prompt = {"input_ids": torch.randint(1000, 20000, (1, 90))}
    model = hf.AutoModelForCausalLM.from_pretrained(DECODER, dtype=torch.float32)
    options = {"min_new_tokens": 12, "max_new_tokens": 12, "do_sample": False, "pad_token_id": 0}
    return lambda family: partial(
        (attached(model, family, prompt) if family else model).generate, **prompt, **options
    )


def studying(folder):
    """From a family, or None for LoRA, to the stacked fits of a synthetic cell's search."""

    def search(family):
        method = {"kind": "geoaft", "family": family, "dim": DIM}
        method = method if family else {"kind": "lora", "rank": DIM // 2}
        regime = {"task": "synthetic", "teacher": {"family": "l1"}, "tokens": 21, "steps": 30}
        study = {
            "format": 1,
            "study": "families",
            "seeds": {"search": [1998, 1999], "final": list(range(2000, 2005))},
            "search": {"trials": 3, "selection": "once"},
            "regimes": {"teacher": regime},
            "methods": {"tuned": method | {"grid": {"lr": [0.01, 0.03, 0.1]}}},
        }
        (file := folder / str(family) / "families.yaml").parent.mkdir()
        file.write_text(yaml.safe_dump(study))
        cell = freeze(file).current.cell("teacher", "tuned")
        return Trainer(cell, RunContext(cache=folder)).search

    return search


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    keep_freed_memory()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    print_machine()
    print_header(
        "Family",
        "A training step on MiniLM, over Q/K-LoRA's",
        "`generate` on SmolLM2-135M, over the model's own",
        "A synthetic study's fits, over LoRA's",
    )
    with TemporaryDirectory() as folder:
        uses = [(use, use(None)) for use in (training(), generating(), studying(Path(folder)))]
        for family in sys.argv[1:] or sorted(REGISTRY["family"]):
            times = [race({"ours": use(family), "peer": peer}, 0.3, 3) for use, peer in uses]
            print_row(f"`{family}`", *(f"{ms['ours'] / ms['peer']:.2f}×" for ms in times))


if __name__ == "__main__":
    main()
