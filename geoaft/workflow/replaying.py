"""Training sampled final fits again. Only this catches a store that was edited consistently."""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from geoaft.errors import InputError
from geoaft.gates.audit import Finding
from geoaft.gates.results import Results
from geoaft.gates.statistics import Scores
from geoaft.metrics.jackknife import PREDICTION
from geoaft.run_context import Device, RunContext
from geoaft.store import layout
from geoaft.training.cell import Trainer
from geoaft.training.environment import this_environment
from geoaft.training.round_off import NoisyTrainer
from geoaft.workflow.gaps import Gap, deciding_metrics
from geoaft.workflow.replaying_outside import OutsideReplay
from geoaft.workflow.retraining import Batch, batches_behind
from geoaft.workflow.storing import study_code

_DRAWS = 8
"""How many times a fit is trained again, to see what round-off does."""


def replay_fits(results: Results, count: int, device: Device) -> Finding:
    """The cache is new, so that frozen features are computed again too."""
    home = (layout.project_of(results.folder) or Path()) / layout.PREREGISTRATIONS
    with TemporaryDirectory() as cache:
        return _replay(results, count, RunContext(home=home, cache=Path(cache), device=device))


def _replay(results: Results, count: int, context: RunContext) -> Finding:
    """The sample is drawn afresh each time, so that nobody can know which fits to leave alone."""
    plan, provenance = results.lock.current, results.store.provenance
    fits = [(pair, seed) for pair in plan.pairs() for seed in plan.protocol.seeds.final]
    sample = defaultdict(list)
    for pair, seed in sorted(random.sample(fits, count := min(count, len(fits)))):
        sample[pair].append(seed)
    trained = [each for each in provenance.environments if each.packages]
    exact = provenance.code_digest == study_code(plan) and trained == [
        this_environment(context.device)
    ]
    outside = OutsideReplay(results, context.home)
    tolerance = None if exact else plan.protocol.repeatability.tolerance
    problems, doubts, largest = [], [], 0.0
    for (regime, method), seeds in sample.items():
        is_ours = not plan.regimes[regime].setting.runner
        cause = "round-off alone" if is_ours else "running the command again"
        try:
            for gap in (
                _gaps(results, regime, method, seeds, tolerance, context)
                if is_ours
                else outside.gaps(regime, method, seeds)
            ):
                largest = max(largest, gap.size)
                text = (
                    f"{method} in {regime}, seed {gap.seed}: {gap.metric} differs by {gap.size:.3g}"
                )
                moves = f"{cause} moves it by {gap.round_off:.2g}"
                if is_ours and gap.size <= (tolerance or 0):
                    continue
                if gap.may_be_round_off:
                    doubts.append(f"{text}; {moves}, so an edit cannot be told from that here")
                else:
                    problems.append(
                        text
                        if (exact if is_ours else not gap.round_off)
                        else f"{text}, where {moves} at most"
                    )
        except InputError as error:
            problems.append(f"{method} in {regime}: {error}")
    rule = "same code and hardware, so exact" if exact else f"tolerance {tolerance:g}"
    detail = f"{count} fits; largest difference {largest:.3g}" + f" ({rule})" * bool(trained)
    return replace(Finding.of(results.folder, "replay", problems, detail), doubts=tuple(doubts))


def _gaps(
    results: Results,
    regime: str,
    method: str,
    seeds: list[int],
    tolerance: float | None,
    context: RunContext,
) -> Iterator[Gap]:
    """With no tolerance, of every stored score. Otherwise, of the means that decide anything."""
    plan, store = results.lock.current, results.store
    cell, planned = plan.cell(regime, method), plan.regimes[regime]
    stored = {}
    for name in planned.metrics if tolerance is None else deciding_metrics(plan, regime):
        scores = store.final(regime, method, name, cell.final_seeds, planned.examples_of(name))
        if scores is None:
            raise InputError(f"the store's {name} is incomplete")
        stored[name] = dict(zip(cell.final_seeds, scores, strict=True))
    if tolerance is None and planned.predictions:
        predictions = store.final(regime, method, PREDICTION, cell.final_seeds, planned.predictions)
        stored[PREDICTION] = (
            dict(zip(cell.final_seeds, predictions, strict=True)) if predictions is not None else {}
        )
    trainer = Trainer(cell, context)
    for batch in batches_behind(results, trainer, seeds):
        replayed, gaps = _trained(trainer, batch), []
        for (seed, name), values in replayed.items():
            if seed in seeds and seed in stored.get(name, ()):
                moved = stored[name][seed] - values
                size = abs(moved).max() if tolerance is None else abs(moved.mean())
                gaps.append(Gap(seed, name, size))
        if tolerance is not None and (wide := [gap for gap in gaps if gap.size > tolerance]):
            gaps = [gap for gap in gaps if gap not in wide]
            gaps += _beside_round_off(NoisyTrainer(cell, context), batch, replayed, wide)
        yield from gaps


def _beside_round_off(
    noisy: NoisyTrainer,
    batch: Batch,
    replayed: dict[tuple[int, str], Scores],
    gaps: list[Gap],
) -> list[Gap]:
    """All of a batch's fits bear witness, since one that tips only now and then would not."""
    for _ in range(_DRAWS):
        moves = defaultdict(list)
        for key, values in _trained(noisy, batch).items():
            moves[key[1]].append(abs(float((values - replayed[key]).mean())))
        gaps = [gap._replace(round_off=max(gap.round_off, *moves[gap.metric])) for gap in gaps]
        if all(gap.may_be_round_off for gap in gaps):
            break
    return gaps


def _trained(trainer: Trainer, batch: Batch) -> dict[tuple[int, str], Scores]:
    """Test scores, by seed and metric."""
    found = batch.retrain(trainer)
    return {
        (m.seed, m.metric): np.asarray(m.value) for m in found if m.split and m.seed is not None
    }
