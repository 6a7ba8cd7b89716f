"""Tables of what was measured: scores, costs, choices, and the geometry that was learned."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from geoaft.report import numbers, regimes
from geoaft.report.programme import Reported
from geoaft.report.roles import role_of
from geoaft.report.summaries import CellSummary, Study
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
    """A row for each regime. Where each has a method of its own, those share a column."""
    plan, own = study.plan, study.own_methods
    methods = [m for m in study.methods_in(list(plan.regimes)) if m not in own.values()]
    units, *mixed = study.by_units()
    leading = ["Regime", "Metric"] if mixed else [f"Regime ({units})"]
    table = Table("scores", [*leading, *["Its own method"] * bool(own), *methods])
    for name, cells in study.cells.items():
        row = [cells.get(method) for method in [*([own[name]] if own else []), *methods]]
        means = [_mean(study, name, cell) if cell else number("", None) for cell in row]
        table.add(regimes.title(plan, name), *[study.units(name)] * bool(mixed), *means)
    return table


def ranking(study: Study) -> Table:
    columns = [
        "Regime",
        "Metric",
        "Method",
        *numbers.interval_columns("Mean", study.score_confidence),
    ]
    table = Table("ranking", [*columns, "Could be the best"], repeats=2)
    for row in (row for rows in list(study.ranked.values()) for row in rows.values()):
        standing = "not run" if pd.isna(row.mean) else "diverged"
        if not pd.isna(row.in_best_set):
            standing = "yes" if row.in_best_set else "no"
        table.add(
            *(study.title(row.regime), study.units(row.regime), row.method),
            *(score(value, study.metric(row.regime)) for value in (row.mean, row.lower, row.upper)),
            standing,
        )
    return table


def standings(study: Study, regime: str) -> Table:
    """One setting's methods, best first, with what each costs and what it chose."""
    costs = ["Parameters", "Seconds to train", "Peak memory, MB"]
    table = Table("standings", ["Method", "Test score", "Interval", *costs, "Chosen", "Flags"])
    ranked, cells, metric = study.ranked[regime], study.cells[regime], study.metric(regime)
    for cell in (cells[name] for name in dict.fromkeys([*ranked, *cells])):
        row, memory = ranked.get(cell.method), cell.costs["peak_memory_bytes"]
        ends = [numbers.score(row and getattr(row, end), metric) for end in ("lower", "upper")]
        table.add(
            Entry(cell.method, anchor=study.anchor(regime, cell.method)),
            _mean(study, regime, cell),
            number(numbers.interval(*ends), None),
            *(amount(cell.costs[name]) for name in ("trainable_parameters", "wall_seconds")),
            amount(memory and memory / 1e6),
            cell.choice,
            Entry("; ".join(_flags(cell)), style="flag"),
        )
    return table


def fits(study: Study) -> Table:
    columns = ["Regime", "Method", "Test mean", "SD over seeds", *COSTS.values(), "Frozen bytes"]
    table = Table("fits", [*columns, "Chosen on validation", "Flags"], 2)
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
    columns = ["Setting", "Method", "Quantity", "Teacher", "Learned", "Error"]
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
    table = Table("learned", ["Setting", "Method", *names], repeats=1)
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
    table = Table("theory", ["Setting", "Method", *_THEORY.values()])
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
    if cell.mean is None:
        return number("not run", None)
    return replace(
        score(cell.mean, study.metric(regime)), is_best=cell.method in study.best(regime)
    )


def _flags(cell: CellSummary) -> Iterator[str]:
    if cell.edges:
        yield f"at the grid's edge: {', '.join(cell.edges)}"
    if cell.diverged or cell.diverged_in_search:
        yield f"diverged: {cell.diverged} final and {cell.diverged_in_search} search fits"
