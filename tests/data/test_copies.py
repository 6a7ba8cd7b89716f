"""Copies are one example. Rows that are equal by chance are not."""

import numpy as np
import pytest

from geoaft.data.building import labelled, strings
from geoaft.data.duplicates import identities
from geoaft.data.splits import NAMES, Splits


def table(features, labels, **more):
    return labelled(
        "features", np.array(features, float), list(map(str, labels)), sha256="", **more
    )


def copied(seed, modality):
    """100 examples, each there 1 to 11 times, and which one each row is."""
    random = np.random.default_rng(seed)
    which = random.permutation(np.arange(100).repeat(random.integers(1, 12, 100)))
    inputs = random.normal(size=(100, 3)).round(2)[which]
    if modality == "texts":
        inputs = strings(f"text {n}" for n in which)
    return labelled(modality, inputs, list(map(str, which % 2)), sha256=""), which


@pytest.mark.parametrize("modality", ["features", "texts"])
@pytest.mark.parametrize("seed", range(5))
def test_copies_lie_in_one_split_and_each_split_has_its_share_of_distinct_examples(seed, modality):
    data, which = copied(seed, modality)
    division = Splits(split_seed=seed).divide(data)
    assert [len(set(which[division[name]])) for name in NAMES] == [50, 20, 30]
    assert sum(len(division[name]) for name in NAMES) == len(which)


@pytest.mark.parametrize("seed", range(5))
def test_copies_in_different_groups_neither_leak_nor_split_a_group_nor_starve_train(seed):
    plain, which = copied(seed, "features")
    groups = np.arange(len(which)) // 3
    division = Splits(split_seed=seed).divide(table(plain.inputs, plain.labels, groups=groups))
    distinct = [len(set(which[division[name]])) for name in NAMES]
    assert (sum(distinct), distinct[0] > 35) == (100, True)
    kept = np.concatenate([division[name] for name in NAMES])
    assert sum(len(set(groups[division[name]])) for name in NAMES) == len(set(groups[kept]))


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("levels", [(5,), (2, 2), (3, 3, 4), (2,) * 8, (6, 6, 6, 6)])
@pytest.mark.parametrize("rows", [60, 1000])
def test_rows_of_few_values_are_equal_by_chance(rows, levels, one_hot):
    random = np.random.default_rng(rows)
    columns = [random.integers(n, size=(rows, 1)) for n in levels]
    if one_hot:
        columns = [column == np.arange(n) for column, n in zip(columns, levels, strict=True)]
    data = table(np.hstack(columns), np.arange(rows) % 2)
    assert len(set(identities(data))) >= 0.98 * rows


def test_copies_are_found_among_rows_of_few_values():
    distinct = np.unique(np.random.default_rng(0).integers(2, size=(60, 10)), axis=0)
    data = table(distinct.repeat(8, 0), np.arange(8 * len(distinct)) % 2)
    assert len(set(identities(data))) == len(distinct)


def test_a_table_of_few_values_keeps_its_assigned_splits_whole():
    features = np.random.default_rng(0).integers(3, size=(300, 2))
    data = table(features, features.sum(1) > 2, assigned=list(NAMES) * 100)
    assert [len(Splits().divide(data)[name]) for name in NAMES] == [100, 100, 100]


def test_data_without_copies_is_divided_alike_under_both_rules():
    data = table(np.random.default_rng(0).normal(size=(90, 2)), np.arange(90) % 3)
    together, apart = Splits().divide(data), Splits(copies="apart").divide(data)
    assert all(together[name].tolist() == apart[name].tolist() for name in NAMES)
