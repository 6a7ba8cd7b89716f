"""Tables of what was claimed and compared: gates, the map's evidence, kinds and axes."""

from collections.abc import Sequence

import pandas as pd

from geoaft.gates.advice import GROWTHS
from geoaft.gates.comparison import EXAMPLES, SEEDS
from geoaft.gates.kinds import Kind
from geoaft.gates.power import WANTED_POWER
from geoaft.measures import Metric
from geoaft.protocol.schema import MAX_SEEDS
from geoaft.report import numbers, regimes
from geoaft.report.regime_map import UNJUDGED, RegimeMap, ahead, verdict_of
from geoaft.report.summaries import Row, Study, text_of
from geoaft.report.table import Entry, Table, amount, number, p_value, score, verdict

_EXPLORATORY = "Exploratory verdict"
ADVICE = (
    f"These sizes give a new study about {WANTED_POWER:.0%} power, if the leads and their noise "
    "are truly as measured here. Both are uncertain, and a lead half as far from the margin needs "
    f"about four times as much. Out of reach means beyond {MAX_SEEDS:,} seeds and {GROWTHS[-1]} "
    "times the examples. Adding to this study would be exploratory, so register a new one."
)
_SCOPES = {
    EXAMPLES: "about these trained models only",
    SEEDS: "the test set's own noise is left out",
}
_VERBS = {
    "superiority": "beats",
    "non_inferiority": "is no worse than",
    "equivalence": "is equivalent to",
    "regime_contrast": "has a larger lead over",
}


def claim(study: Study, gate: Sequence[Row]) -> str:
    """A gate, as a sentence."""
    first = gate[0]
    where = f"in {study.title(first.regime)}"
    if first.kind == "regime_contrast":
        where += f" than in {study.title(study.reference(first) or '')}"
    comparators = numbers.listing(row.comparator for row in gate)
    return f"{first.method} {_VERBS[first.kind]} {comparators} on {first.metric} {where}"


def scope(gate: Row) -> str:
    """What a gate's claim is about."""
    return "for these trained models" if gate.tested_over == EXAMPLES else "in a typical run"


def gates(study: Study) -> Table:
    columns = ["Gate", "Regime", "Claim", "Metric", "Margin", "Verdict", _EXPLORATORY]
    columns += [
        "Holm p",
        "Comparator",
        *numbers.interval_columns("Lead", study.confidence),
        "Exploratory lead",
    ]
    table = Table("gates", [*columns, "Notes"], repeats=8)
    for gate in study.gates:
        first, metric = gate[0], study.metric(gate[0].regime, gate[0].metric)
        wording = f"{first.kind.replace('_', ' ')} of {first.method}"
        if first.kind == "regime_contrast":
            wording += f", against {study.title(study.reference(first) or '')}"
        for row in gate:
            table.add(
                Entry(first.gate, anchor=study.gate_anchor(gate) if row is first else ""),
                study.title(first.regime),
                wording,
                numbers.units(first.metric, metric),
                _margin(first, metric),
                verdict(first.verdict),
                text_of(first.exploratory_verdict),
                p_value(first.p_adjusted),
                row.comparator,
                *_interval(row, metric),
                score(row.exploratory_estimate, metric, signed=True),
                _notes(row, _SCOPES.get(row.tested_over, "")),
            )
    return table


def advice(study: Study) -> Table:
    """What a new study would need, for each inconclusive gate."""
    columns = ["Gate", "Regime", "Limited by", "A new study could", "Seeds", "Test examples"]
    table = Table("advice", columns)
    for gate in (rows[0] for rows in study.gates):
        if gate.verdict == "inconclusive" and text_of(gate.limited_by):
            outcome = "pass it" if gate.needed_for == "passed" else "rule it out"
            table.add(
                *(gate.gate, study.title(gate.regime), gate.limited_by),
                "do neither: out of reach" if pd.isna(gate.seeds_needed) else outcome,
                *map(amount, (gate.seeds_needed, gate.examples_needed)),
            )
    return table


def comparisons(study: Study) -> Table:
    """The evidence for each cell of the map."""
    confidence = study.map_confidence if study.is_mapped else study.confidence
    columns = [
        "Regime",
        "Method",
        "Comparator",
        "Verdict",
        "Ahead",
        *numbers.interval_columns("Lead", confidence),
    ]
    table = Table("comparisons", [*columns, "Margin", _EXPLORATORY, "Exploratory lead", "Notes"])
    for regime, rows in study.comparisons.items():
        metric = study.metric(regime)
        for row in rows:
            other = row.comparator if study.is_mapped else row.method
            table.add(
                regime,
                Entry(row.method, anchor=study.anchor(regime, other)),
                row.comparator,
                "" if verdict_of(row) == UNJUDGED else verdict(verdict_of(row)),
                ahead(row),
                *_interval(row, metric),
                _margin(row, metric),
                text_of(row.exploratory_verdict),
                score(row.exploratory_estimate, metric, signed=True),
                _notes(row) if study.runs(regime, row.comparator) else "not registered here",
            )
    return table


def map_table(found: RegimeMap) -> Table:
    columns = ["Study", "Regime", "Task", "Model", "Metric", "Method", "Comparator", "Role"]
    columns += ["Verdict", _EXPLORATORY, "Ahead", "Lead", "Lower", "Upper"]
    table = Table("regime-map", [*columns, "Against all", "Exploratory, against all", "Strongest"])
    for line in found.lines:
        study, planned, overall = line.study, line.plan.regimes[line.regime], line.overall
        for tile in line.tiles:
            table.add(
                *(study.name, line.title, planned.setting.task, regimes.model_of(planned) or ""),
                *(study.units(line.regime), tile.row.method, tile.row.comparator, tile.role.title),
                *(tile.verdict, text_of(tile.row.exploratory_verdict), ahead(tile.row)),
                *_interval(tile.row, study.metric(line.regime)),
                *(text_of(tile.row.row_verdict), text_of(tile.row.exploratory_row_verdict)),
                overall.row.comparator if overall else "",
            )
    return table


def kinds(study: Study) -> Table:
    columns = ["Regime", "Geometry", "Against", "Kind", "Lead over the best rung", "Holm p"]
    table = Table("kinds", [*columns, "Largest error", _EXPLORATORY], repeats=2)
    for row in study.kinds:
        error = numbers.ABSENT if row.error is None else f"{row.error:.1g}"
        lead = score(row.gap, study.metric(row.regime), signed=True)
        table.add(
            *(row.regime, row.method, row.against, verdict(row.kind)),
            *(lead, p_value(row.p_adjusted), number(error, row.error)),
            row.exploratory_verdict or "",
        )
    return table


def kinds_grid(study: Study) -> tuple[list[str], dict[tuple[str, str], dict[str, Kind]]]:
    """The families, and each regime's and geometry's kind against them."""
    rows: dict[tuple[str, str], dict[str, Kind]] = {}
    for row in study.kinds:
        rows.setdefault((row.regime, row.method), {})[row.against] = row
    return sorted({row.against for row in study.kinds}), rows


def axes(study: Study) -> Table:
    interval = numbers.interval_columns("Change in lead", study.confidence)
    table = Table("axes", ["Axis", "Metric", "Comparator", *interval, "Reading", "Notes"], 2)
    for growth in study.growths:
        found = growth.contrast
        table.add(
            *(growth.axis, numbers.units(found.metric, growth.metric), found.comparator),
            *_interval(found, growth.metric),
            *(growth.reading, found.note or ""),
        )
    return table


def _interval(row: Row, metric: Metric) -> list[Entry]:
    return [score(value, metric, signed=True) for value in (row.estimate, row.lower, row.upper)]


def _margin(row: Row, metric: Metric) -> Entry:
    shown = score(row.margin, metric)
    return shown if shown.value is None else number(numbers.margin(row.margin, metric), shown.value)


def _notes(row: Row, *more: str) -> Entry:
    stored = text_of(row.stored_verdict)
    notes = (
        text_of(row.note),
        *more,
        "amended" * row.amended,
        "the two have identical scores" * row.identical,
        "neither learned more than the margin" * row.nothing_learned,
        stored and f"stored as {stored}, under earlier tests",
    )
    return Entry("; ".join(filter(None, notes)), style="flag")
