"""A study of a user's table: its units, its copies, and a lock from before either counted."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from geoaft.errors import InputError
from geoaft.protocol.freezing import plan_of
from geoaft.run_context import RunContext
from geoaft.training.cell import Trainer
from geoaft.training.scoring import Scoring
from geoaft.workflow import previews
from tests.tasks.own import TEXTS, fit, method, task
from tests.tasks.tables import flawed, measured, table_study
from tests.workflow.test_cli import geoaft

RELEASED_LOCK = Path(__file__).parents[1] / "fixtures/format_1_table/small.lock"
"""Of `table_study()` on `flawed()` with CRLF line ends, as version 0.1.0 froze it."""


def prototype(home, table, name="table.csv", **options):
    table.to_csv(home / name, index=False) if name.endswith("csv") else table.to_parquet(
        home / name
    )
    data = {"path": name, "features": ["*"], "label": "label"}
    return task(home, "prototype", data=data, steps=5, **options)


def scores(placed, kind="base"):
    fits = fit(placed, method(kind, lr=0.03))
    return fits.score(placed.test_split(fits.problem)).metrics


@pytest.mark.parametrize("seed", range(4))
def test_rescaling_or_shifting_columns_changes_no_score(tmp_path, seed):
    random = np.random.default_rng(seed)
    table = measured(90).assign(constant=0.1, flag=random.integers(2, size=90))
    other = table.copy()
    for name in table.columns.drop("label"):
        factor = random.choice([-1, 1]) * 10 ** random.uniform(-9, 9)
        other[name] = (table[name] + random.uniform(-100, 100)) * factor
    before, after = (scores(prototype(tmp_path, t, latent_dim=5), "lora") for t in (table, other))
    torch.testing.assert_close(after, before)


def test_an_irrelevant_column_on_a_large_scale_costs_little(tmp_path):
    table = measured(300).assign(b=lambda t: t["b"] + 4 * (t["label"] == 1))
    assert scores(prototype(tmp_path, table.assign(d=table["d"] * 1e5)))["accuracy"].mean() > 0.85


def test_only_training_rows_set_the_scale(tmp_path):
    table = measured(90).assign(constant=1.0)
    first = prototype(tmp_path, table)
    train, test = first.division.train, first.division.test
    known = table.iloc[train, :4]
    expected = ((known - known.mean()) / known.std(ddof=0)).abs().to_numpy()
    table.loc[test, ["a", "constant"]] *= 1000
    second = prototype(tmp_path, table)
    assert second.features("inputs", train)[:, :4].abs().numpy() == pytest.approx(
        expected, abs=1e-6
    )
    assert not second.features("inputs", test)[:, 4].any()


def test_an_embedding_keeps_the_relative_scale_of_its_coordinates(tmp_path):
    table = measured(90)
    vectors = table[["a", "b"]].to_numpy() * [1, 50]
    np.savez(tmp_path / "a.npz", embeddings=vectors, labels=table["label"])
    packed = task(tmp_path, "prototype", data={"path": "a.npz"})
    listed = prototype(tmp_path, table[["label"]].assign(x=vectors.tolist()), "a.parquet")
    rows = packed.division.train
    ratio = vectors[rows, 1].std() / vectors[rows, 0].std()
    for spread in (placed.features("inputs", rows).std(0) for placed in (packed, listed)):
        assert float(spread[1] / spread[0]) == pytest.approx(ratio)


def by_unit(placed, accuracy):
    scoring = Scoring(placed, {"accuracy": placed.metrics["accuracy"]}, "accuracy")
    return scoring.scores({"accuracy": accuracy}, "test")["accuracy"]


def test_copied_noise_scores_as_noise_and_each_example_counts_once(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 64))).add_prefix("x")
    placed = prototype(tmp_path, pd.concat([noise.assign(label=np.arange(60) % 3)] * 10))
    accuracy = by_unit(placed, scores(placed)["accuracy"])
    assert accuracy.shape[1] == placed.facts().test_examples == 18
    assert accuracy.mean() < 0.6


def test_copies_within_an_assigned_test_are_one_example_scored_by_their_mean(tmp_path):
    rows = [(f"text {n}", n % 2, "train") for n in range(20)]
    rows += [(text, 0, "test") for text in ("same", "other", "Same ", "same")]
    pd.DataFrame(rows, columns=["t", "y", "s"]).to_csv(tmp_path / "a.csv", index=False)
    data = {"path": "a.csv", "text": "t", "label": "y", "split": "s"}
    units = by_unit(task(tmp_path, "prototype", data=data), torch.tensor([[3, 7, 0, 0]]))
    assert units.tolist() == [[1, 7]]


def test_a_table_of_few_values_is_scored_on_all_its_test_rows(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 3)), columns=list("abc"))
    placed = prototype(tmp_path, table.assign(label=table["a"]))
    assert placed.facts().test_examples == 120
    assert scores(placed)["accuracy"].mean() == 1


def test_check_and_the_lock_show_the_chosen_columns(project):
    file = project.write(table_study())
    measured(60).to_csv(file.with_name("table.csv"), index_label="Unnamed: 0")
    assert "own: the features are a, b, c and d." in geoaft("check", file)
    facts = project.freeze(table_study()).current.regimes["own"].setting.data
    assert facts.columns == tuple("abcd")


@pytest.fixture(params=["\r\n", "\n"])
def released(project, request):
    file = project.write(table_study())
    shutil.copy(RELEASED_LOCK, project.lock)
    flawed().to_csv(file.with_name("table.csv"), index=False, lineterminator=request.param)
    return project


def test_a_released_lock_keeps_its_split_and_numbers_even_when_amended(released):
    home = RunContext(released.file.parent)
    frozen = plan_of(released.file).cell("own", "lora")
    found = {item.metric: item.value for item in Trainer(frozen, home).final(0, [0])}
    assert (len(found["accuracy"]), sum(found["accuracy"])) == (36, 17)
    assert np.mean(found["log_loss"]) == pytest.approx(1.0541125, abs=1e-5)
    assert (
        released.amend(table_study() | {"question": "Why?"}).current.cell("own", "lora") == frozen
    )
    longer = released.amend(table_study(steps=6)).current
    assert [change.key for change in longer.changes if change.before] == [
        ("question",),
        ("regimes", "own", "steps"),
    ]
    setting = longer.regimes["own"].setting
    assert setting.data.test_digest == frozen.setting.data.test_digest
    assert (setting.data.columns[0], setting.options["data"]["standardise"]) == (
        "Unnamed: 0",
        False,
    )


def test_check_names_a_released_locks_leaks_and_an_amendment_mends_them(released):
    output = geoaft("check", released.file)
    for warning in ("test rows are copies of training", "units set", "Unnamed: 0 is an index"):
        assert warning in output
    mended = table_study({"strict": True, "standardise": True}, splits={"copies": "together"})
    assert released.amend(mended).current.regimes["own"].setting.data.test_examples == 18


def test_other_changes_to_a_released_locks_table_are_still_noticed(released):
    flawed()[1:].to_csv(released.file.with_name("table.csv"), index=False)
    with pytest.raises(InputError, match="its data has changed"):
        plan_of(released.file)


def test_check_reads_every_regimes_model_however_few_cells_it_times(project, home, monkeypatch):
    monkeypatch.setattr(previews, "_time_some_cells", lambda *_: [1.0])
    study = table_study()
    regime = {
        "task": "prototype",
        "data": TEXTS | {"path": str(home / "texts.csv")},
        "max_tokens": 16,
    }
    study["regimes"] = {
        "a": regime | {"model": str(home / "bert")},
        "b": regime | {"model": "half"},
    }
    file = project.write(study)
    shutil.copytree(home / "bert", file.with_name("half"), ignore=lambda *_: ["model.safetensors"])
    with pytest.raises(InputError, match=r"regimes\.b\.model: cannot be loaded"):
        geoaft("check", file)


def test_a_study_of_one_file_for_each_split_freezes_amends_and_notices_an_edit(project):
    data = {"path": {"train": "train.csv", "test": "test.csv"}, "columns": [*"abcd", "label"]}
    home = project.write(table_study(data)).parent
    for name, rows in (("train", measured(60)), ("test", measured(21, seed=1))):
        rows.to_csv(home / f"{name}.csv", index=False, header=False)
    project.freeze(table_study(data))
    cell = project.amend(table_study(data, steps=6)).current.cell("own", "lora")
    assert len(Trainer(cell, RunContext(home)).task.division.test) == 21
    measured(21, seed=2).to_csv(home / "test.csv", index=False, header=False)
    with pytest.raises(InputError, match=r"has changed .*'train\.csv, test\.csv'"):
        plan_of(project.file)
