"""Results that were made elsewhere."""

import json
import shutil

import pandas as pd
import pytest
from scipy import stats

from geoaft.data.files.columnar import columns_of, read_columns
from geoaft.data.files.tables import read_table
from geoaft.data.own import OwnData
from geoaft.data.scores.results import Source, Wanted
from geoaft.errors import InputError
from geoaft.measures import Metric
from geoaft.protocol.feasibility import budget_warnings
from geoaft.protocol.freezing import plan_of
from geoaft.workflow.publishing import publish
from tests.projects import small_study
from tests.runners.outside import caveats, claim, failures, imported, prepare, put, table

ROWS = table()
AFTER = "The analysis came after the data"


def read(folder, files, metric="accuracy", may_copy=(), seeds=(), filter=None):
    """`files` is one name, or a name for each method."""
    sources = (
        [Source(files)] if isinstance(files, str) else [Source(f, m) for m, f in files.items()]
    )
    metrics = {metric: Metric(higher_is_better=True)}
    return Wanted(sources, metrics, filter, ["mine", "usual"], may_copy, seeds).read(folder)


def scores(fits, metric="accuracy"):
    return {m: {s: f.values[metric].tolist() for s, f in own.items()} for m, own in fits.items()}


def of(method, seed, rows=ROWS):
    return (rows["method"] == method) & (rows["seed"] == seed)


def test_results_that_exist_are_hashed_and_the_analysis_is_said_to_follow_them(project):
    assert list(prepare(project, imported(), ROWS).current.hashes()) == ["runs.csv"]
    project.draws_figures = True
    project.run_in_process()
    means = ROWS.groupby("method")["accuracy"].mean()
    assert project.gates().loc["wins", "verdict"] == "passed"
    assert project.gates().loc["wins", "estimate"] == pytest.approx(means["mine"] - means["usual"])
    for text in (caveats(), project.pages()):
        assert AFTER in text
        assert "rest on the code that made them" in text
    assert "No search saw a test score" not in project.pages()
    shown = (path for path in project.root.glob("reports/**/*.*") if path.suffix != ".pdf")
    assert [path for path in shown if b"geometr" in path.read_bytes().lower()] == []
    assert not failures(replay=10)


def test_a_study_frozen_first_waits_for_its_results_and_keeps_its_first_verdict(project):
    project.freeze(study := imported())
    with pytest.raises(InputError, match=r"there is no runs\.csv in .* yet"):
        project.run_in_process()
    put(project, "runs.csv", ROWS)
    assert plan_of(project.file).regimes["own"].observed.seeds == (0, 1, 2, 3, 4)
    project.run_in_process()
    assert AFTER not in caveats() + project.pages()
    put(project, "runs.csv", ROWS.assign(accuracy=1 - ROWS["accuracy"]))
    assert "runs.csv has changed" in failures()["files"]
    project.amend(study)
    project.run_in_process()
    gate = project.gates().loc["wins"]
    assert (gate["verdict"], gate["exploratory_verdict"]) == ("passed", "failed")
    assert not failures()


def test_a_clone_imports_no_other_files_than_were_published(project):
    project.freeze(imported())
    put(project, "runs.csv", ROWS)
    project.run_in_process()
    publish([])
    shutil.rmtree(project.folder)
    put(project, "runs.csv", ROWS.assign(accuracy=1 - ROWS["accuracy"]))
    with pytest.raises(InputError, match="its files have changed"):
        project.run_in_process()


def test_one_score_a_seed_gets_a_paired_t_interval_and_says_what_that_leaves_out(project):
    mine, usual = [81.0, 83.5, 82.0, 84.0, 82.5], [79.0, 80.0, 80.5, 80.0, 81.0]
    rows = {"method": ["mine"] * 5 + ["usual"] * 5, "seed": [*range(5)] * 2}
    study = imported(gates={"wins": claim(margin=1)})
    prepare(project, study, pd.DataFrame(rows | {"accuracy": mine + usual}))
    project.run_in_process()
    expected = stats.ttest_rel(mine, usual).confidence_interval(0.9)
    assert tuple(project.gates().loc["wins", ["lower", "upper"]]) == pytest.approx(tuple(expected))
    assert "own noise is left out" in project.pages()
    assert not failures(replay=10)


def test_too_few_seeds_to_hold_the_error_rate_are_refused_even_if_they_come_later(project):
    project.freeze(imported())
    put(project, "runs.csv", table(seeds=3))
    with pytest.raises(InputError, match="needs at least 5 seeds"):
        project.run_in_process()


def test_a_built_in_studys_scores_give_the_same_estimates_and_verdicts_once_imported(finished):
    before, built_in = finished.results(), small_study()
    regimes, store = {}, before.store.rows.query("phase == 'final' and split == 'test'")
    for name, regime in before.lock.current.regimes.items():
        rows = store[(store["regime"] == name) & (store["metric"] == regime.main_metric)]
        rows = rows.rename(columns={"value": regime.main_metric})
        put(finished, f"{name}.csv", rows[["method", "seed", "example", regime.main_metric]])
        metrics = {regime.main_metric: "higher"}
        regimes[name] = {"task": "imported", "results": f"{name}.csv", "metrics": metrics}
    shutil.rmtree(finished.folder)
    methods = {name: {"kind": "external"} for name in before.lock.current.methods}
    claims = {key: built_in[key] for key in ("gates", "map")}
    finished.start_over(imported(regimes=regimes, methods=methods, **claims))
    finished.run_in_process()
    after, same = (
        finished.results(),
        ["regime", "verdict", "estimate", "lower", "upper", "p_adjusted"],
    )
    assert {"passed", "failed"} <= set(before.gates["verdict"])
    pd.testing.assert_frame_equal(after.gates[same], before.gates[same], check_exact=True)
    pd.testing.assert_frame_equal(after.map[same], before.map[same], check_exact=True)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda rows, path: rows.sample(frac=1, random_state=0).to_csv(path)),
        ("a.csv", lambda rows, path: rows.to_csv(path, sep=";", decimal=",", quoting=1)),
        ("a.csv", lambda rows, path: path.write_text(f"Run 7\n\n{rows.to_csv()}\n,,,,\n")),
        ("a.csv.gz", lambda rows, path: rows.astype({"seed": float}).to_csv(path)),
        ("a.tsv", lambda rows, path: rows.to_csv(path, sep="\t", lineterminator="\r\n")),
        ("a.jsonl", lambda rows, path: rows.to_json(path, orient="records", lines=True)),
        ("a.parquet", lambda rows, path: rows.astype({"method": "category"}).to_parquet(path)),
    ],
)
def test_each_form_of_a_table_gives_the_same_scores(tmp_path, name, write):
    rows = table(2, 12).assign(accuracy=lambda t: t.index / 64)
    write(rows, tmp_path / name)
    expected = {
        m: {s: [*rows[of(m, s, rows)]["accuracy"]] for s in (0, 1)} for m in ("mine", "usual")
    }
    assert scores(read(tmp_path, name)[0]) == expected


@pytest.mark.parametrize(
    "text",
    [
        'a,b\n"x",1\n y ,\xa02\n',
        'a,b\n"x,y",1\nz,2\n',
        'a,b\n"x""y",1\n',
        'a,b\n"x\ny",1\n',
        "a,b\nx,1\n,\na,b\ny,2\n",
        "a,b\nx,1,\n\ny,2,\n",
    ],
)
def test_the_fast_reader_agrees_with_the_reader_of_data(tmp_path, text):
    (path := tmp_path / "a.csv").write_text(text)
    keys = OwnData(path="a.csv", text="a", label="b")
    found, expected = (
        read_columns(path, ["a", "b"]),
        columns_of(read_table("a.csv", text.encode(), keys)),
    )
    assert [*found.numbers] == [*expected.numbers]
    assert [found.read(n).to_pylist() for n in (0, 1)] == [
        expected.read(n).to_pylist() for n in (0, 1)
    ]


def test_a_group_is_one_example_and_only_test_rows_count(tmp_path):
    lines = ["a,x,test,1", "b,x,test,0", "c,y,test,true", "d,z,dev,nan"]
    text = "".join(f"{method},{line}\n" for method in ("mine", "usual") for line in lines)
    (tmp_path / "a.csv").write_text(f"method,example,group,split,accuracy\n{text}")
    fits, observed = read(tmp_path, "a.csv")
    assert scores(fits)["mine"] == {0: [0.5, 1.0]}
    assert (observed.test_examples, observed.fractions) == (2, ("accuracy",))


def copied(rows):
    rows = rows.copy()
    rows.loc[of("usual", 4), "accuracy"] = rows.loc[of("usual", 1), "accuracy"].to_numpy()
    return rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS.drop(index=67), "seed 1 of 'mine' lacks the example 'q7'"),
        (pd.concat([ROWS, ROWS[3:4]]), "example 'q3' twice, in row 5 and row 602"),
        (
            ROWS.replace({"example": {"q9": "q99"}})[:60].combine_first(ROWS),
            "also has the example 'q99'",
        ),
        (ROWS.replace("usual", "usaul"), "row 302: the regime has no method 'usaul'; did you mean"),
        (ROWS[:300], "no scores of 'usual'"),
        (ROWS[~of("usual", 2)], "'usual' has no scores for seed 2"),
        (ROWS.assign(accuracy=ROWS["accuracy"].where(ROWS.index != 8)), "row 10, accuracy: ''"),
        (ROWS.assign(accuracy=ROWS["accuracy"] / (ROWS.index != 1)), "row 3, accuracy: 'inf'"),
        (copied(ROWS), "seeds 1 and 4 of 'usual' are exact copies"),
        (
            ROWS[::60].drop(columns="example").assign(accuracy=0.7),
            "seeds 0 and 1 of 'mine' are exact",
        ),
        (ROWS.drop(columns="example"), "row 2 and row 3 are both of seed 0 of 'mine'"),
        (ROWS.assign(seed="run1"), "row 2 has the seed 'run1'"),
        (ROWS.rename(columns={"accuracy": "acuracy"}), "no column 'accuracy'; did you mean"),
    ],
)
def test_results_that_cannot_be_paired_are_refused_by_name(tmp_path, rows, message):
    rows.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.csv")


def test_a_seed_that_was_not_registered_is_refused(tmp_path):
    ROWS.to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"seed 4, which is not in seeds\.final"):
        read(tmp_path, "a.csv", seeds=(0, 1, 2, 3))


def test_one_run_stands_for_every_seed_only_where_the_study_allows_it(tmp_path):
    ROWS[:300].to_csv(tmp_path / "a.csv")
    ROWS[of("usual", 0)][["example", "accuracy"]].to_csv(tmp_path / "b.csv")
    files = {"mine": "a.csv", "usual": "b.csv"}
    with pytest.raises(InputError, match="'usual' has one run with no seed"):
        read(tmp_path, files)
    found = scores(read(tmp_path, files, may_copy=["usual"])[0])["usual"]
    assert found == {seed: [*ROWS[of("usual", 0)]["accuracy"]] for seed in range(5)}


def harness_log(right, filters=("none",), documents="abc"):
    """The keys that lm-eval 0.4.13 writes, less the prompts and their hashes."""
    lines = (
        {"doc_id": n, "doc": {"q": doc}, "filtered_resps": ["x"], "filter": name}
        | {"metrics": ["acc", "perplexity", "mcc"], "doc_hash": doc * 64}
        | {"acc": float(right[n] and name != "strict"), "perplexity": -3.2, "mcc": [1, 0]}
        for name in filters
        for n, doc in enumerate(documents)
    )
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def test_harness_logs_with_a_time_in_their_names_give_a_verdict_about_these_models(project):
    study = imported({name: f"{name}/*/samples_t_*.jsonl" for name in ("mine", "usual")})
    study["regimes"]["own"] |= {"metrics": {"acc": "higher"}, "filter": "loose"}
    project.freeze(study)
    for name, right in (("mine", [1, 1, 1]), ("usual", [0, 1, 0])):
        put(project, f"{name}/m/samples_t_2027.jsonl", harness_log(right, ("strict", "loose")))
    project.run_in_process()
    assert project.gates().loc["wins", "estimate"] == pytest.approx(2 / 3)
    assert "about these trained models" in project.pages()
    assert not failures(replay=2)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (harness_log([1, 0, 1], ("strict", "loose")), {}, "choose one with the regime's `filter`"),
        (harness_log([1, 0, 1]), {"filter": "None"}, "no filter 'None'; did you mean 'none'"),
        (harness_log([1, 0, 1], documents="abd"), {}, "lacks the example '2 cccc"),
        (harness_log([1, 0, 1]) * 2, {}, "twice, in line 1 and line 4"),
        (harness_log([1, 0, 1])[:-20], {}, "line 3 is not JSON"),
        (harness_log([1, 0, 1]), {"metric": "perplexity"}, "'perplexity' is not a mean"),
        (harness_log([1, 0, 1]), {"metric": "mcc"}, "'mcc' is not a mean"),
        (harness_log([1, 0, 1]), {"metric": "bleu"}, "choose from: acc, mcc, perplexity"),
    ],
    ids=lambda value: "" if "doc_id" in value else None,
)
def test_a_harness_log_that_would_mislead_is_refused(tmp_path, log, options, message):
    (tmp_path / "a.jsonl").write_text(harness_log([1, 1, 0]))
    (tmp_path / "b.jsonl").write_text(log)
    with pytest.raises(InputError, match=message):
        read(tmp_path, {"mine": "a.jsonl", "usual": "b.jsonl"}, **{"metric": "acc"} | options)


def test_a_pattern_may_not_choose_between_runs(tmp_path):
    for name in ("a1.csv", "a2.csv"):
        ROWS.to_csv(tmp_path / name)
    with pytest.raises(InputError, match=r"matches a1\.csv and a2\.csv"):
        read(tmp_path, "a*.csv")


def test_a_gate_over_regimes_that_are_still_to_come_learns_their_scale_from_the_scores(project):
    study = imported(gates={"wins": claim(regime=["own", "other"])})
    study["regimes"]["other"] = {
        "task": "imported",
        "results": "b.csv",
        "metrics": {"em": "higher"},
    }
    project.freeze(study)
    put(project, "runs.csv", ROWS)
    put(project, "b.csv", (other := table(examples=50)).rename(columns={"accuracy": "em"}))
    project.run_in_process()
    leads = [each.groupby("method")["accuracy"].mean().diff().iloc[1] for each in (ROWS, other)]
    assert project.gates().loc["wins", "verdict"] == "passed"
    assert project.gates().loc["wins", "estimate"] == pytest.approx(-sum(leads) / 2)


def test_a_margin_that_may_be_in_points_is_warned_of_while_the_scale_is_unknown(project):
    (warning,) = budget_warnings(project.freeze(imported(gates={"wins": claim(margin=2)})).current)
    assert "for 2 points write 0.02" in warning
