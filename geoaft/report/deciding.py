"""Each claim as a sentence, with the one comparison that decided it."""

from collections.abc import Sequence
from dataclasses import dataclass

from geoaft.gates.comparison import EXAMPLES, Comparison
from geoaft.gates.decisions import Claim, boundaries
from geoaft.gates.evidence import gather
from geoaft.report import numbers
from geoaft.report.strips import Strip
from geoaft.report.summaries import Row, Study

_VERBS = {
    "superiority": "beats",
    "non_inferiority": "is no worse than",
    "equivalence": "is equivalent to",
    "regime_contrast": "has a larger lead over",
}


@dataclass(frozen=True)
class Decided:
    row: Row
    """Of the deciding comparator."""
    others: list[Row]
    strip: Strip
    needs: str
    """What the lead had to be."""
    p_value: str
    evidence: str
    """The id of the comparator's scores, if they are on the page."""


def sentence(study: Study, gate: Sequence[Row]) -> str:
    first = gate[0]
    where = f"in {study.title(first.regime)}"
    if first.kind == "regime_contrast":
        where += f" than in {study.title(study.reference(first) or '')}"
    comparators = numbers.listing(row.comparator for row in gate)
    metric = "" if first.metric == "main metrics" else f" on {first.metric}"
    by = "by more than" if first.kind in ("superiority", "regime_contrast") else "to within"
    margin = numbers.margin(first.margin, study.metric(first.regime, first.metric))
    return f"{first.method} {_VERBS[first.kind]} {comparators}{metric} {where}" + (
        f", {by} {margin}" if first.margin else ""
    )


def scope(gate: Row) -> str:
    return "for these trained models" if gate.tested_over == EXAMPLES else "in a typical run"


def decided(study: Study, gate: Sequence[Row]) -> Decided:
    """A claim fails by its smallest p against it. Otherwise its largest p for it decides."""
    first, found = gate[0], _comparisons(study, gate[0])
    has_failed, metric = first.verdict == "failed", study.metric(first.regime, first.metric)

    def weakness(row: Row) -> tuple[float, float]:
        lead = numbers.or_zero(row.estimate)
        lead = -abs(lead) if row.kind == "equivalence" else lead
        if not has_failed:
            return -(row.p_comparator if row.p_comparator >= 0 else 2), lead
        difference = found.get(row.comparator, Comparison()).difference
        return Claim(row.kind, row.margin, [difference]).p_reversed() if difference else 1, lead

    row = min(gate, key=weakness)
    low, high = boundaries(row.kind, row.margin)
    shown = [
        f"{end * numbers.scale(metric):+.4g}".replace("-", "−") if end else "0"
        for end in (low, high)
    ]
    p = numbers.p_value(first.p_reversed_adjusted if has_failed else first.p_adjusted)
    regime = study.regimes_of(row.regime)[0]
    is_shown = regime == row.regime and row.comparator in study.cells.get(regime, ())
    return Decided(
        row,
        [each for each in gate if each is not row],
        Strip.of(row, found.get(row.comparator), (low, high)),
        f"above {shown[0]}" if high is None else f"between {shown[0]} and {shown[1]}",
        "" if p == numbers.ABSENT else f"p {'against' if has_failed else 'for'} the claim: {p}",
        study.anchor(regime, row.comparator) if is_shown else "",
    )


def _comparisons(study: Study, row: Row) -> dict[str, Comparison]:
    if (stored := study.stored_at(row.revision)) is None:
        return {}
    plan = stored.lock.current
    if (gate := plan.gates().get((row.gate, row.regime))) is None:
        return {}
    return gather(plan, stored.store, row.regime, gate).comparisons
