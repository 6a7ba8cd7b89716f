from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks import plain_loop
from geoaft.data.sets import digits
from geoaft.data.splits import Splits
from geoaft.errors import InputError
from geoaft.protocol.resolve import resolve
from geoaft.run_context import RunContext
from geoaft.tasks.frozen.prototype import Prototype
from geoaft.tasks.streams import Stream
from geoaft.tasks.synthetic.task import Synthetic
from geoaft.training.cell import Fit, Trainer
from geoaft.training.pilot import pilot_cell
from geoaft.training.probe import probe
from tests.projects import TOY, small_study


def cell(regime="toy", study=None, **method):
    study = study or small_study()
    study["methods"]["geometry"] = method or study["methods"]["geometry"]
    return resolve(study).cell(regime, "geometry")


def values(measurements, phase, metric):
    return [item.value for item in measurements if (item.phase, item.metric) == (phase, metric)]


@pytest.mark.parametrize(
    "method",
    [
        {"kind": "geoaft", "family": "lp", "dim": 2, "lr": 0.02, "grid": {"p": [1.3, 4]}},
        {"kind": "geoaft", "family": "rational_quadratic", "dim": 2, "grid": {"lr": [0.01, 0.03]}},
        {"kind": "lora", "grid": {"lr": [0.01, 0.03]}},
        {"kind": "pair_mlp", "dim": 2, "grid": {"lr": [0.01, 0.03]}},
        {"kind": "containment", "grid": {"rank": [2, "full"]}},
    ],
    ids=lambda method: method.get("family", method["kind"]),
)
def test_stacked_trials_train_as_a_plain_loop_with_torchs_adam_does(method):
    trainer = Trainer(cell(**method))
    expected = [
        plain_loop.fit(trainer.task, trial, Stream("toy", seed), False)
        for trial in trainer.trials
        for seed in (100, 101)
    ]
    assert values(trainer.search(), "search", "recovery") == pytest.approx(expected, abs=1e-4)


def test_the_final_fits_use_the_trial_that_was_best_on_validation():
    found = Trainer(cell(kind="geoaft", family="squared_l2", grid={"lr": [0.1, 1e-6]})).run()
    assert {item.trial for item in found if item.phase != "search"} == {0}
    found = Trainer(cell(kind="geoaft", family="squared_l2", grid={"lr": [1e-6, 0.1]})).run()
    assert {item.trial for item in found if item.phase != "search"} == {1}


@pytest.mark.parametrize("regime", ["toy", "digits"])
def test_search_and_pilot_never_ask_for_the_test_split(regime, monkeypatch):
    for task in (Synthetic, Prototype):
        monkeypatch.setattr(task, "test_split", lambda *_: pytest.fail("the test split was opened"))
    assert {item.split for item in Trainer(cell(regime)).search()} == {"validation", None}
    assert all(
        len(by_seed) == 2 for by_seed in pilot_cell(cell(regime), RunContext()).scores.values()
    )


def test_test_examples_change_nothing_but_test_scores(monkeypatch):
    clean = Trainer(cell("digits")).run()
    data = digits.load()
    features = data.inputs.copy()
    features[Splits().divide(data).test] = np.random.default_rng(0).normal(size=(539, 64))
    monkeypatch.setattr(digits, "load", lambda: replace(data, inputs=features))
    poisoned = Trainer(cell("digits")).run()
    assert [m for m in poisoned if m.split != "test"] == [m for m in clean if m.split != "test"]
    assert values(poisoned, "final", "accuracy") != values(clean, "final", "accuracy")


def test_data_that_changed_since_freezing_is_refused(monkeypatch):
    frozen, data = cell("digits"), digits.load()
    monkeypatch.setattr(digits, "load", lambda: replace(data, sha256="another"))
    with pytest.raises(InputError, match=r"regimes\.digits: its data has changed"):
        Trainer(frozen)


def test_methods_and_sweep_values_share_their_teacher_data_and_order():
    regimes = {"toy": {k: v for k, v in TOY.items() if k != "steps"} | {"sweep": {"steps": [5, 9]}}}
    plan = resolve(small_study(regimes=regimes | {"other": TOY}, gates={}))

    def first_batch(regime, method):
        return next(Trainer(plan.cell(regime, method)).untrained([Fit(0, 3)]).problem.batches())

    reference = first_batch("toy:steps=5", "geometry")
    for pair in (("toy:steps=5", "lora"), ("toy:steps=9", "base")):
        assert all(map(torch.equal, first_batch(*pair), reference, strict=True))
    assert not torch.equal(first_batch("other", "geometry").q, reference.q)


def test_a_cell_sets_its_registered_threads_and_ignores_global_randomness():
    first = Trainer(cell()).run()
    torch.set_num_threads(2)
    torch.manual_seed(99)
    assert Trainer(cell()).run() == first
    assert torch.get_num_threads() == 1


def test_a_diverged_fit_is_recorded_scores_as_unadapted_and_spares_its_neighbours():
    healthy = Trainer(cell(kind="lora", grid={"lr": [0.03, 0.01]})).search()
    found = Trainer(cell(kind="lora", grid={"lr": [0.03, 1e30]})).search()
    assert values(found, "search", "diverged") == [0, 0, 1, 1]
    assert values(found, "search", "recovery") == [*values(healthy, "search", "recovery")[:2], 0, 0]


def test_the_probe_sees_that_more_tokens_cost_more_memory():
    peaks = []
    for tokens in (8, 64):
        study = small_study(regimes={"toy": TOY | {"tokens": tokens}}, gates={})
        costs = {item.metric: item.value for item in probe(Trainer(cell(study=study)), 0)}
        assert min(costs.values()) > 0
        peaks.append(costs["peak_memory_bytes"])
    assert peaks[1] > 8 * 64 * 64 * 4 > peaks[0]  # one batch of float32 scores


def test_a_regime_that_gives_no_finite_score_fails_its_cell_with_a_message():
    flat = TOY | {"teacher": {"family": "rational_quadratic", "length": 1e30}}
    with pytest.raises(InputError, match="even the unadapted model has no finite score"):
        Trainer(cell(study=small_study(regimes={"toy": flat}, gates={}))).run()


def test_large_fits_train_one_by_one_and_small_ones_together():
    def sizes(**options):
        trainer = Trainer(cell(study=small_study(regimes={"toy": TOY | options}, gates={})))
        return [len(batch) for batch in trainer.batches([Fit(0, seed) for seed in range(4)])]

    counts = {f"{split}_sequences": 8 for split in ("train", "validation", "test")}
    assert sizes() == [4]
    assert sizes(tokens=512, batch_size=8, **counts) == [1, 1, 1, 1]
