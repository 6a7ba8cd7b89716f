"""Each task through the trainer on a GPU, against the CPU."""

from statistics import fmean

import pytest
import torch

from geoaft.errors import InputError
from geoaft.protocol.resolve import resolve
from geoaft.run_context import RunContext
from geoaft.training.cell import Trainer, whole_run
from geoaft.training.environment import this_environment
from geoaft.training.probe import probe
from tests.projects import TOY, small_study
from tests.tasks.own import ARTICLES, IMAGES, JUDGED, TEXTS

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
_TEXT = {"max_tokens": 16, "steps": 10}
REGIMES = {
    "synthetic": TOY | {"theory": True},
    "prototype": {"task": "prototype", "data": "digits", "shots": 2, "latent_dim": 8, "steps": 10},
    "means": {"task": "prototype", "data": TEXTS, "model": "bert", "precision": "int8"} | _TEXT,
    "retrieval": {"task": "retrieval", "data": JUDGED, "model": "bert"} | _TEXT,
    "texts": {"task": "classification", "data": TEXTS, "model": "bert", "two_level": True} | _TEXT,
    "images": {"task": "classification", "data": IMAGES, "model": "vit", "image_size": 12} | _TEXT,
    "articles": {"task": "language_model", "data": ARTICLES, "model": "llama", "precision": "int4"}
    | _TEXT,
    "jepa": {"task": "jepa", "data": "digit_images", "image_size": 8, "patch_size": 2, "steps": 10},
}


@needs_gpu
@pytest.mark.parametrize("regime", REGIMES)
def test_a_gpu_repeats_itself_agrees_with_the_cpu_and_is_probed(home, regime):
    methods = {"lp": {"kind": "geoaft", "dim": 4, "tied": True, "grid": {"lr": [0.001, 0.003]}}}
    study = small_study(regimes={regime: REGIMES[regime]}, methods=methods, map=None, gates={})
    cell = resolve(study, RunContext(home)).cell(regime, "lp")
    trainers = [Trainer(cell, RunContext(home, home / "cache", d)) for d in ("cpu", "cuda", "cuda")]
    try:
        on_cpu, first, second = (trainer.final(0, [0, 1]) for trainer in trainers)
        assert min(cost.value for cost in probe(trainers[1], 0)) > 0
    finally:
        torch.use_deterministic_algorithms(False)
    assert first == second
    for metric in (*trainers[0].task.metrics, "diverged"):
        means = (
            fmean(whole_run(m).value for m in run if m.metric == metric) for run in (on_cpu, first)
        )
        assert next(means) == pytest.approx(next(means), abs=0.01), metric
    assert this_environment("cuda").hardware["device"].startswith("cuda: ")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs no GPU")
def test_asking_for_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(InputError, match="finds no GPU"):
        Trainer(resolve(small_study()).cell("toy", "lora"), RunContext(device="cuda"))
