"""Each method's mean and interval, and the set that could be the best."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import stats

from benchmarks.simulated import ranking as simulated
from benchmarks.simulated.gates import ceiling
from geoaft.gates.audit import audit
from geoaft.gates.ranking import best_set, mean_interval
from geoaft.gates.results import read_results
from geoaft.measures import Metric
from geoaft.report import measurements
from geoaft.report.summaries import Study
from geoaft.store import layout
from geoaft.workflow.migrating import migrate_all
from tests.gates.test_audit import edit_in_place
from tests.report.made_up import edit, gate, make

MEANS = {"base": 0.5, "geometry": 0.701, "lora": 0.7}
REGIMES = {"texts": {"task": "classification"}, "words": {"task": "lm", "metrics": ["loss"]}}
SCORE = Metric(higher_is_better=True)
SHARE = Metric(higher_is_better=True, fraction=True)


@pytest.fixture
def folder(tmp_path):
    make(tmp_path, lambda _, method: MEANS[method], REGIMES, gates={"g": gate(margin=0)})
    return tmp_path


def problems(folder):
    return " ".join(p for finding in audit(read_results(folder)) for p in finding.problems)


def test_the_best_come_first_whichever_way_the_metric_points(folder):
    rows = read_results(folder).ranking
    assert list(rows) == ["regime", "method", "mean", "lower", "upper", "in_best_set"]
    assert rows["method"].tolist() == ["geometry", "lora", "base", "base", "lora", "geometry"]
    assert rows["in_best_set"].tolist() == [True, True, False, True, False, False]
    assert rows["mean"].tolist() == pytest.approx([MEANS[name] for name in rows["method"]])


def test_a_missing_or_diverged_method_is_neither_in_nor_out(folder):
    def spoil(rows):
        diverged = (rows["method"] == "geometry") & (rows["metric"] == "diverged")
        return rows.assign(value=rows["value"] + diverged).query("method != 'lora'")

    edit(folder, spoil)
    table = measurements.ranking(Study(read_results(folder), False, None))
    found = {row[2].text: row[-1].text for row in table.rows[:3]}
    assert found == {"geometry": "diverged", "base": "yes", "lora": "not run"}


def test_an_edited_ranking_fails_the_audit(folder):
    edit_in_place(folder / layout.RANKING, lambda rows: rows.assign(in_best_set=True))
    assert "texts / base: in_best_set is True, but recomputes as False" in problems(folder)


def test_a_result_without_it_opens_is_sound_and_migrates(folder):
    before = read_results(folder)
    (folder / layout.RANKING).unlink()
    gates = pq.read_table(folder / layout.GATES)
    pq.write_table(gates.drop_columns(["tested_over", "seeds_needed"]), folder / layout.GATES)
    assert not problems(folder)
    assert read_results(folder).ranking.equals(before.ranking)
    assert read_results(folder).gates[list(before.gates)].equals(before.gates)
    assert [*migrate_all([folder]), *migrate_all([folder])] == [(folder, 0)]
    assert (folder / layout.RANKING).exists()


@pytest.mark.parametrize("seed", range(10))
def test_a_method_is_dropped_just_if_scipy_finds_that_another_beats_it(seed):
    rng = np.random.default_rng(seed)
    scores = {name: rng.normal(n / 5, 1, (1, 40)) for n, name in enumerate("abcde")}

    def beats(ours, theirs):
        return stats.ttest_rel(ours[0], theirs[0], alternative="greater").pvalue <= 0.05 / 4

    kept = {n for n in scores if not any(beats(scores[m], scores[n]) for m in scores if m != n)}
    assert best_set(scores, SCORE, 0.05) == kept
    assert (
        best_set({n: -x for n, x in scores.items()}, Metric(higher_is_better=False), 0.05) == kept
    )


@pytest.mark.parametrize("right", [0, 120, 395, 400])
def test_an_accuracys_interval_is_near_wilsons_and_any_others_is_students(right):
    scores = 1.0 * (np.arange(400) < right)[None]
    wilson = stats.binomtest(right, 400).proportion_ci(method="wilson")
    assert mean_interval(scores, SHARE, 0.05) == pytest.approx(wilson, abs=3e-4)
    noisy = scores + np.random.default_rng(0).normal(size=400)
    expected = stats.ttest_1samp(noisy[0], 0).confidence_interval()
    assert mean_interval(noisy, SCORE, 0.05) == pytest.approx(expected)


@pytest.mark.parametrize("scenario", simulated.RANKINGS, ids=lambda s: f"{s.noise}-{s.seeds}")
def test_the_best_method_is_rarely_dropped(scenario):
    assert simulated.ranking_errors(scenario, 50)[0] <= ceiling(50 * simulated.METHODS)
