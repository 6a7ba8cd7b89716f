"""Tests over examples alone, and over seeds alone."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.simulated import gates, scenarios
from geoaft.errors import InputError
from geoaft.gates.audit import audit
from geoaft.gates.results import read_results
from geoaft.gates.statistics import paired
from geoaft.protocol.feasibility import check_claims
from geoaft.protocol.lock import read_lock
from geoaft.report import claims, limits
from geoaft.report.summaries import Study
from tests.report.made_up import gate, make, register

LOSSES = {"base": 0.9, "geometry": 0.5, "lora": 0.53}
GATES = {"wins": gate(metric="loss")}


def texts(examples):
    return {"texts": {"task": "classification", "metrics": ["loss"], "examples": examples}}


@pytest.mark.parametrize(
    ("seeds", "examples", "over", "words"),
    [(1, 50, "examples", "these trained models"), (8, None, "seeds", "own noise is left out")],
)
def test_the_interval_is_scipys_and_the_report_says_what_it_covers(
    tmp_path, seeds, examples, over, words
):
    make(tmp_path, lambda _, m: LOSSES[m], texts(examples), seeds=seeds, gates=GATES)
    results = read_results(tmp_path)
    rows = results.store.rows.query("split == 'test'")
    ours, theirs = (rows.loc[rows["method"] == m, "value"] for m in ("geometry", "lora"))
    (row,) = results.gates.itertuples()
    expected = stats.ttest_rel(theirs, ours).confidence_interval(0.9)
    assert (row.lower, row.upper) == pytest.approx(expected)
    assert row.tested_over == over
    assert np.isnan(row.failure_bound) == (seeds == 1)
    assert not any(finding.problems for finding in audit(results))
    study = Study(results, False, None)
    assert words in limits.scope(study)
    assert words in claims.gates(study).markdown()


@pytest.mark.parametrize(("wins", "losses"), [(30, 14), (60, 45)])
def test_one_seeds_accuracy_is_tested_much_as_by_mcnemar(wins, losses):
    differences = np.repeat([1.0, -1, 0], [wins, losses, 900])[None]
    z = (wins - losses) / (wins + losses) ** 0.5
    assert paired(differences, reach=1).p_above(0) == pytest.approx(stats.norm.sf(z), rel=0.03)


@pytest.mark.parametrize(
    ("seeds", "examples", "message"),
    [
        (3, 50, "at least 5 seeds; .* or list one"),
        (1, None, "at least 2 seeds; add to seeds.final$"),
        (4, None, "could not pass"),
    ],
)
def test_seeds_that_support_no_test_are_refused(tmp_path, seeds, examples, message):
    def check(seeds):
        register(tmp_path / "a.lock", "a", texts(examples), seeds=seeds, gates=GATES)
        check_claims(read_lock(tmp_path / "a.lock").current)

    check(1 if examples else 5)
    with pytest.raises(InputError, match=message):
        check(seeds)


@pytest.mark.parametrize("scenario", scenarios.ONE_SEED, ids=lambda s: s.noise)
def test_one_seed_on_its_margin_errs_at_most_alpha(scenario):
    assert max(gates.gate_errors(scenario, "non_inferiority", 400)) <= gates.ceiling(400)
