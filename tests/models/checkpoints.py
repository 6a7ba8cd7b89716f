"""Tiny checkpoints on disk, with a tokenizer, as the libraries' own loaders need them."""

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.models import tiny

TEXTS = ["w4 w5 w6 w9", "w7 w3 w8", "w12 w13 w14 w15 w16", "w20 w21"]
SHORT_RUN = {
    "max_steps": 4,
    "save_steps": 2,
    "per_device_train_batch_size": 2,
    "learning_rate": 0.02,
    "use_cpu": True,
    "disable_tqdm": True,
    "report_to": [],
}
"""A trainer's arguments, for a checkpoint halfway and one at the end."""


def save(folder, name, auto=None, **changes):
    """Save `tiny.build(name)`, or a model of its config with the head of `auto`."""
    model = tiny.build(name, **changes)
    if auto is not None:
        model = auto.from_config(model.config)
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def tokenizer():
    words = Tokenizer(models.WordLevel({f"w{n}": n for n in range(tiny.VOCABULARY)}, "w1"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="w0", eos_token="w2", model_max_length=24
    )


@torch.no_grad()
def output(model):
    """The logits, or with no head the last states."""
    return model.eval()(**tiny.inputs(model))[0]


def cache_as_hub_repository(folder, cache, name):
    """Lay a folder's files out as the Hub's cache does, at the head of `main`."""
    repository, commit = cache / f"models--{name.replace('/', '--')}", "a" * 40
    (repository / "snapshots").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    return folder.rename(repository / "snapshots" / commit)
