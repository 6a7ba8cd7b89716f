"""The findings in plain sentences. Each is a count of verdicts, so none can outrun them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from geoaft.gates.decisions import COMPARATOR_BETTER, METHOD_BETTER
from geoaft.report import growth, numbers
from geoaft.report.criteria import DEPENDENCE, criterion_of
from geoaft.report.regime_map import (
    EQUIVALENT,
    IDLE,
    INCONCLUSIVE,
    NOT_RUN,
    Line,
    RegimeMap,
    Tile,
    least_favourable,
)
from geoaft.report.roles import LORA, UNADAPTED, Role
from geoaft.report.summaries import Study

_NAMED = 3
_REST = {
    COMPARATOR_BETTER: "{0} is better in {1}{2}",
    EQUIVALENT: "{0} is equivalent in {1}",
    IDLE: "neither side learned in {1}",
    INCONCLUSIVE: "the data do not decide in {1}",
    NOT_RUN: "a comparison was not run in {1}",
}
Judged = list[tuple[Line, Tile]]


class Statement(NamedTuple):
    lead: str
    rest: str
    anchor: str


def findings(studies: Sequence[Study], found: RegimeMap) -> list[Statement]:
    judged = [(line, line.overall) for line in found.lines if line.overall]
    geometric = all(line.study.is_geometry(tile.row.method) for line, tile in judged)
    subject = "geometry" if geometric else "the mapped method"
    statements: list[Statement] = []
    for synthetic, place in ((False, "On natural tasks"), (True, "On synthetic teachers")):
        if group := [(line, tile) for line, tile in judged if line.synthetic == synthetic]:
            statements += _of_map(group, f"{place}, {subject}", synthetic)
    return [*statements, *_of_axes(studies), *_of_gates(studies)]


def _of_map(group: Judged, subject: str, synthetic: bool) -> Iterator[Statement]:
    if wins := _where(group, METHOD_BETTER):
        lead = f"{subject} beats every comparator in {_share(group)}{wins}."
    else:
        scope = f"any of {len(group)} regimes" if len(group) > 1 else "the one regime"
        lead = f"{subject} is not shown to beat every comparator in {scope}."
    rest, lora, base = _rest(group, "a comparator"), _under(group, LORA), _under(group, UNADAPTED)
    if synthetic and lora:
        rest += f" It beats LoRA in {_share(lora)} where both ran."
    if synthetic and len(group) > 1:
        rest += " A study maps one method, whatever the teacher."
    yield Statement(lead, rest.strip(), "map")
    if lora and not synthetic:
        more = f"It beats base in {_share(base)} whose map includes that." if base else ""
        rest = " ".join(filter(None, (_rest(lora, "LoRA"), _clearest(lora), more)))
        yield Statement(f"Against LoRA alone, it is better in {_share(lora)}.", rest, "map")


def _under(group: Judged, role: Role) -> Judged:
    found = ((line, [t for t in line.under(role) if t.registered]) for line, _ in group)
    return [(line, least_favourable(tiles)) for line, tiles in found if tiles]


def _share(group: Judged) -> str:
    wins = sum(tile.verdict == METHOD_BETTER for _, tile in group)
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


def _rest(group: Judged, other: str) -> str:
    counts = Counter(tile.verdict for _, tile in group)
    losses = _where(group, COMPARATOR_BETTER)
    parts = (
        form.format(other, counts[name], losses) for name, form in _REST.items() if counts[name]
    )
    text = numbers.listing(parts)
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _clearest(group: Judged) -> str:
    """The lead that is the most margins wide, which compares across metrics."""
    if not (wins := [pair for pair in group if pair[1].verdict == METHOD_BETTER]):
        return ""
    line, tile = max(wins, key=lambda pair: pair[1].row.estimate / pair[1].row.margin)
    metric, row = line.study.metric(line.regime), tile.row
    low, high = (numbers.brief(value, metric, row.margin) for value in (row.lower, row.upper))
    units = f"{'points of' if metric.fraction else 'in'} {row.metric}"
    interval = f"{line.study.confidence} interval {low} to {high}"
    return f"The widest lead is in {_name(line, group)}: {tile.lead} {units} ({interval})."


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
    if not (gates := [gate[0] for study in studies for gate in study.gates]):
        return
    failed = [gate.gate for gate in gates if gate.verdict == "failed"]
    lead = f"Of {numbers.count(len(gates), 'registered claim')} in all, {len(failed)} failed"
    names = list(dict.fromkeys(failed))  # a gate on a sweep is a claim in each of its regimes
    others = ", among others" * (len(names) > _NAMED)
    rest = f"The data rule out {numbers.listing(names[:_NAMED])}{others}." if failed else ""
    passed = sum(gate.verdict == "passed" for gate in gates)
    yield Statement(f"{lead} and {passed} passed.", rest, "claims")
