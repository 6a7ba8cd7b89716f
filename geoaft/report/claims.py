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
from geoaft.report.regime_map import UNJUDGED, RegimeMap, ahead, in_words, later_verdict, verdict_of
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


def gates(study: Study) -> Table:
    columns = ["Gate", "Regime", "Claim", "Metric", "Margin", "Verdict", _EXPLORATORY]
    columns += [
        "Holm p",
        "Holm p against",
        "Comparator",
        *numbers.interval_columns("Lead", study.claim_confidence),
        "Exploratory lead",
    ]
    table = Table("gates", [*columns, "Notes"], repeats=9)
    for gate in study.gates:
        first, metric = gate[0], study.metric(gate[0].regime, gate[0].metric)
        wording = f"{first.kind.replace('_', ' ')} of {first.method}"
        if first.kind == "regime_contrast":
            wording += f", against {study.title(study.reference(first) or '')}"
        for row in gate:
            table.add(
                first.gate,
                study.title(first.regime),
                wording,
                numbers.units(first.metric, metric),
                _margin(first, metric),
                verdict(first.verdict),
                text_of(first.exploratory_verdict),
                p_value(first.p_adjusted),
                p_value(first.p_reversed_adjusted),
                row.comparator,
                *_interval(row, metric),
                score(row.exploratory_estimate, metric, signed=True),
                notes(row),
            )
    return table


def advice(study: Study) -> Table:
    """What a new study would need, for each inconclusive gate."""
    columns = ["Claim", "Setting", "Limited by", "A new study could", "Seeds", "Test examples"]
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
    table = Table("comparisons", [*columns, "Margin", _EXPLORATORY, "Exploratory lead", "Notes"], 2)
    for regime, rows in study.comparisons.items():
        for row in rows:
            metric = study.metric(regime, row.metric)
            table.add(
                regime,
                row.method,
                row.comparator,
                "" if verdict_of(row) == UNJUDGED else verdict(in_words(verdict_of(row))),
                ahead(row),
                *_interval(row, metric),
                _margin(row, metric),
                later_verdict(row),
                score(row.exploratory_estimate, metric, signed=True),
                notes(row) if study.runs(regime, row.comparator) else "not registered here",
            )
    return table


def map_table(studies: Sequence[Study]) -> Table:
    columns = ["Study", "Regime", "Task", "Model", "Metric", "Method", "Comparator", "Role"]
    columns += ["Verdict", _EXPLORATORY, "Ahead", "Lead", "Lower", "Upper"]
    table = Table(
        "regime-map", [*columns, "Against all", "Exploratory, against all", "Strongest"], 2
    )
    for line in (line for study in studies for line in RegimeMap(study).lines):
        study, overall = line.study, line.overall
        planned = study.plan_with(line.regime).regimes[line.regime]
        for row in (tile.row for tile in line.tiles.values()):
            table.add(
                *(study.name, line.title, planned.setting.task, regimes.model_of(planned) or ""),
                *(study.units(line.regime, row.metric), row.method, row.comparator),
                study.role(row.comparator).title,
                *(in_words(verdict_of(row)), later_verdict(row), ahead(row)),
                *_interval(row, study.metric(line.regime, row.metric)),
                *(text_of(row.row_verdict), text_of(row.exploratory_row_verdict)),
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


def notes_of_map(study: Study, rows: Sequence[Row]) -> list[str]:
    """As the page gives them, with what an amendment found."""
    found = []
    for row in rows:
        lead = numbers.score(row.exploratory_estimate, study.metric(row.regime), signed=True)
        own = notes(row).text if study.runs(row.regime, row.comparator) else "not registered here"
        later = later_verdict(row) and f"exploratory: {later_verdict(row)}, at {lead}"
        found.append("; ".join(filter(None, (own, later))))
    return found


def notes(row: Row) -> Entry:
    """Of a row of the gates or of the map."""
    stored = in_words(text_of(row.stored_verdict))
    parts = (
        text_of(row.note),
        _SCOPES.get(getattr(row, "tested_over", ""), ""),
        "amended" * row.amended,
        "the two have identical scores" * row.identical,
        "neither learned more than the margin" * row.nothing_learned,
        stored and f"stored as {stored}, under earlier tests",
    )
    return Entry("; ".join(filter(None, parts)), style="flag")
