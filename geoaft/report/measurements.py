"""Tables of what was measured: scores, costs, choices, and the geometry that was learned."""

from collections.abc import Iterator

import pandas as pd

from geoaft.report import numbers, regimes
from geoaft.report.programme import Reported
from geoaft.report.roles import role_of
from geoaft.report.summaries import CellSummary, Row, Study
from geoaft.report.table import Entry, Table, amount, number, score

COSTS = {
    "trainable_parameters": "Parameters",
    "stored_bytes": "Stored bytes",
    "wall_seconds": "Seconds per fit",
    "throughput": "Examples per second",
    "peak_memory_bytes": "Peak bytes",
}
_THEORY = {
    "change_rank": "Rank of the change in scores",
    "line_rank": "Its rank for points on a line",
    "beyond_bilinear": "Share of its norm beyond bilinear",
    "beyond_key_bias": "Beyond bilinear + key bias",
    "value_share": "Share of attention change that narrow values carry",
    "beyond_values": "Share of output change that retrained values cannot give",
}
_ELSEWHERE = {*_THEORY, "compile_error", "compiled_width", "frozen_bytes"}


def scores(study: Study) -> Table:
    """A row for each regime. Where each has a geometry of its own, those share a column."""
    plan, names = study.plan, list(study.plan.regimes)
    own = {name: study.subject(name) for name in names}
    shared = len(set(own.values())) == len(names) > 1 and all(
        sum(method in cells for cells in study.cells.values()) == 1 for method in own.values()
    )
    methods = [m for m in study.methods_in(names) if not (shared and m in own.values())]
    units, *mixed = study.by_units()
    leading = ["Regime", "Metric"] if mixed else [f"Regime ({units})"]
    table = Table("scores", [*leading, *["Its own geometry"] * shared, *methods])
    for name, cells in study.cells.items():
        row = [cells.get(method) for method in [*[own[name]] * shared, *methods]]
        means = [_mean(study, name, cell) if cell else number("", None) for cell in row]
        table.add(regimes.title(plan, name), *[study.units(name)] * bool(mixed), *means)
    return table


def ranking(study: Study) -> Table:
    confidence = f"{100 - 100 * study.plan.protocol.statistics.alpha:g}%"
    columns = ["Regime", "Metric", "Method", *numbers.interval_columns("Mean", confidence)]
    table = Table("ranking", [*columns, "Could be the best"], repeats=2)
    rows: list[Row] = list(study.results.ranking.itertuples())
    for row in (row for row in rows if row.regime in study.plan.regimes):
        standing = "not run" if pd.isna(row.mean) else "diverged"
        if not pd.isna(row.in_best_set):
            standing = "yes" if row.in_best_set else "no"
        table.add(
            *(study.title(row.regime), study.units(row.regime), row.method),
            *(score(value, study.metric(row.regime)) for value in (row.mean, row.lower, row.upper)),
            Entry(standing, style="verdict passed" * (standing == "yes")),
        )
    return table


def fits(study: Study) -> Table:
    columns = ["Regime", "Method", "Test mean", "SD over seeds", *COSTS.values(), "Frozen bytes"]
    table = Table("fits", [*columns, "Chosen on validation", "Flags"])
    for regime, cell in _cells(study):
        seeds = cell.by_seed
        spread = None if seeds is None or len(seeds) < 2 else seeds.std(ddof=1)
        table.add(
            *(regime, cell.method, _mean(study, regime, cell), score(spread, study.metric(regime))),
            *(amount(cell.costs[name]) for name in COSTS),
            amount(cell.learned.get("frozen_bytes")),
            cell.choice,
            Entry("; ".join(_flags(cell)), style="flag"),
        )
    return table


def truths(study: Study) -> Table:
    """What a fit learned, wherever its teacher has the same quantity."""
    columns = ["Regime", "Method", "Quantity", "Teacher", "Learned", "Error"]
    table = Table("truths", columns, repeats=2)
    for regime, cell in _cells(study):
        teacher = study.plan.regimes[regime].setting.options.get("teacher") or {}
        for key, error in cell.learned.items():
            if (name := key.removesuffix("_error")) != key and key not in _ELSEWHERE:
                truth = teacher.get(name) if isinstance(teacher.get(name), int | float) else None
                values = map(amount, (truth, cell.learned.get(name), error))
                table.add(regime, cell.method, name, *values)
    return table


def learned(study: Study) -> Table:
    cells = list(_cells(study))
    found = {name for _, cell in cells for name in cell.learned if not name.endswith("_error")}
    names = sorted(found - _ELSEWHERE)
    table = Table("learned", ["Regime", "Method", *names], repeats=1)
    for regime, cell in cells:
        own = cell.learned.keys() & names
        if own and (study.is_geometry(cell.method) or own != {"residual_ratio"}):
            table.add(regime, cell.method, *(amount(cell.learned.get(name)) for name in names))
    return table


def theory(study: Study) -> Table:
    """The classified geometries, and the bilinear methods beside the first of them."""
    rule = study.plan.protocol.kinds
    pairs = list(dict.fromkeys((row.regime, row.method) for row in study.kinds))
    ladders = [] if rule is None else [*rule.against.values()]
    bilinear = [m for each in ladders if each.exact == "beyond_bilinear" for m in each.methods]
    table = Table("theory", ["Regime", "Method", *_THEORY.values()])
    for regime, method in pairs + [(regime, m) for regime, _ in pairs[:1] for m in bilinear]:
        if (cell := study.cells.get(regime, {}).get(method)) and "line_rank" in cell.learned:
            table.add(regime, method, *(amount(cell.learned.get(name)) for name in _THEORY))
    return table


def beside_authors(study: Study, reported: Reported) -> Table:
    """The lead of the geometry that matches each teacher, as a range over the authors' teachers."""
    plan = study.plan
    leads: dict[str, list[float]] = {}
    for regime, cells in study.cells.items():
        family = (plan.regimes[regime].setting.options.get("teacher") or {}).get("family")
        uses = (("method", "geoaft"), ("family", family))
        own = next((c.mean for c in cells.values() if plan.methods[c.method].uses == uses), None)
        if family not in reported.teachers or own is None:
            continue
        for cell in cells.values():
            if plan.methods[cell.method].kind in reported.leads and cell.mean is not None:
                leads.setdefault(cell.method, []).append(own - cell.mean)
    table = Table("authors", ["Lead over", "Reported by the authors", "Our method", "Ours"], 2)
    for method, ours in leads.items():
        theirs = reported.leads[plan.methods[method].kind]
        spans = (f"{100 * min(x):z.1f} to {100 * max(x):z.1f}" for x in (theirs, ours))
        table.add(role_of(plan, method).title, next(spans), method, next(spans))
    return table


def _cells(study: Study) -> Iterator[tuple[str, CellSummary]]:
    return ((regime, cell) for regime, cells in study.cells.items() for cell in cells.values())


def _mean(study: Study, regime: str, cell: CellSummary) -> Entry:
    return number("not run", None) if cell.mean is None else score(cell.mean, study.metric(regime))


def _flags(cell: CellSummary) -> Iterator[str]:
    if cell.edges:
        yield f"at the grid's edge: {', '.join(cell.edges)}"
    if cell.diverged or cell.diverged_in_search:
        yield f"diverged: {cell.diverged} final and {cell.diverged_in_search} search fits"
