"""The table that a paper prints: methods by settings, with intervals, sizes and the best set."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import pandas as pd

from geoaft.gates.comparison import averaged_by, final_scores
from geoaft.gates.pooling import Part, pooled
from geoaft.gates.statistics import is_testable
from geoaft.protocol.pooling import IN_THE_DATAS_UNITS
from geoaft.report import numbers, regimes
from geoaft.report.summaries import Study
from geoaft.report.table import Entry, Table, number

_MOST_COLUMNS = 6
_OWN = "each setting's own method"


def paper_tables(study: Study) -> Iterator[Table]:
    parts = ((title, names) for title, group in groups(study) for names in _columns(group))
    for count, (title, names) in enumerate(parts, 1):
        yield _table(study, title, names, "results" + f"-{count}" * (count > 1))


def groups(study: Study) -> list[tuple[str, list[str]]]:
    """Settings on one scale: by the level of a sweep or by data set, whichever gives fewer."""
    plan = study.plan

    def by(label: Callable[[str], str]) -> list[tuple[str, list[str]]]:
        found: dict[tuple[str, str], list[str]] = {}
        for name in plan.regimes:
            found.setdefault((label(name), study.scale(name)), []).append(name)
        return [(title, names) for (title, _), names in found.items()]

    def by_level(name: str) -> str:
        return regimes.constraint(plan, name)

    def by_data(name: str) -> str:
        return plan.regimes[name].setting.stem if regimes.swept(plan, name) else ""

    return min(by(by_level), by(by_data), key=len)


def _columns(names: list[str]) -> list[list[str]]:
    parts = -(-len(names) // _MOST_COLUMNS)
    return numbers.chunks(names, -(-len(names) // parts))


def _table(study: Study, title: str, names: list[str], table_name: str) -> Table:
    rows = _rows(study, names)
    sign, has_mean = study.metric(names[0]).sign, _can_average(study, names)
    everywhere = {label: own for label, own in rows.items() if len(own) == len(names)}
    means = {label: _pooled(study, own) for label, own in everywhere.items()} if has_mean else {}
    columns = [
        f"Method ({title})" if title else "Method",
        "Parameters",
        *(_heading(study, name, names) for name in names),
    ]
    table = Table(table_name, columns + ["Mean"] * has_mean)

    def standing(label: str) -> tuple[bool, float]:
        if (mean := means.get(label)) and mean.value is not None:
            return False, -sign * round(mean.value, 9)
        ranks = [[*study.ranked[r], m].index(m) for r, m in rows[label].items()]
        return True, sum(ranks) / len(ranks)

    for label in sorted(rows, key=standing):
        own = rows[label]
        link = "" if label == _OWN else study.method_anchor(label)
        cells = [_score(study, name, own[name]) if name in own else Entry("") for name in names]
        mean = [means.get(label) or Entry("")] * has_mean
        table.add(Entry(label, link=link), _parameters(study, own), *cells, *mean)
    return table


def _can_average(study: Study, names: list[str]) -> bool:
    """An error in the data's own units cannot be averaged over data sets."""
    planned = [study.plan.regimes[name] for name in names]
    is_one_set = len({regime.setting.stem for regime in planned}) == 1
    return len(names) > 1 and (is_one_set or planned[0].main_metric not in IN_THE_DATAS_UNITS)


def _rows(study: Study, names: list[str]) -> dict[str, dict[str, str]]:
    """By label, its method in each setting. Where each has a method of its own, they share one."""
    own = study.own_methods
    rows = {_OWN: {name: own[name] for name in names}} if own else {}
    for method in study.methods_in(names):
        if method not in own.values():
            rows[method] = {name: method for name in names if method in study.cells[name]}
    return rows


def _heading(study: Study, name: str, names: list[str]) -> str:
    plan = study.plan
    stems = {plan.regimes[each].setting.stem for each in names}
    levels = {regimes.constraint(plan, each) for each in names}
    title = study.title(name)
    if len(levels) == 1:
        title = plan.regimes[name].setting.stem
    elif len(stems) == 1:
        title = regimes.constraint(plan, name)
    return f"{title} ({plan.regimes[name].main_metric})"


def _parameters(study: Study, own: dict[str, str]) -> Entry:
    counts = [study.cells[r][m].costs["trainable_parameters"] for r, m in own.items()]
    if not (known := [count for count in counts if count is not None]):
        return Entry("")
    return number("–".join(dict.fromkeys(map(numbers.size, (min(known), max(known))))), max(known))


def _score(study: Study, regime: str, method: str) -> Entry:
    if (row := study.ranked[regime].get(method)) is None or study.cells[regime][
        method
    ].mean is None:
        return number("not run", None)
    shown = _entry(study, regime, row.mean, row.lower, row.upper, method in study.best(regime))
    return replace(shown, note="diverged") if pd.isna(row.in_best_set) else shown


def _pooled(study: Study, own: dict[str, str]) -> Entry | None:
    """With equal weights. Settings that share a test set are averaged example by example."""
    plan, parts = study.plan, []
    for name, method in own.items():
        regime = plan.regimes[name]
        scores = final_scores(plan, study.results.store, name, method, regime.main_metric)
        if scores is None:
            return None
        scores = scores.reshape(len(scores), -1).mean(1) if regime.design == "redrawn" else scores
        part = Part(scores, is_jackknifed=bool(regime.metrics[regime.main_metric].aggregation))
        parts.append(((regime.setting.data.test_digest, scores.shape), part))
    mean = sum(study.cells[r][m].mean or 0 for r, m in own.items()) / len(own)
    lower = upper = None
    if all(is_testable(part.scores) for _, part in parts):
        lower, upper = pooled(averaged_by(parts)).interval(plan.protocol.statistics.alpha / 2)
    return _entry(study, next(iter(own)), mean, lower, upper, False)


def _entry(
    study: Study, regime: str, mean: float, lower: float | None, upper: float | None, is_best: bool
) -> Entry:
    metric = study.metric(regime)
    interval = numbers.interval(*(numbers.rounded(end, metric) for end in (lower, upper)))
    return Entry(
        numbers.rounded(mean, metric), mean * numbers.scale(metric), "n", interval, is_best
    )
