"""Each way of bending a result is caught, and by the check that should catch it."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.common import REPOSITORY
from geoaft.errors import InputError
from geoaft.protocol.freezing import freeze
from geoaft.report.page import write_report
from geoaft.store import layout
from geoaft.store.metrics import read_store, write_store
from geoaft.store.record import read_record
from geoaft.training.cell import Trainer
from geoaft.training.optimisers import StackedAdamW
from geoaft.workflow.auditing import Replay, audit_all, audit_folder
from geoaft.workflow.publishing import publish
from tests.projects import TOY, cell_records, small_study

EVERY_FIT = 1000


def failures(*folders, replay=0):
    return {f.check: " ".join(f.problems) for f in audit_all(folders, Replay(replay)) if f.problems}


def edit_in_place(path, edit):
    """Change a file's rows and keep its header, as a careless forger would."""
    table = pq.read_table(path)
    rows = edit(table.to_pandas())
    pq.write_table(
        pa.Table.from_pandas(rows, table.schema, False).replace_schema_metadata(
            table.schema.metadata
        ),
        path,
    )


def edit_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def pick(rows, phase="final", method="lora", **more):
    wanted = {"phase": phase, "method": method, "regime": "toy"} | more
    return (
        pd.concat([rows[key] == value for key, value in wanted.items()], axis=1)
        .fillna(False)
        .all(axis=1)
    )


def nudge(rows, by=1e-6):
    return rows.assign(value=rows["value"] + by * pick(rows, metric="recovery", seed=3))


def test_an_honest_run_is_sound_even_with_a_failed_gate_and_replays_exactly(finished):
    assert "failed" in set(finished.gates()["verdict"])
    findings = {f.check: f for f in audit_all([], Replay(EVERY_FIT))}
    assert not any(f.problems for f in findings.values())
    assert findings["replay"].detail.startswith("48 fits; largest difference 0 (same code")


def test_an_edited_margin(finished):
    edit_text(finished.file, "margin: 0.05", "margin: 0.001")
    assert "gates.loses.margin: edited since it was frozen" in failures()["preregistration"]


def test_an_edited_margin_frozen_anew(finished):
    edit_text(finished.file, "margin: 0.05", "margin: 0.001")
    finished.lock.unlink()
    freeze(finished.file)
    assert "frozen anew" in failures()["preregistration"]
    shutil.copy(finished.lock, finished.folder / layout.LOCK)
    assert {"hashes", "verdicts"} <= failures().keys()


@pytest.mark.parametrize(
    ("lock", "check"),
    [
        ("preregistration/small.lock", "preregistration"),
        ("results/small/protocol.lock", "lock and files"),
    ],
)
def test_an_edited_lock(finished, lock, check):
    edit_text(Path(lock), '"margin": 0.05', '"margin": 0.001')
    assert "edited by hand" in failures()[check]


def test_a_changed_value(finished):
    edit_in_place(finished.folder / layout.METRICS, nudge)
    assert {"hashes", "verdicts"} <= failures().keys()


def test_a_value_changed_consistently_is_caught_only_by_a_replay(finished):
    finished.forge(nudge)
    assert not failures()
    assert failures(replay=EVERY_FIT) == {
        "replay": "lora in toy, seed 3: recovery differs by 1e-06"
    }


@pytest.mark.parametrize(("by", "caught"), [(0.009, False), (0.011, True)])
def test_under_later_code_a_replay_keeps_to_the_registered_tolerance(finished, by, caught):
    store = read_store(path := finished.folder / layout.METRICS)
    write_store(path, store.rows, store.provenance.model_copy(update={"code_digest": "older"}))
    finished.forge(lambda rows: nudge(rows, by))
    assert ("replay" in failures(replay=EVERY_FIT)) == caught


def test_a_fit_that_amplifies_round_off_is_called_unclear_and_an_edit_is_still_caught(
    project, monkeypatch
):
    """The store comes from "another processor", whose rates differ in their last bit."""
    chaotic = {"kind": "pair_mlp", "lr": 1.0}
    methods = {"chaotic": chaotic, "lora": {"kind": "lora", "rank": 1}}
    study = small_study(methods=methods, search={"trials": 1}, gates={}, map=None)
    project.freeze(study | {"regimes": {"toy": TOY | {"steps": 200}}})
    start = StackedAdamW.__init__
    with monkeypatch.context() as patch:
        patch.setattr(
            StackedAdamW, "__init__", lambda s, m, r, n: start(s, m, r.nextafter(2 * r), n)
        )
        patch.setattr("geoaft.workflow.storing.study_code", lambda _: "other")
        project.run_in_process()
    (finding,) = (f for f in audit_all([], Replay(EVERY_FIT)) if f.check == "replay")
    assert not finding.problems
    assert re.match("chaotic in toy.*an edit cannot be told from that", finding.doubts[0])
    project.forge(lambda rows: nudge(rows, 0.02))
    assert re.match(
        "lora in toy, seed 3.*where round-off alone", failures(replay=EVERY_FIT)["replay"]
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda r: r[~pick(r, seed=3)], "missing: lora in toy, final, seed 3, kl"),
        (lambda r: r[~pick(r, "search", trial=0)], "missing: lora in toy, search, trial 0"),
        (
            lambda r: r[~pick(r, regime="digits", seed=0, example=7)],
            "wrong examples: lora in digits",
        ),
        (
            lambda r: r[~pick(r, "cost", metric="throughput")],
            "missing: lora in toy, cost, throughput",
        ),
        (
            lambda r: pd.concat([r, r[pick(r, seed=3, metric="kl")]]),
            "duplicated: lora in toy, final, seed 3",
        ),
        (
            lambda r: pd.concat([r, r[pick(r, regime="digits", seed=0, example=7)]]),
            "duplicated: lora in digits",
        ),
        (
            lambda r: pd.concat([r, r[pick(r, seed=3)].assign(seed=77)]),
            "not registered: lora in toy, final, seed 77",
        ),
        (
            lambda r: pd.concat([r, r[pick(r)].assign(method="extra")]),
            "not registered: extra in toy",
        ),
        (lambda r: nudge(r, float("nan")), "not a finite number"),
    ],
    ids=[
        "seed",
        "trial",
        "example",
        "cost",
        "row",
        "example twice",
        "extra seed",
        "extra cell",
        "nan",
    ],
)
def test_a_dropped_duplicated_or_unregistered_row(finished, edit, message):
    finished.forge(edit)
    assert message in failures()["cells, seeds and examples"]


def test_swapped_method_labels(finished):
    finished.forge(
        lambda r: r.assign(method=r["method"].replace({"lora": "geometry", "geometry": "lora"}))
    )
    assert "lora in toy: 17 parameters, not 16" in failures()["trials and budgets"]


def test_labels_swapped_on_test_scores_alone(finished):
    def swap(rows):
        swapped = rows["method"].replace({"lora": "geometry", "geometry": "lora"})
        return rows.assign(method=swapped.where(rows["split"] == "test", rows["method"]))

    before = (finished.folder / layout.METRICS).read_bytes()
    edit_in_place(finished.folder / layout.METRICS, swap)
    assert "hashes" in failures()
    (finished.folder / layout.METRICS).write_bytes(before)
    finished.forge(swap)
    assert "replay" in failures(replay=EVERY_FIT)


def test_a_comparator_trained_for_fewer_steps(finished):
    finished.forge(lambda r: r.assign(value=r["value"].mask(pick(r, metric="steps"), 6)))
    assert "6 steps in the final, not 60" in failures()["trials and budgets"]


@pytest.mark.parametrize("name", [layout.GATES, layout.MAP])
def test_a_flipped_verdict(finished, name):
    flips = {"failed": "passed", "geometry better": "equivalent"}
    edit_in_place(finished.folder / name, lambda r: r.assign(verdict=r["verdict"].replace(flips)))
    write_report(finished.root)
    assert re.search("verdict is .*, but recomputes as", failures()["verdicts"])


def test_an_edited_report_number(finished):
    number = f"+{100 * finished.gates().loc['wins', 'estimate']:.2f}"
    edit_text(finished.root / "reports/studies/small.html", number, "+99.99")
    assert failures().keys() == {"numbers"}
    assert "+99.99" in failures()["numbers"]


def test_a_selection_made_on_test(finished, monkeypatch):
    """Honest training of another trial than validation chose, whatever made it look better."""
    path = cell_records()["toy", "lora"]
    assert read_record(path).measurements[-1].trial == 1
    path.unlink()
    monkeypatch.setattr(Trainer, "select", lambda *_: 0)
    finished.run_in_process()
    assert failures()["selections"].startswith("lora in toy: trial 1 was best on validation")


def test_a_search_scored_on_test(finished):
    def searched(rows):
        return (rows["phase"] == "search") & rows["split"].notna()

    finished.forge(lambda r: r.assign(split=r["split"].mask(searched(r), "test")))
    assert "the search has scores on test" in failures()["test split sealed"]


@pytest.mark.parametrize("name", layout.EVIDENCE)
def test_a_truncated_or_missing_file_is_named(finished, name):
    path = finished.folder / name
    path.write_bytes(path.read_bytes()[:100])
    assert f"{name}: " in failures()["lock and files"]
    path.unlink()
    assert f"{name}: no such file" in failures()["lock and files"]


def test_the_command_prints_a_table_or_json_exits_by_soundness_and_loads_no_torch(finished):
    (finished.root / "torch.py").write_text("raise SystemExit('torch was imported')")
    assert finished.call("geoaft", "audit").rstrip().endswith("Sound.")
    edit_in_place(finished.folder / layout.METRICS, nudge)
    found = json.loads(finished.call("geoaft", "audit", "results/small", "--json", status=1))
    assert found["sound"] is False
    assert "hashes" in [check["check"] for check in found["checks"] if check["problems"]]


def test_a_study_with_no_claims_is_published(project):
    study = small_study(gates={}, regimes={"toy": small_study()["regimes"]["toy"]})
    del study["map"]
    project.freeze(study)
    project.run_in_process()
    (published,) = publish([])
    assert (published / layout.METRICS).read_bytes() == (
        project.folder / layout.METRICS
    ).read_bytes()
    assert not any(finding.problems for finding in audit_folder(published))


def test_publish_copies_sound_results_and_refuses_others(finished):
    (published,) = publish([])
    assert sorted(path.name for path in published.iterdir()) == sorted(
        (*layout.EVIDENCE, layout.RANKING, layout.CURVES)
    )
    kept = (published / layout.METRICS).read_bytes()
    edit_in_place(finished.folder / layout.METRICS, nudge)
    with pytest.raises(InputError, match="the audit fails"):
        publish(["small"])
    (finished.folder / layout.METRICS).write_bytes(kept)
    finished.amend(small_study(question="Why?"))
    finished.collect()
    finished.amend(small_study(question="Why not?"))
    with pytest.raises(InputError, match="amended since"):
        publish([])
    shutil.rmtree(finished.folder / layout.EARLIER, ignore_errors=True)
    away = published.rename(published.with_name(".away"))
    finished.start_over(small_study(gates={}))
    finished.collect()
    away.rename(published)
    with pytest.raises(InputError, match="does not descend from the published lock"):
        publish([])
    assert (published / layout.METRICS).read_bytes() == kept


@pytest.mark.parametrize(
    "folder", layout.result_folders(REPOSITORY / "tests/fixtures"), ids=lambda path: path.name
)
def test_results_of_every_format_open_are_sound_and_replay(folder):
    assert not failures(folder, replay=EVERY_FIT)


@pytest.mark.parametrize(
    "folder", layout.result_folders(REPOSITORY / layout.PUBLISHED), ids=lambda path: path.name
)
def test_published_results_are_sound(folder):
    assert not [finding for finding in audit_folder(folder) if finding.problems]


def test_a_later_format_is_refused_by_name(finished):
    edit_text(finished.folder / layout.LOCK, '"format": 2', '"format": 3')
    assert "format 3 needs a later GeoAFT" in failures()["lock and files"]
