"""An exported folder, loaded by the code in docs/export.md, scores as the store says."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf

from benchmarks.common import REPOSITORY
from geoaft.errors import InputError
from geoaft.run_context import RunContext
from geoaft.training.cell import Trainer
from geoaft.workflow.collecting import collect
from geoaft.workflow.exporting import export
from geoaft.workflow.running import train_job
from geoaft.workflow.studies import open_study
from tests.projects import TOY, Project
from tests.tasks.own import ARTICLES, END, GRADED, IMAGES, PROMPTS, TEXTS, write_home

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

DOCS = {}
exec(
    "\n".join(
        re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/export.md").read_text(), re.S)
    ),
    DOCS,
)

LORA = {"kind": "peft", "peft_type": "LORA", "r": 2}
METHODS = {
    "geoaft": {"kind": "geoaft", "dim": 2},
    "lora": {"kind": "lora"},
    "peft": LORA | {"target_modules": "all-linear"},
    "pissa": LORA | {"init_lora_weights": "pissa_niter_2"},
    "prompt": {"kind": "peft", "peft_type": "PROMPT_TUNING", "num_virtual_tokens": 2},
    "full": {"kind": "full"},
    "bitfit": {"kind": "bitfit"},
}
OTHERS = {
    "router": {"kind": "router", "compiled": True},
    "ia3": {"kind": "peft", "peft_type": "IA3"},
    "vera": {"kind": "peft", "peft_type": "VERA", "r": 2},
    "saved": LORA | {"modules_to_save": ["intermediate"], "bias": "all"},
    "prefix": {"kind": "peft", "peft_type": "PREFIX_TUNING", "num_virtual_tokens": 2},
}
REGIMES = {
    "classes": {"task": "classification", "data": TEXTS, "model": "bert", "latent_dim": 8},
    "grades": {"task": "regression", "data": GRADED | {"text_pair": "other"}, "model": "roberta"},
    "articles": {"task": "language_model", "data": ARTICLES, "model": "gpt2"},
    "answers": {"task": "generation", "data": PROMPTS, "model": "gpt2"},
}
OTHER_REGIMES = {
    "t5": REGIMES["answers"] | {"model": "t5"},
    "chat": REGIMES["answers"] | {"model": "llama", "chat": True},
    "images": {"task": "classification", "data": IMAGES, "model": "vit", "image_size": 12},
    "rounded": REGIMES["classes"] | {"precision": "bf16"},
}
CELLS = [
    *((regime, method) for regime in REGIMES for method in (*METHODS, "base")),
    *(("classes", method) for method in OTHERS),
    *(("t5", method) for method in ("geoaft", "peft", "prompt")),
    ("chat", "lora"),
]


@pytest.fixture(scope="module")
def _ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("exported"))
    cells = [*CELLS, ("images", "geoaft"), ("rounded", "lora"), ("toy", "lora")]
    shared = {"layers": 1, "max_tokens": 16, "steps": 3, "batch_size": 8}
    shared |= {"training": {"warmup": 0, "evaluations": 1}, "splits": {"max_test": 8}}
    regimes = {name: each | shared for name, each in (REGIMES | OTHER_REGIMES).items()}
    regimes["toy"] = TOY | {"steps": 1}
    for name, regime in regimes.items():
        regime["methods"] = [m for r, m in cells if r == name and m != "base"]
    study = {"format": 1, "study": "small", "seeds": {"search": [100], "final": [1]}}
    study |= {"search": {"trials": 1}, "regimes": regimes}
    study["methods"] = {k: v | {"grid": {"lr": [0.03]}} for k, v in (METHODS | OTHERS).items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        write_home(project.write(study).parent)
        project.freeze(study)
        frozen = open_study("small")
        for path in frozen.jobs:
            train_job(frozen, path)
        collect(frozen)
    return project


@pytest.fixture
def ran(_ran, monkeypatch):
    monkeypatch.chdir(_ran.root)
    return _ran


@pytest.fixture
def copy(_ran, project):
    shutil.copytree(_ran.root, project.root, dirs_exist_ok=True)
    return project


def task_of(regime):
    cell = open_study("small").lock.current.cell(regime, "base")
    return Trainer(cell, RunContext(Path("preregistration"))).task


def assert_stored(project, regime, method, seed, scores):
    rows = pd.read_parquet(project.folder / "metrics.parquet")
    rows = rows.query("regime == @regime and method == @method and seed == @seed")
    for metric, found in scores.items():
        stored = rows[(rows["metric"] == metric) & (rows["split"] == "test")].sort_values("example")
        np.testing.assert_allclose(np.asarray(found, float), stored["value"], atol=2e-4, rtol=2e-4)


def pooled_scores(folder, data, rows):
    outputs = DOCS["predict"](folder, *data.inputs[rows].reshape(len(rows), -1).T.tolist())
    if outputs.shape[1] == 1:
        return {"prediction": outputs[:, 0]}
    assert json.loads((folder / "export.json").read_text())["classes"] == list(data.classes)
    return class_scores(outputs, data, rows)


def class_scores(logits, data, rows):
    labels = torch.tensor(data.labels[rows])
    losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
    return {"log_loss": losses, "accuracy": logits.argmax(1) == labels}


def mean_loss(model, ids, count):
    """Of the last `count` tokens."""
    logits = model(input_ids=torch.tensor([ids])).logits[0, -count - 1 : -1]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(ids[-count:]))


def article_scores(folder, data, rows):
    model, tokenizer = DOCS["language_model"](folder), hf.AutoTokenizer.from_pretrained(folder)
    articles = tokenizer(data.texts[rows].tolist()).input_ids
    return {"loss": [mean_loss(model, ids, len(ids) - 1) for ids in articles]}


def answer_scores(folder, data, rows, regime):
    auto = hf.AutoModelForSeq2SeqLM if regime == "t5" else hf.AutoModelForCausalLM
    (model, _), tokenizer = DOCS["load"](folder, auto), hf.AutoTokenizer.from_pretrained(folder)
    losses = []
    for prompt, response in zip(data.prompts[rows], data.responses[rows], strict=True):
        asked = tokenizer(f"w48 {prompt} w0 w49" if regime == "chat" else prompt).input_ids
        wanted = [*(int(word[1:]) for word in response.split()), 0 if regime == "chat" else END]
        if regime == "t5":
            losses.append(model(torch.tensor([asked]), labels=torch.tensor([wanted])).loss)
        else:
            losses.append(mean_loss(model, asked + wanted, len(wanted)))
    answers = [*DOCS["answer"](folder, data.prompts[rows], auto)]
    return {"loss": losses, "exact_match": answers == data.responses[rows]}


@torch.no_grad()
def scores_of(folder, regime):
    task = task_of(regime)
    found = folder, task.dataset, task.division.test
    if regime in ("classes", "grades"):
        return pooled_scores(*found)
    return article_scores(*found) if regime == "articles" else answer_scores(*found, regime)


@pytest.mark.parametrize(("regime", "method"), CELLS)
def test_the_docs_code_gives_each_stored_test_score(ran, tmp_path, monkeypatch, regime, method):
    monkeypatch.setattr(Trainer, "train", lambda *_: pytest.fail("trained again"))
    about = export("small", regime, method, tmp_path / "out", 1, "cpu")
    assert about == json.loads((tmp_path / "out/export.json").read_text())
    assert about["test_score"] == pytest.approx(about["stored_test_score"], abs=1e-4)
    assert Path(about["base_model"]).is_absolute()
    assert_stored(ran, regime, method, 1, scores_of(tmp_path / "out", regime))


@torch.no_grad()
def test_images_are_read_as_the_docs_say(ran, tmp_path):
    about, task = export("small", "images", "geoaft", tmp_path, None, "cpu"), task_of("images")
    settings = {key: about[key] for key in ("image_mean", "image_std")}
    processor = hf.ViTImageProcessorPil(size=about["image_size"], resample=3, **settings)
    pixels = processor(list(task.dataset.inputs[task.division.test]), return_tensors="pt")
    head = DOCS["load_file"](tmp_path / "head.safetensors")
    logits = DOCS["load"](tmp_path)[0](**pixels)[0].mean(1) @ head["weight"].T + head["bias"]
    assert_stored(
        ran, "images", "geoaft", 1, class_scores(logits, task.dataset, task.division.test)
    )


def test_a_fit_whose_weights_are_gone_is_trained_again(copy, capsys):
    for folder in (copy.folder / "weights", copy.root / "results/.cache"):
        shutil.rmtree(folder)
    for regime, method in zip(REGIMES, ("pissa", "geoaft", "full", "peft"), strict=True):
        export("small", regime, method, folder := Path("out", regime), None, "cpu")
        assert "trained again" in capsys.readouterr().out
        assert_stored(copy, regime, method, 1, scores_of(folder, regime))


def test_a_model_that_does_not_score_as_stored_is_not_written(copy):
    for path in (copy.folder / "weights").iterdir():
        torch.save({name: -tensor for name, tensor in torch.load(path).items()}, path)
    with pytest.raises(
        InputError, match=r"test exact_match is .*, but the store has .*nothing was written"
    ):
        export("small", "answers", "full", Path("exports/mine"), None, "cpu")
    assert not any(Path("exports").iterdir())


@pytest.mark.parametrize(
    ("regime", "method", "seed", "message"),
    [
        ("clases", "lora", None, "did you mean 'classes'"),
        ("classes", "lroa", None, "did you mean 'lora'"),
        ("classes", "lora", 100, r"seed 100 has no final fit here; those that do are \[1\]"),
        ("toy", "lora", None, "`synthetic` adapts no pretrained model"),
        ("rounded", "lora", None, "rounded to bf16"),
    ],
)
def test_what_cannot_be_exported_is_refused(ran, tmp_path, regime, method, seed, message):
    with pytest.raises(InputError, match=message):
        export("small", regime, method, tmp_path / "out", seed, "cpu")
    assert not any(tmp_path.iterdir())


def test_a_folder_with_files_is_left_alone(ran, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        export("small", "classes", "lora", tmp_path, None, "cpu")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
