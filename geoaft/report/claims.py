"""Tables of what was claimed and compared: gates, the map's evidence, kinds and axes."""

from collections.abc import Sequence

from geoaft.measures import Metric
from geoaft.report import numbers, regimes
from geoaft.report.regime_map import UNJUDGED, RegimeMap, verdict_of
from geoaft.report.summaries import Row, Study
from geoaft.report.table import Entry, Table, number, p_value, score, verdict

_VERBS = {
    "superiority": "beats",
    "non_inferiority": "is no worse than",
    "equivalence": "is equivalent to",
    "regime_contrast": "has a larger lead over",
}


def claim(study: Study, gate: Sequence[Row]) -> str:
    """A gate, as a sentence."""
    first = gate[0]
    where = f"in {regimes.title(study.plan, first.regime)}"
    if first.kind == "regime_contrast":
        where += f" than in {regimes.title(study.plan, study.reference(first) or '')}"
    comparators = numbers.listing(row.comparator for row in gate)
    return f"{first.method} {_VERBS[first.kind]} {comparators} on {first.metric} {where}"


def gates(study: Study) -> Table:
    columns = ["Gate", "Regime", "Claim", "Metric", "Margin", "Verdict", "Holm p", "Comparator"]
    table = Table("gates", [*columns, *_interval_columns(study), "Notes"], repeats=7)
    for gate in study.gates:
        first, metric = gate[0], study.metric(gate[0].regime, gate[0].metric)
        wording = f"{first.kind.replace('_', ' ')} of {first.method}"
        if first.kind == "regime_contrast":
            wording += f", against {regimes.title(study.plan, study.reference(first) or '')}"
        for row in gate:
            table.add(
                Entry(first.gate, anchor=study.gate_anchor(gate) if row is first else ""),
                regimes.title(study.plan, first.regime),
                wording,
                numbers.units(first.metric, metric),
                score(first.margin, metric),
                verdict(first.verdict),
                p_value(first.p_adjusted),
                row.comparator,
                *_interval(row, metric),
                _notes(row, _amendment(row)),
            )
    return table


def comparisons(study: Study) -> Table:
    """The evidence for each cell of the map."""
    columns = ["Regime", "Method", "Comparator", "Verdict", *_interval_columns(study)]
    table = Table("comparisons", [*columns, "Margin", "Holm p", "Notes"])
    for regime, rows in study.comparisons.items():
        metric = study.metric(regime)
        for row in rows:
            other = row.comparator if study.plan.protocol.map else row.method
            registered = row.comparator in study.cells[regime]
            table.add(
                regime,
                Entry(row.method, anchor=study.anchor(regime, other)),
                row.comparator,
                "" if verdict_of(row) == UNJUDGED else verdict(verdict_of(row)),
                *_interval(row, metric),
                score(row.margin, metric),
                p_value(row.p_adjusted),
                _notes(row, "amended" * row.amended) if registered else "not registered here",
            )
    return table


def map_table(found: RegimeMap) -> Table:
    columns = ["Study", "Regime", "Task", "Model", "Metric", "Method", "Comparator", "Role"]
    table = Table("regime-map", [*columns, "Verdict", "Lead", "Lower", "Upper", "Against all"])
    for line in found.lines:
        study, planned = line.study, line.study.plan.regimes[line.regime]
        for tile in line.tiles:
            table.add(
                *(study.name, line.title, planned.setting.task, regimes.model_of(planned) or ""),
                *(study.units(line.regime), tile.row.method, tile.row.comparator, tile.role.title),
                tile.verdict,
                *_interval(tile.row, study.metric(line.regime)),
                line.overall.verdict if line.overall else "",
            )
    return table


def kinds(study: Study) -> Table:
    columns = ["Regime", "Geometry", "Against", "Kind", "Lead over the best rung", "Holm p"]
    table = Table("kinds", [*columns, "Largest error"], repeats=2)
    for row in study.kinds:
        error = numbers.ABSENT if row.error is None else f"{row.error:.1g}"
        lead = score(row.gap, study.metric(row.regime), signed=True)
        table.add(
            *(row.regime, row.method, row.against, verdict(row.kind)),
            *(lead, p_value(row.p_adjusted), number(error, row.error)),
        )
    return table


def axes(study: Study) -> Table:
    interval = ["Change in lead", *_interval_columns(study)[1:]]
    table = Table("axes", ["Axis", "Metric", "Comparator", *interval, "Reading", "Notes"], 2)
    for growth in study.growths:
        found = growth.contrast
        table.add(
            *(growth.axis, numbers.units(found.metric, growth.metric), found.comparator),
            *_interval(found, growth.metric),
            *(growth.reading, found.note or ""),
        )
    return table


def _interval_columns(study: Study) -> list[str]:
    return ["Lead", f"Lower {study.confidence}", f"Upper {study.confidence}"]


def _interval(row: Row, metric: Metric) -> list[Entry]:
    return [score(value, metric, signed=True) for value in (row.estimate, row.lower, row.upper)]


def _amendment(row: Row) -> str:
    if not row.amended:
        return ""
    if isinstance(row.original_verdict, str):
        return f"amended; originally {row.original_verdict}"
    return "amended; the original verdict cannot be computed from this store"


def _notes(row: Row, amendment: str) -> Entry:
    idle = "neither learned more than the margin" * row.nothing_learned
    notes = (row.note if isinstance(row.note, str) else "", amendment, idle)
    return Entry("; ".join(filter(None, notes)), style="flag")
