"""`geoaft export`: one final fit's adapter and head."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from geoaft.errors import InputError, under, unknown
from geoaft.gates.history import Stored
from geoaft.run_context import Device, RunContext
from geoaft.store import layout
from geoaft.tasks.finetune import exporting
from geoaft.tasks.streams import Stream
from geoaft.training.cell import Fit, Trainer
from geoaft.training.fitting import Weights
from geoaft.workflow.retraining import batches_behind
from geoaft.workflow.running import weights_file
from geoaft.workflow.studies import FrozenStudy, open_study


def export(
    name: str, regime: str, method: str, folder: Path, seed: int | None, device: Device
) -> dict[str, Any]:
    """Write the folder, and return what it holds. By default the seed is the first final one."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and is never overwritten; name another folder")
    study = open_study(name)
    stored = _results_of(study)
    plan = stored.lock.current
    if regime not in plan.regimes:
        raise InputError(unknown("regime", regime, plan.regimes))
    if method not in plan.regimes[regime].parameters:
        raise InputError(unknown("method", method, plan.regimes[regime].parameters))
    cell, chosen = plan.cell(regime, method), stored.store.chosen_trials(regime, method)
    if (seed := cell.final_seeds[0] if seed is None else seed) not in chosen:
        raise InputError(f"seed {seed} has no final fit here; those that do are {sorted(chosen)}")
    with under(file=study.file):
        trainer = Trainer(cell, RunContext(study.file.parent, layout.CACHE, device), print)
    if not trainer.task.can_export:
        raise InputError(
            f"`{cell.setting.task}` adapts no pretrained model here, so there is nothing to export"
        )
    fit, task = Fit(chosen[seed], seed), trainer.task
    trial = trainer.trials[fit.trial].scaled(task.budget)
    weights = _weights(study, stored, trainer, fit)
    stream = Stream(cell.setting.stem, seed)
    problem, model = exporting.as_whole_model(task, trial, cell.grid.kind, stream, weights)  # type: ignore[arg-type]

    metric = plan.regimes[regime].main_metric
    with torch.no_grad():
        outputs = problem.evaluate(model, problem.task.test_split(problem))
    score = float(trainer.scoring.means(outputs, "test")[metric])
    rows = stored.store.select(regime, method, "final", metric)
    about = {"study": name, "regime": regime, "method": method, "seed": seed, "metric": metric}
    about |= {"test_score": score, "stored_test_score": float(rows.value[rows.seed == seed].mean())}
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.absolute().parent) as scratch:
        (partial := Path(scratch, "export")).mkdir()
        exporting.save(problem, model, trial, partial, about)
        partial.replace(folder)
    return about


def _results_of(study: FrozenStudy) -> Stored:
    for folder in (study.folder, study.published):
        if (folder / layout.METRICS).exists():
            return Stored.read(folder)
    raise InputError(f"{study.lock.study} has no results; run `snakemake --cores N` first")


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
