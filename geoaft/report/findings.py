"""The findings in plain sentences. Each is a count of verdicts, so none can outrun them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from geoaft.gates.amendments import EXPLORATORY
from geoaft.gates.map_rule import (
    COMPARATOR_BETTER,
    DOES_NOT_PAY,
    EQUIVALENT,
    INCONCLUSIVE,
    METHOD_BETTER,
    NO_BETTER,
    NO_WORSE,
    NOT_RUN,
    OPEN,
    PAYS,
)
from geoaft.report import growth, numbers
from geoaft.report.criteria import DEPENDENCE, criterion_of
from geoaft.report.regime_map import IDLE, Line, RegimeMap, Tile, ahead, strongest
from geoaft.report.roles import LORA, UNADAPTED, Role
from geoaft.report.summaries import Study, text_of

_NAMED = 3
_ROWS = {DOES_NOT_PAY: "the data rule that out in {}", OPEN: "the question is open in {}"}
_CELLS = {
    NO_WORSE: "it is no worse in {}",
    EQUIVALENT: "the two are equivalent in {}",
    IDLE: "neither side learned in {}",
    NO_BETTER: "it is no better in {}",
    COMPARATOR_BETTER: "LoRA is better in {}",
    INCONCLUSIVE: "the data do not decide in {}",
    NOT_RUN: "the comparison was not run in {}",
}
Judged = list[tuple[Line, Tile]]


class Statement(NamedTuple):
    lead: str
    rest: str
    anchor: str


def findings(studies: Sequence[Study], found: RegimeMap) -> list[Statement]:
    rows: Judged = [(line, line.overall) for line in found.lines if line.overall]
    judged = [(line, tile) for line, tile in rows if tile.verdict != EXPLORATORY]
    geometric = all(line.study.is_geometry(tile.row.method) for line, tile in judged)
    subject = "geometry" if geometric else "the mapped method"
    statements: list[Statement] = []
    for synthetic, place in ((False, "On natural tasks"), (True, "On synthetic teachers")):
        if group := [(line, tile) for line, tile in judged if line.synthetic == synthetic]:
            statements += _of_map(group, f"{place}, {subject}", synthetic)
    return [*statements, *_of_axes(studies), *_of_gates(studies), *_of_amendments(studies, rows)]


def _of_map(group: Judged, subject: str, synthetic: bool) -> Iterator[Statement]:
    lead = f"{subject} beats every comparator in {_share(group, PAYS)}{_where(group, PAYS)}."
    rest = [_counted(group, _ROWS), _strongest(group)]
    if len(group) == 1 and (verdict := group[0][1].verdict) != PAYS:
        outcome = "does not beat" if verdict == DOES_NOT_PAY else "is not shown to beat"
        lead, rest = f"{subject} {outcome} every comparator in the one regime.", rest[1:]
    lora, base = _under(group, LORA), _under(group, UNADAPTED)
    if synthetic and lora:
        rest.append(f"It beats LoRA in {_share(lora)} where both ran.")
    if synthetic and len(group) > 1:
        rest.append("A study maps one method, whatever the teacher.")
    yield Statement(lead, " ".join(filter(None, rest)), "map")
    if lora and not synthetic:
        more = f"It beats base in {_share(base)} whose map includes that." if base else ""
        text = " ".join(filter(None, (_counted(lora, _CELLS), _widest(lora), more)))
        yield Statement(f"Against LoRA alone, it is better in {_share(lora)}.", text, "map")


def _under(group: Judged, role: Role) -> Judged:
    found = (
        (line, [t for t in line.under(role) if t.registered and t.verdict != EXPLORATORY])
        for line, _ in group
    )
    return [(line, strongest(tiles)) for line, tiles in found if tiles]


def _share(group: Judged, verdict: str = METHOD_BETTER) -> str:
    wins = sum(tile.verdict == verdict for _, tile in group)
    return f"{wins or 'none'} of {numbers.count(len(group), 'regime')}"


def _name(line: Line, group: Judged) -> str:
    """A regime's title, after its study's name unless that adds nothing."""
    alone = all(other.study is line.study for other, _ in group)
    plain = alone or line.title.startswith(line.study.name)
    return line.title if plain else f"{line.study.name} / {line.title}"


def _where(group: Judged, verdict: str) -> str:
    """The regimes that have this verdict or, if they are many, their studies."""
    lines = [line for line, tile in group if tile.verdict == verdict]
    studies = Counter(line.study.name for line in lines).most_common()
    if len(lines) > _NAMED and len(studies) > 1:
        return f" ({', '.join(f'{count} in {name}' for name, count in studies)})"
    names = [_name(line, group) for line in lines[:_NAMED]] + ["others"] * (len(lines) > _NAMED)
    return f" ({'; '.join(names)})" if lines else ""


def _counted(group: Judged, forms: dict[str, str]) -> str:
    counts = Counter(tile.verdict for _, tile in group)
    text = numbers.listing(
        form.format(counts[name]) for name, form in forms.items() if counts[name]
    )
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _strongest(group: Judged) -> str:
    """Who the method's rivals are, and how often the intervals put either side ahead."""
    if not (tiles := [tile for _, tile in group if not pd.isna(tile.row.estimate)]):
        return ""
    if len(group) == 1:
        return f"Its lead over the strongest, {tiles[0].row.comparator}, is {_lead(*group[0])}."
    name, times = Counter(tile.row.comparator for tile in tiles).most_common(1)[0]
    behind = sum(any(ahead(t.row) == t.row.comparator for t in line.tiles) for line, _ in group)
    return (
        f"The strongest comparator is most often {name} ({numbers.count(times, 'regime')}), "
        f"and some comparator is shown to be ahead in {behind or 'none'}."
    )


def _widest(group: Judged) -> str:
    """The lead that is the most margins wide, which compares across metrics."""
    if not (wins := [pair for pair in group if pair[1].verdict == METHOD_BETTER]):
        return ""
    line, tile = max(wins, key=lambda pair: pair[1].row.estimate / pair[1].row.margin)
    text = f"The widest lead is in {_name(line, group)}: {_lead(line, tile)}"
    if (best := line.overall) is None or best.row.comparator == tile.row.comparator:
        return f"{text}."
    rival = f"over the strongest comparator there, {best.row.comparator}"
    return f"{text}; {rival}, it is {_lead(line, best)}."


def _lead(line: Line, tile: Tile) -> str:
    metric, row = line.study.metric(line.regime), tile.row
    low, high = (numbers.brief(value, metric, row.margin) for value in (row.lower, row.upper))
    units = f"{'points of' if metric.fraction else 'in'} {row.metric}"
    interval = f" ({line.study.map_confidence} interval {low} to {high})"
    return f"{tile.lead} {units}{'' if pd.isna(row.lower) else interval}"


def _of_axes(studies: Sequence[Study]) -> Iterator[Statement]:
    gates = [g[0].verdict for s in studies for g in s.gates if criterion_of(s, g) == DEPENDENCE]
    axes = [axis for study in studies for axis in growth.against_lora(study.growths)]
    counts = Counter(axis.reading for axis in axes)
    swept = f"{len(axes)} swept {'axis' if len(axes) == 1 else 'axes'}"
    described = (
        f"By unadjusted intervals on the main metrics, the lead over LoRA grows with the "
        f"constraint on {counts[growth.GROWS]} of {swept}, "
        f"and shrinks on {counts[growth.SHRINKS]}."
    )
    if gates:
        claims = numbers.count(len(gates), "registered claim")
        lead = f"Of {claims} that the lead depends on the regime, {gates.count('passed')} passed."
        yield Statement(lead, described if axes else "", "constraints" if axes else "claims")
    elif axes:
        yield Statement("No registered claim tests regime dependence.", described, "constraints")


def _of_gates(studies: Sequence[Study]) -> Iterator[Statement]:
    if not (
        gates := [g[0] for study in studies for g in study.gates if g[0].verdict != EXPLORATORY]
    ):
        return
    failed = [gate.gate for gate in gates if gate.verdict == "failed"]
    claims = numbers.count(len(gates), "registered claim")
    about = "" if any(study.has_one_seed for study in studies) else " about a typical run"
    lead = f"Of {claims}{about}, {len(failed)} failed"
    names = list(dict.fromkeys(failed))  # a gate on a sweep is a claim in each of its regimes
    others = ", among others" * (len(names) > _NAMED)
    rest = f"The data rule out {numbers.listing(names[:_NAMED])}{others}." if failed else ""
    passed = sum(gate.verdict == "passed" for gate in gates)
    yield Statement(f"{lead} and {passed} passed.", rest, "claims")


def _of_amendments(studies: Sequence[Study], rows: Judged) -> Iterator[Statement]:
    if not (names := [study.name for study in studies if study.is_exploratory]):
        return
    gates = [text_of(gate[0].exploratory_verdict) for study in studies for gate in study.gates]
    later = [text for _, tile in rows if (text := text_of(tile.row.exploratory_row_verdict))]
    parts = [f"the amended gates give {numbers.tally(gates)}"] * any(gates)
    if later:
        amended = numbers.count(len(later), "amended row")
        parts.append(f"the method pays in {later.count(PAYS) or 'none'} of the map's {amended}")
    rest = (
        f"As exploratory results, counted nowhere above, {numbers.listing(parts)}." if parts else ""
    )
    verb = "was" if len(names) == 1 else "were"
    amended = f"{numbers.listing(names, 4)} {verb} amended after test scores existed"
    lead = f"{amended}, so the first verdicts stand."
    yield Statement(lead, rest, "claims")
