"""A user's folder: tiny random models saved with their tokenizers, and small data files."""

import json

import numpy as np
import pandas as pd
import torch
import transformers as hf
from PIL import Image
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, processors

from geoaft import registry
from geoaft.run_context import RunContext
from geoaft.tasks.streams import Stream
from geoaft.training.fitting import Fits
from tests.models import tiny

ENCODERS, DECODERS = ["bert", "roberta", "distilbert"], ["gpt2", "gpt_neox", "llama"]
WORDS = [f"w{n}" for n in range(tiny.VOCABULARY)]
TEXTS = {"path": "texts.csv", "text": "text", "label": "label", "parent": "parent"}
ARTICLES = {"path": "texts.csv", "text": "text"}
JUDGED = {"path": "texts.csv", "query": "text", "document": "other"}
TAXONOMY = {"path": "tree.csv", "child": "below", "parent": "above"}
IMAGES = {"path": "images"}
GRADED = {"path": "graded.csv", "text": "text", "label": "score"}
PROMPTS = {"path": "prompts.csv", "prompt": "question", "response": "answer"}
END = 1
CHAT = (
    "{% for turn in messages %}{{ 'w48' if turn.role == 'user' else 'w49' }} {{ turn.content }} "
    "w0 {% endfor %}{% if add_generation_prompt %}w49 {% endif %}"
)
"""A turn ends with another special token than a text does."""


def write_home(home):
    random = np.random.default_rng(0)

    def sentence(label):
        own = WORDS[3 + 8 * label : 19 + 8 * label]
        return " ".join(random.choice(own, random.integers(3, 14)))

    labels = np.arange(120) % 4
    table = {key: [sentence(label) for label in labels] for key in ("text", "other")}
    table |= {"label": [f"c{n}" for n in labels], "parent": [f"p{n // 2}" for n in labels]}
    pd.DataFrame(table).to_csv(home / "texts.csv", index=False)
    graded = pd.DataFrame(table).assign(score=labels + np.sin(np.arange(120)).round(2))
    graded.to_csv(home / "graded.csv", index=False)
    asked = [(f"{'w30 ' * (n % 3)}w{10 + n // 2} w{3 + n % 2}", n % 2) for n in range(40)]
    rows = [(question, ["w40", "w41 w42"][kind]) for question, kind in asked]
    pd.DataFrame(rows, columns=["question", "answer"]).to_csv(home / "prompts.csv", index=False)
    links = [(f"w{a} w{b}", f"w{a}") for a in range(5, 11) for b in range(20, 30)]
    links += [(f"w{a}", f"w{3 + a % 2}") for a in range(5, 11)]
    pd.DataFrame(links, columns=["below", "above"]).to_csv(home / "tree.csv", index=False)
    for number, label in enumerate(labels[:60] % 3):
        (folder := home / "images" / f"c{label}").mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 160, (10, 10, 3)) + 30 * (np.arange(3) == label)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    for name in (*ENCODERS, *DECODERS, *tiny.VISION, "t5"):
        tiny.build(name).save_pretrained(home / name)
        if name in tiny.VISION:
            settings = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
            (home / name / "preprocessor_config.json").write_text(json.dumps(settings))
        else:
            _tokenizer(name).save_pretrained(home / name)


def _tokenizer(name):
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "w2"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    if name in ENCODERS:
        words.post_processor = processors.TemplateProcessing("w1 $A", "w1 $A w1 $B", [("w1", 1)])
    if name == "t5":
        words.post_processor = processors.TemplateProcessing("$A w1", None, [("w1", END)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token="w0",
        eos_token=AddedToken("w1", single_word=True, special=True),
        chat_template=CHAT if name == "llama" else None,
    )


def task(home, kind, **options):
    sizes = {"max_tokens": 16} | ({"image_size": 12} if options.get("data") == IMAGES else {})
    parsed = registry.load("task", kind).parse(sizes | options)
    return parsed.within(RunContext(home, home / "cache"))


def method(kind="geoaft", **options):
    return registry.load("method", kind).parse(options)


def pooled(model, feed, pooling="mean"):
    sequences = feed.below(model.layers)
    packed = sequences.pack(torch.arange(len(sequences)))
    return packed.pool(model(packed), pooling)


def untrained(task, method, seed=0):
    problem = task.problem([Stream("regime", seed)])
    return Fits(problem, [method], task.total_steps, task.training, seed)


def fit(task, method, seed=0):
    """One fit, trained."""
    (fits := untrained(task, method, seed)).train()
    return fits


def validation_scores(fits):
    outcome = fits.score(fits.problem.validation)
    assert not outcome.diverged.any()
    return outcome.metrics
