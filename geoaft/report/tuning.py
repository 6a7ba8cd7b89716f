"""Validation scores by learning rate, and what a wrong rate costs."""

from collections import defaultdict
from math import log
from statistics import fmean

from geoaft.report import numbers
from geoaft.report.summaries import Study
from geoaft.report.table import Entry, Table, score

FACTORS = {"10× too low": 0.1, "3× too low": 1 / 3, "3× too high": 3, "10× too high": 10}
_NEAR = log(1.25)
"""A rate of the grid stands for a factor if it is this close, as 0.01 is to 3 × 0.003."""

ByRate = dict[float, float]


def by_rate(study: Study, regime: str) -> dict[str, ByRate]:
    """By method, the mean validation score at each rate, with the best of any other options."""
    plan, found = study.plan, {}
    sign = study.metric(regime, plan.selects_by(regime)).sign
    for method in study.cells[regime]:
        scores = defaultdict(list)
        for trial, by_seed in study.searched(regime, method).items():
            if isinstance(rate := plan.choice(method, trial).get("lr"), int | float) and rate > 0:
                scores[rate].append(sign * fmean(by_seed.values()))
        if len(scores) > 1:
            found[method] = {rate: sign * max(scores[rate]) for rate in sorted(scores)}
    return found


def has_rates(study: Study) -> bool:
    return any(by_rate(study, regime) for regime in study.plan.regimes)


def losses(scores: ByRate, sign: int) -> dict[str, float]:
    """Against the best rate, for each factor that the grid reaches."""
    best, found = max(scores, key=lambda rate: sign * scores[rate]), {}
    for label, factor in FACTORS.items():
        nearest = min(scores, key=lambda rate: abs(log(rate / best / factor)))
        if abs(log(nearest / best / factor)) < _NEAR:
            found[label] = sign * (scores[best] - scores[nearest])
    return found


def sensitivity(study: Study) -> Table:
    """Each loss is a mean over the settings on one scale whose grids reach that far."""
    groups: dict[tuple[str, str], list[tuple[str, dict[str, float]]]] = defaultdict(list)
    for regime in study.plan.regimes:
        name = study.plan.selects_by(regime)
        for method, scores in by_rate(study, regime).items():
            found = losses(scores, study.metric(regime, name).sign)
            groups[method, study.scale(regime, name)].append((regime, found))
    table = Table("sensitivity", ["Method", "Units", *FACTORS])
    for (method, units), members in groups.items():
        regime, entries = members[0][0], []
        for label in FACTORS:
            values = [each[label] for _, each in members if label in each]
            metric = study.metric(regime, study.plan.selects_by(regime))
            shown = score(fmean(values) if values else None, metric)
            share = f"{len(values)} of {numbers.count(len(members), 'setting')}"
            note = share * (0 < len(values) < len(members))
            entries.append(Entry(shown.text, shown.value, shown.style, note))
        if any(entry.value is not None for entry in entries):
            table.add(method, units, *entries)
    return table
