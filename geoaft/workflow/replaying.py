"""Training sampled final fits again. Only this catches a store that was edited consistently."""

import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from geoaft.errors import InputError
from geoaft.gates.audit import Finding
from geoaft.gates.comparison import final_scores
from geoaft.gates.results import Results
from geoaft.store import layout
from geoaft.surroundings import Device, Surroundings
from geoaft.training.cell import Fit, Trainer
from geoaft.training.environment import this_environment
from geoaft.workflow.collecting import study_code


def replay_fits(results: Results, count: int, device: Device) -> Finding:
    """The cache is new, so that frozen features are computed again too."""
    home = (layout.project_of(results.folder) or Path()) / layout.PREREGISTRATIONS
    with TemporaryDirectory() as cache:
        return _replay(results, count, Surroundings(home=home, cache=Path(cache), device=device))


def _replay(results: Results, count: int, surroundings: Surroundings) -> Finding:
    """The sample is drawn afresh each time, so that nobody can know which fits to leave alone."""
    plan, provenance = results.lock.current, results.store.provenance
    fits = [(pair, seed) for pair in plan.pairs() for seed in plan.protocol.seeds.final]
    sample = defaultdict(list)
    for pair, seed in sorted(random.sample(fits, count := min(count, len(fits)))):
        sample[pair].append(seed)
    exact = provenance.code_digest == study_code(plan) and provenance.environments == (
        this_environment(surroundings.device),
    )
    tolerance = 0.0 if exact else plan.protocol.repeatability.tolerance
    problems, largest = [], 0.0
    for (regime, method), seeds in sample.items():
        try:
            for seed, metric, gap in _gaps(results, regime, method, seeds, exact, surroundings):
                largest = max(largest, gap)
                if gap > tolerance:
                    problems.append(
                        f"{method} in {regime}, seed {seed}: {metric} differs by {gap:.3g}"
                    )
        except InputError as error:
            problems.append(f"{method} in {regime}: {error}")
    rule = "same code and hardware, so exact" if exact else f"tolerance {tolerance:g}"
    detail = f"{count} fits; largest difference {largest:.3g} ({rule})"
    return Finding.of(results.folder, "replay", problems, detail)


def _gaps(
    results: Results,
    regime: str,
    method: str,
    seeds: list[int],
    exact: bool,
    surroundings: Surroundings,
) -> Iterator[tuple[int, str, float]]:
    """Exact: every stored score. Otherwise: each fit's mean of the metrics that decide anything."""
    plan, store = results.lock.current, results.store
    planned, final = plan.regimes[regime], plan.protocol.seeds.final
    gated = {
        str(gate.metric) for (_, name), gate in plan.gates().items() if regime in gate.regimes(name)
    }
    names = planned.metrics if exact else {planned.main_metric, *gated}
    stored = {name: final_scores(plan, store, regime, method, name) for name in names}
    trial = store.chosen_trial(regime, method, planned.main_metric)
    if trial is None or trial not in range(plan.protocol.search.trials):
        raise InputError("the store names no registered trial")
    trainer = Trainer(plan.cell(regime, method), surroundings)
    # A fit is retrained with the batch that it trained in, since round-off depends on that.
    for batch in trainer.batches([Fit(trial, seed) for seed in final]):
        if not any(fit.seed in seeds for fit in batch):
            continue
        for item in trainer.final(trial, [fit.seed for fit in batch]):
            if item.seed is not None and item.seed in seeds and item.metric in stored:
                if (scores := stored[item.metric]) is None:
                    raise InputError(f"the store's {item.metric} is incomplete")
                gaps = scores[final.index(item.seed)] - np.asarray(item.value)
                yield item.seed, item.metric, float(abs(gaps).max() if exact else abs(gaps.mean()))
