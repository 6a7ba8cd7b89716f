import hashlib
from dataclasses import replace

import numpy as np
import pytest

from geoaft.data.building import labelled, strings
from geoaft.data.kinds import Articles
from geoaft.data.sets import digits
from geoaft.data.splits import NAMES, Splits
from geoaft.errors import InputError


def texts(sizes, **more):
    names = [name for name, size in sizes.items() for _ in range(size)]
    inputs = strings(f"text {n}" for n in range(len(names)))
    return labelled("texts", inputs, names, sha256="", **more)


def counts(data, division):
    return [np.bincount(data.labels[division[name]]).tolist() for name in NAMES]


def rows(division):
    return [division[name].tolist() for name in NAMES]


def test_digits_keep_the_hash_and_the_rows_that_published_locks_rely_on():
    data = digits.load()
    division = Splits().divide(data)
    order = np.concatenate([division[name] for name in NAMES]).astype("<i8")
    assert data.sha256 == "f6d9e39f37dc45d327f6db33428ee58970ccceabb2535a5c179de35886b70443"
    assert len(division.test) == 539
    assert hashlib.sha256(order.tobytes()).hexdigest()[:16] == "6df91088574c0a7c"


@pytest.mark.parametrize("seed", range(5))
def test_splits_share_out_each_class_and_use_every_row_once(seed):
    data = texts({"a": 10, "b": 40})
    division = Splits(split_seed=seed).divide(data)
    assert counts(data, division) == [[5, 20], [2, 8], [3, 12]]
    assert sorted(np.concatenate(rows(division))) == list(range(50))
    assert all(part == sorted(part) for part in rows(division))
    assert rows(division) != rows(Splits(split_seed=seed + 1).divide(data))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"train": 70, "test": 4}, [50, 20, 4]),
        ({"train": 80, "validation": 4}, [50, 4, 30]),
        ({"train": 100}, [50, 20, 30]),
        ({"train": 3, "validation": 4, "test": 5}, [3, 4, 5]),
    ],
)
def test_splits_that_the_data_lacks_come_from_its_training_rows(given, expected):
    assigned = np.repeat(list(given), list(given.values()))
    data = Articles(sha256="", texts=strings(map(str, range(len(assigned)))), assigned=assigned)
    division = Splits().divide(data)
    assert list(map(len, rows(division))) == expected
    for name in NAMES:
        assert set(assigned[division[name]]) == {name if name in given else "train"}


@pytest.mark.parametrize("seed", range(10))
def test_groups_stay_whole_and_classes_stay_near_their_shares(seed):
    random = np.random.default_rng(seed)
    groups = np.concatenate([random.integers(200, size=900), random.integers(180, 240, size=100)])
    data = texts({"common": 900, "rare": 100}, groups=groups)
    division = Splits(split_seed=seed).divide(data)
    assert sum(len(set(groups[part])) for part in rows(division)) == len(set(groups))
    shares = np.array(counts(data, division)) / [900, 100]
    assert np.abs(shares - [[0.5], [0.2], [0.3]]).max() < 0.05


ASSIGNED = ["train"] * 3 + ["validation"] * 2 + ["test"] * 3
IMAGES = np.array([0, 1, 2, 3, 4, 5, 6, 2], np.uint8).repeat(4).reshape(8, 2, 2)


@pytest.mark.parametrize(
    ("modality", "inputs"),
    [
        ("texts", strings(["a", "b", "My  Card", "c", "d", "e", "f", " my card\n"])),
        ("text pairs", strings(map(tuple, ["ab", "ac", "xy", "ad", "ae", "af", "xz", "YX"]))),
        ("images", IMAGES),
        ("features", IMAGES.reshape(8, 4).repeat(2, 1) * np.linspace(1, 2, 8)),
    ],
)
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, [[0, 1], [3, 4], [5, 6, 7]]),
        ({"overlap": "drop_later"}, [[0, 1, 2], [3, 4], [5, 6]]),
        ({"overlap": "keep"}, [[0, 1, 2], [3, 4], [5, 6, 7]]),
    ],
)
def test_an_example_in_two_splits_follows_the_registered_rule(modality, inputs, rule, expected):
    data = labelled(modality, inputs, list("abababab"), sha256="", assigned=ASSIGNED)
    division = Splits(**rule).divide(data)
    assert (rows(division), division.overlaps) == (expected, 1)


def test_a_class_with_one_training_example_stays_in_train_beside_assigned_splits():
    data = texts({"rare": 1, "a": 12}, assigned=["train"] * 11 + ["test"] * 2)
    assert counts(data, Splits().divide(data)) == [[7, 1], [3], [2]]
    assert counts(data, Splits(train=0.1, validation=0.6).divide(data))[0] == [1, 1]


@pytest.mark.parametrize("name", NAMES)
def test_a_cap_is_stratified_and_nested_and_leaves_other_splits_alone(name):
    data = texts({"a": 50, "b": 150})
    whole, smaller = Splits().divide(data), set()
    for cap in range(4, 120, 4):
        division = Splits.parse({f"max_{name}": cap}).divide(data)
        size = min(cap, len(whole[name]))
        assert np.bincount(data.labels[division[name]]).tolist() == [size // 4, size * 3 // 4]
        assert smaller <= set(division[name]) <= set(whole[name])
        assert rows(replace(division, **{name: whole[name]})) == rows(whole)
        smaller = set(division[name])


def test_a_tight_cap_keeps_the_rarest_class():
    data = texts({"a": 6, "b": 600})
    assert counts(data, Splits(max_train=2).divide(data))[0] == [1, 1]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (texts({"a": 10, "rare": 2}), {}, "class 'rare' has 2 examples, .* none for validation"),
        (texts({"a": 9, "b": 9}, groups=np.arange(18) // 9), {}, "'a' has 9 examples in 1 group"),
        (texts({"a": 6, "new": 2}, assigned=ASSIGNED), {}, "class 'new' has no training example"),
        (texts({"a": 9, "b": 9, "c": 9}), {"max_train": 2}, "max_train: there are 3 classes"),
        (Articles(sha256="", texts=strings("abcd")), {}, "test needs at least 2 .* has 1"),
        (Articles(sha256="", texts=strings("a" * 20)), {}, "only 1 of the 20 examples differ"),
        (texts({"a": 9, "b": 9}), {"train": 0.6}, "must add up to 1, not 1.1"),
    ],
)
def test_data_that_cannot_be_split_is_refused_with_the_cause(data, options, message):
    with pytest.raises(InputError, match=message):
        Splits.parse(options).divide(data)


def test_novel_classes_are_divided_by_the_same_shares():
    division = Splits().divide_classes(20)
    assert list(map(len, rows(division))) == [10, 4, 6]
    assert sorted(np.concatenate(rows(division))) == list(range(20))
    assert rows(division) != rows(Splits(split_seed=1).divide_classes(20))
    with pytest.raises(InputError, match="6 classes leave 1 for validation"):
        Splits().divide_classes(6)
