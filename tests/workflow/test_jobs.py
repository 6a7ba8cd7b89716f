"""Jobs as fixed blocks of seeds, and a study in which each seed chooses for itself."""

import subprocess

import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef

from geoaft.protocol import identity
from geoaft.workflow.auditing import Replay, audit_all
from geoaft.workflow.studies import open_study
from tests.projects import gate, small_study


def per_seed(**changes):
    study = small_study(search={"trials": 2}, gates={"mcc": gate(regime="digits", metric="mcc")})
    study["methods"]["lora"] = {"kind": "lora", "lr": 0.1, "grid": {"rank": [3, 4]}}
    study["regimes"]["digits"]["metric"] = "macro_f1"
    return study | changes


def problems(replay=0):
    return {f.check: " ".join(f.problems) for f in audit_all([], Replay(replay)) if f.problems}


def test_a_study_that_chooses_for_each_seed_is_stored_audited_and_replayed(project):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    project.freeze(per_seed())
    project.run_in_process()
    assert not problems(replay=1000)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert project.results().store.provenance.git_commit == head
    assert "Intervals include the luck of the search" in project.pages()

    rows = pd.read_parquet(project.folder / "metrics.parquet").query("regime == 'digits'")
    assert set(rows.query("phase == 'search'")["seed"]) == set(range(8))
    targets = rows.query("metric == 'target'")["value"]
    predicted = rows.query("metric == 'prediction'").groupby(["method", "seed"])["value"]
    scores = predicted.apply(lambda each: matthews_corrcoef(targets, each))
    stored = rows.query("metric == 'mcc' and phase == 'final'").set_index(["method", "seed"])
    assert stored["example"].isna().all()
    assert stored["value"].sort_index().tolist() == pytest.approx(scores.tolist())
    lead = scores["geometry"].mean() - scores["lora"].mean()
    assert project.gates().loc["mcc", "estimate"] == pytest.approx(lead)

    curves = pd.read_parquet(project.folder / "curves.parquet")
    assert list(curves) == ["regime", "method", "trial", "seed", "step", "split", "metric", "value"]
    assert set(curves["split"]) == {"train", "validation"}
    assert not curves.duplicated(list(curves)[:-1]).any()

    def one(rows, metric):
        return rows.eval(f"method == 'lora' and seed == 3 and metric == '{metric}'").fillna(False)

    project.forge(lambda r: r.assign(value=r["value"].mask(one(r, "prediction"), 0)))
    assert "lora in digits, seed 3: m" in problems()["metrics from predictions"]
    project.collect()
    project.forge(
        lambda r: r.assign(trial=r["trial"].mask(one(r, "kl") & r["split"].eq("test"), 7))
    )
    assert "for seed 3" in problems()["selections"]


@pytest.mark.parametrize("selection", ["per_seed", "once"])
def test_adding_seeds_trains_only_those_and_leaves_the_others_as_they_were(project, selection):
    study = small_study(search={"trials": 2, "selection": selection})
    project.freeze(study)
    project.run_in_process()
    before, rows = set(open_study("small").jobs), project.quality()
    study["seeds"]["final"] += [8, 9]
    project.amend(study)
    added = {path: job for path, job in open_study("small").jobs.items() if path not in before}
    assert [job.cell.final_seeds for job in added.values()] == [(8, 9)] * 6
    project.run_in_process()
    assert len(rows.merge(project.quality())) == len(rows)
    assert not problems(replay=1000)


def test_fits_that_train_alone_get_a_job_for_each_seed_and_a_shared_search_comes_first(project):
    lock = project.freeze(small_study())
    lock.current.regimes["digits"] = lock.current.regimes["digits"].model_copy(
        update={"trains_alone": True}
    )
    jobs = lock.jobs("digits", "lora")
    assert [job.cell.final_seeds for job in jobs] == [(), *((seed,) for seed in range(8))]
    assert [job.searches for job in jobs] == [True] + [False] * 8


def test_another_release_of_a_library_that_computes_names_other_jobs(project, monkeypatch):
    project.freeze(small_study())
    before, release = set(open_study("small").jobs), identity._release

    def with_another(library):
        monkeypatch.setattr(identity, "_release", lambda n: "0" if n == library else release(n))
        return set(open_study("small").jobs)

    assert with_another("transformers") == before  # these regimes load no model
    assert with_another("torch").isdisjoint(before)


def test_a_job_that_a_gpu_finished_counts_until_the_gpus_kernels_change(project, monkeypatch):
    project.freeze(small_study())
    on_gpu = next(iter(open_study("small", "cuda").jobs))
    assert on_gpu not in open_study("small").jobs
    on_gpu.parent.mkdir(parents=True)
    on_gpu.touch()
    assert on_gpu in open_study("small").jobs
    monkeypatch.setattr("geoaft.workflow.studies.cuda_code", lambda: "edited")
    assert on_gpu not in open_study("small", "cuda").jobs
