"""A user's labels as numbers, for regression."""

import io

import numpy as np
import pandas as pd
import pytest

from geoaft.data import piloted
from geoaft.data.building import graded, strings
from geoaft.data.kinds import Graded, Labelled
from geoaft.data.own import OwnData
from geoaft.data.scaling import standardised
from geoaft.data.splits import NAMES, Splits
from geoaft.errors import InputError
from geoaft.run_context import RunContext
from geoaft.tasks.frozen.regression import FeatureRegression

TEXT = {"text": "t", "label": "y"}
ANY = {"features": ["*"], "label": "y"}
FRAME = pd.DataFrame({"t": ["a", "b", "c"], "y": [0.5, -2, 1200]})


def measured(rows=40, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(y=20 + 3 * frame.a + frame.b).round(4)


def texts(targets, **more):
    inputs = strings(f"text {n}" for n in range(len(targets)))
    return graded("texts", inputs, np.array(targets, float), sha256="", **more)


def npz(labels):
    np.savez(file := io.BytesIO(), embeddings=np.eye(len(labels)), labels=labels)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", FRAME.to_csv(index=False)),
        ("a.csv", "\ufefft;y\r\na;0,5\r\nb;−2\r\nc;1.200\r\n"),
        ("a.tsv", "t\ty\na\t.5\nb\t-2.000\nc\t1.2e3\n"),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("a.parquet", FRAME.to_parquet()),
    ],
    ids=["csv", "commas", "tsv", "jsonl", "parquet"],
)
def test_each_saved_form_gives_the_same_targets(read, name, content):
    data = read(name, content, kind=Graded, **TEXT)
    assert (data.inputs.tolist(), data.targets.tolist()) == (["a", "b", "c"], [0.5, -2, 1200])


def test_one_table_holds_classes_or_numbers_as_the_task_asks(read):
    keys = TEXT | {"text_pair": "u"}
    assert read("a.csv", "t,u,y\na,b,10\nc,d,9\n", **keys).classes == ("10", "9")
    data = read("a.csv", kind=Graded, **keys)
    assert (data.modality, data.targets.tolist()) == ("text pairs", [10, 9])


def test_features_and_targets_share_one_decimal_mark(read):
    data = read("a.csv", "x;y\n0,5;1,200\n1.500;2,400\n", kind=Graded, **ANY)
    assert (data.inputs.tolist(), data.targets.tolist()) == ([[0.5], [1500]], [1.2, 2.4])
    assert data.columns == ("x",)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_an_npz_gives_its_labels_exactly(read, dtype):
    labels = np.array([0.1, -3, 1e15 / 7]).astype(dtype)
    targets = read("a.npz", npz(labels), kind=Graded).targets
    assert (targets.dtype, targets.tolist()) == (np.float64, labels.tolist())


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("t,y\na,1\nb,high\n", TEXT, "row 3, column 'y': 'high' is not a finite .* are classes"),
        ("t,y\na,1\nb,inf\n", TEXT, "row 3, column 'y': 'inf' is not a finite number"),
        ("x,y\n1,1\n?,2\n", ANY, "row 3, column 'x': .* list the column in `ignore`"),
        ("t,y\na,1\nb,\n", TEXT, "row 3 has no label"),
        ("t,y\na,2\nb,2.0\n", TEXT, "every example has the target 2;"),
        ("t;y\na;1,200\nb;3\n", TEXT, "row 2, column 'y': '1,200' may mean 1200 or 1.2"),
        ("text,score\na,1\nb,2\n", TEXT | {"columns": ["t", "y"]}, "row 1, .* is a header"),
        ("t,y,p\na,1,x\nb,2,x\n", TEXT | {"parent": "p"}, "parent: only classes have parents"),
        (npz([1, np.nan]), {}, r"labels\[1\]: 'nan' is not a finite number"),
        (npz(["1", "cat"]), {}, r"labels\[1\]: 'cat' is not a finite number"),
        (npz([3, 3]), {}, "every example has the target 3;"),
    ],
    ids=range(11),
)
def test_a_bad_target_is_refused_by_its_place(read, content, keys, message):
    with pytest.raises(InputError, match=message):
        read("a.csv" if keys else "a.npz", content, kind=Graded, **keys)


@pytest.mark.parametrize("split", NAMES)
def test_a_target_that_is_constant_in_one_split_is_refused(split):
    assigned = np.repeat(NAMES, 3)
    with pytest.raises(InputError, match=f"always 7 in {split}, which has 3 examples"):
        Splits().divide(texts(np.where(assigned == split, 7, range(9)), assigned=assigned))


@pytest.mark.parametrize("seed", range(5))
def test_a_cap_keeps_a_rare_target(seed):
    data = texts(np.arange(1000) % 25 == 0)
    rows = Splits(split_seed=seed, max_train=5).divide(data).train
    assert (len(rows), set(data.targets[rows])) == (5, {0, 1})


@pytest.mark.parametrize(
    "again",
    [lambda y: y, lambda y: 32 - 1.8 * y, lambda y: (y / 2.54).round(2), np.log],
    ids=["equal", "rescaled", "rounded", "log"],
)
def test_a_wildcard_refuses_the_target_again_unless_it_is_named(read, again):
    frame = measured(400)
    content = frame.assign(other=again(frame.y)).to_csv(index=False)
    with pytest.raises(InputError, match="'other', which looks like the target again"):
        read("a.csv", content, kind=Graded, **ANY)
    assert read("a.csv", kind=Graded, ignore=["other"], **ANY).columns == ("a", "b")
    assert len(read("a.csv", kind=Graded, features=["*", "other"], label="y").columns) == 3


def test_a_wildcard_refuses_a_row_id_beside_targets(read):
    with pytest.raises(InputError, match="'n', which looks like a row id"):
        read("a.csv", measured().to_csv(index_label="n"), kind=Graded, **ANY)


@pytest.mark.parametrize("seed", range(3))
def test_copies_stay_together_and_features_are_scaled_by_training_rows(read, seed):
    content = pd.concat([measured(seed=seed)] * 2).to_csv(index=False)
    data = read("a.csv", content, kind=Graded, **ANY)
    division = Splits(split_seed=seed).divide(data)
    assert [len(set(division[name] % 40)) for name in NAMES] == [20, 8, 12]
    known = standardised(data, division.train)[division.train]
    assert np.allclose([known.mean(0), known.std(0)], [[0, 0], [1, 1]], atol=1e-6)


@pytest.mark.parametrize("kind", [Graded, Labelled])
def test_a_piloted_row_is_found_after_it_moves_and_as_either_kind(tmp_path, kind):
    data, frame = OwnData(path="a.csv", features=("a", "b"), label="y"), measured()
    frame.to_csv(tmp_path / "a.csv", index=False)
    piloted.record(tmp_path, data, np.array([1, 5]), Graded)
    assert piloted.scored_rows(tmp_path, data, kind).tolist() == [1, 5]
    frame[::-1].to_csv(tmp_path / "a.csv", index=False)
    assert piloted.scored_rows(tmp_path, data, kind).tolist() == [34, 38]


def test_a_task_that_takes_targets_gets_them_and_keeps_its_pilot_out_of_test(tmp_path):
    def task(data, **options):
        return FeatureRegression.parse({"data": data, **options}).within(RunContext(tmp_path))

    (frame := measured()).to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    first = task({"path": "a.csv", **ANY})
    assert first.dataset.targets.tolist() == frame.y.tolist()
    assert (first.facts().test_examples, first.facts().columns) == (12, ("a", "b"))
    assert np.allclose(first.features("inputs", first.division.train).numpy().std(0), 1)
    first.split_data.record_pilot()
    second = task({"path": "a.csv", **ANY}, splits={"split_seed": 1})
    assert set(second.division.test) & set(first.division.validation)
    assert not set(second.clear_of_pilots().division.test) & set(first.division.validation)
    with pytest.raises(InputError, match="holds labelled examples; this task takes examples with"):
        task("digits").facts()
