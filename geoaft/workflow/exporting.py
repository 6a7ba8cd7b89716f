"""`geoaft export`: one final fit's adapter and head."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from geoaft.errors import InputError, under, unknown
from geoaft.gates.history import Stored
from geoaft.run_context import Device, RunContext
from geoaft.runners.built_in import weights_file
from geoaft.store import layout
from geoaft.tasks.finetune.exporting import Export
from geoaft.tasks.finetune.task import FineTuning
from geoaft.tasks.streams import Stream
from geoaft.training.cell import Fit, Trainer
from geoaft.training.fitting import Weights
from geoaft.workflow.retraining import batches_behind
from geoaft.workflow.studies import FrozenStudy, open_study

SETTINGS = "export.json"
_ROUND_OFF = 1e-4


def export(
    name: str, regime: str, method: str, folder: Path, seed: int | None, device: Device
) -> dict[str, Any]:
    """Write the folder, and return its settings. By default the seed is the first final one."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and is never overwritten; name another folder")
    study = open_study(name)
    stored = _results_of(study)
    plan, fit = stored.lock.current, _final_fit(stored, regime, method, seed)
    cell = plan.cell(regime, method)
    with under(file=study.file):
        trainer = Trainer(cell, RunContext(study.file.parent, layout.CACHE, device), print)
    if not isinstance(task := trainer.task, FineTuning):
        raise InputError(
            f"`{cell.setting.task}` adapts no pretrained model here, so there is nothing to export"
        )
    trial = trainer.trials[fit.trial].scaled(task.budget)
    exported = Export(task, trial, cell.grid.kind, Stream(cell.setting.stem, fit.seed))
    weights = _weights(study, stored, trainer, fit)
    (parent := folder.absolute().parent).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=parent) as scratch:
        (partial := Path(scratch, "export")).mkdir()
        settings = exported.write(weights, partial)
        means = trainer.scoring.means(exported.test(partial), "test")
        scores = {metric: float(mean) for metric, mean in means.items()}
        expected = _stored_scores(stored, regime, method, fit.seed)
        _refuse_if_different(scores, expected, plan.protocol.repeatability.tolerance)
        main = plan.regimes[regime].main_metric
        about = {"study": name, "regime": regime, "method": method, "seed": fit.seed}
        about |= {"metric": main, "test_score": scores[main], "stored_test_score": expected[main]}
        about |= {"task": cell.setting.task} | settings
        text = json.dumps(about, indent=1, ensure_ascii=False)
        (partial / SETTINGS).write_text(f"{text}\n", encoding="utf-8")
        partial.replace(folder)
    return about


def _results_of(study: FrozenStudy) -> Stored:
    for folder in (study.folder, study.published):
        if (folder / layout.METRICS).exists():
            return Stored.read(folder)
    raise InputError(f"{study.lock.study} has no results; run `snakemake --cores N` first")


def _final_fit(stored: Stored, regime: str, method: str, seed: int | None) -> Fit:
    plan = stored.lock.current
    if regime not in plan.regimes:
        raise InputError(unknown("regime", regime, plan.regimes))
    if plan.regimes[regime].setting.runner:
        raise InputError(f"GeoAFT trains nothing in {regime!r}, so it has no weights to export")
    if method not in plan.regimes[regime].parameters:
        raise InputError(unknown("method", method, plan.regimes[regime].parameters))
    chosen = stored.store.chosen_trials(regime, method)
    if (seed := plan.cell(regime, method).final_seeds[0] if seed is None else seed) not in chosen:
        raise InputError(f"seed {seed} has no final fit here; those that do are {sorted(chosen)}")
    return Fit(chosen[seed], seed)


def _weights(study: FrozenStudy, stored: Stored, trainer: Trainer, fit: Fit) -> Weights:
    """As the run kept them. Published results have none, so that fit is trained again."""
    run = FrozenStudy(study.file, stored.lock)
    for record in run.jobs_of(*trainer.cell.pair) if stored.folder == study.folder else ():
        if (path := weights_file(record, fit.seed)).exists():
            weights: Weights = torch.load(path, "cpu", weights_only=True)
            return weights
    print("This fit's weights are not here, so it is trained again.", flush=True)
    trainer.progress.expect(trainer.task.total_steps)
    next(batches_behind(stored, trainer, [fit.seed])).retrain(trainer)
    return trainer.weights[fit]


def _stored_scores(stored: Stored, regime: str, method: str, seed: int) -> dict[str, float]:
    metrics = stored.lock.current.regimes[regime].metrics
    rows = {name: stored.store.select(regime, method, "final", name) for name in metrics}
    return {name: float(each.value[each.seed == seed].mean()) for name, each in rows.items()}


def _refuse_if_different(
    scores: dict[str, float], expected: dict[str, float], tolerance: float
) -> None:
    """Every metric must agree, since two models may well be right equally often."""
    for name, stored in expected.items():
        if not abs(scores[name] - stored) <= max(tolerance, _ROUND_OFF) * max(1, abs(stored)):
            raise InputError(
                f"the exported model's test {name} is {scores[name]:.6g}, but the store has "
                f"{stored:.6g}, so nothing was written; export with the code and the hardware "
                "that ran the study"
            )
