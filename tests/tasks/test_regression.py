import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import pearsonr, spearmanr
from sklearn.linear_model import Ridge

from geoaft.errors import InputError
from geoaft.metrics.jackknife import PREDICTION
from geoaft.protocol.resolve import resolve
from geoaft.run_context import RunContext
from geoaft.tasks.linear_probe import PENALTIES
from geoaft.training.scoring import Scoring
from tests.models import tiny
from tests.projects import small_study
from tests.tasks.own import GRADED, PROMPTS, fit, method, task, untrained, validation_scores

FEATURES = {"path": "graded.csv", "features": ["x", "y"], "label": "score"}
INPUTS = {"texts": GRADED, "pairs": GRADED | {"text_pair": "other"}, "features": FEATURES}


def regression(home, folder, inputs, units=lambda score: score, **options):
    folder.mkdir(exist_ok=True)
    table = pd.read_csv(home / "graded.csv")
    noise = np.random.default_rng(0).normal(size=(2, len(table)))
    table = table.assign(x=table["score"] + noise[0] / 2, y=noise[1], score=units(table["score"]))
    table.to_csv(folder / "graded.csv", index=False)
    model = {} if inputs == "features" else {"model": str(home / "bert"), "latent_dim": 8}
    return task(folder, "regression", data=INPUTS[inputs], **{"steps": 8} | model | options)


@pytest.mark.parametrize("inputs", INPUTS)
def test_a_method_learns_and_the_targets_units_decide_nothing(home, tmp_path, inputs):
    plain = regression(home, tmp_path / "a", inputs)
    scaled = regression(home, tmp_path / "b", inputs, lambda score: 1e9 + 1e4 * score)
    fits, other = (fit(each, method("lora")) for each in (plain, scaled))
    found, in_other_units = validation_scores(fits), validation_scores(other)
    tiny.assert_same((in_other_units[PREDICTION] - 1e9) / 1e4, found[PREDICTION])
    tiny.assert_same(in_other_units["mse"] / 1e8, found["mse"])
    batch, before = next(fits.problem.batches()), untrained(plain, method("lora"))
    assert fits.problem.loss(fits.model, batch) < before.problem.loss(before.model, batch)

    means = Scoring(plain, plain.metrics, "spearman").means(found, "validation")
    pair = found[PREDICTION][0].numpy(), plain.dataset.targets[plain.division.validation]
    expected = {"spearman": spearmanr(*pair)[0], "pearson": pearsonr(*pair)[0]}
    expected["mse"] = np.mean((pair[0] - pair[1]) ** 2)
    assert {name: value.item() for name, value in means.items()} == pytest.approx(expected)


def test_the_head_starts_as_scikit_learns_best_ridge_on_validation(home, tmp_path):
    regime = regression(home, tmp_path, "texts")
    fits = untrained(regime, method("base"))
    problem = fits.problem
    (x, y), (asked, truth) = (
        (problem.compress(problem.pooled(fits.model, split.feed)).numpy(), split.truth.numpy())
        for split in (problem.train, problem.validation)
    )
    ridges = (Ridge(penalty * len(x)).fit(x, y).predict(asked) for penalty in PENALTIES)
    expected = min(ridges, key=lambda found: np.mean((found - truth) ** 2))
    np.testing.assert_allclose(validation_scores(fits)[PREDICTION][0], expected, atol=1e-4)


def test_features_are_scored_by_a_softmax_over_the_other_training_examples(home, tmp_path):
    regime = regression(home, tmp_path, "features", batch_size=60)
    fits, rows = untrained(regime, method("base")), regime.division
    known, asked = (regime.latent("inputs", each) for each in (rows.train, rows.validation))
    targets = torch.tensor(regime.dataset.targets[rows.train]).float()
    expected = (asked @ known.T / 2**0.5).softmax(-1) @ targets
    tiny.assert_same(validation_scores(fits)[PREDICTION][0].float(), expected)
    others = (known @ known.T / 2**0.5).fill_diagonal_(-torch.inf).softmax(-1) @ targets
    loss = (others - targets).square().mean() / targets.var(correction=0)
    tiny.assert_same(fits.problem.loss(fits.model, next(fits.problem.batches()))[0], loss)


@pytest.mark.parametrize("inputs", ["texts", "features"])
@pytest.mark.parametrize(
    ("units", "message"),
    [
        (lambda score: score.astype(str).mask(score.index == 5, "high"), "high"),
        (lambda score: 0 * score + 2, "score|target"),
    ],
    ids=["a word", "constant"],
)
def test_a_target_that_is_no_number_or_is_constant_is_refused(
    home, tmp_path, inputs, units, message
):
    with pytest.raises(InputError, match=message):
        regression(home, tmp_path, inputs, units).facts()


def test_a_model_on_features_and_texts_without_one_are_refused(home, tmp_path):
    with pytest.raises(InputError, match="data: holds numeric features"):
        regression(home, tmp_path, "features", model=str(home / "bert")).facts()
    with pytest.raises(InputError, match="model: this data needs a model"):
        task(home, "regression", data=GRADED).facts()


@pytest.mark.parametrize(
    "regime",
    [
        {"task": "regression", "data": GRADED, "model": "bert", "metric": "accuracy"},
        {"task": "generation", "data": PROMPTS, "model": "gpt2", "metric": "spearman"},
    ],
    ids=lambda regime: regime["task"],
)
def test_a_metric_that_the_task_lacks_is_refused(home, regime):
    study = small_study(regimes={"r": regime | {"max_tokens": 16}}, gates={})
    with pytest.raises(InputError, match=f"regimes.r.metric: .*'{regime['metric']}'"):
        resolve(study, RunContext(home, home / "cache"))
