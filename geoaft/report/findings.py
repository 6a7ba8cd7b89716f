"""The answer in plain sentences. Each is a count of verdicts, so none can outrun them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from geoaft.gates.amendments import EXPLORATORY
from geoaft.gates.map_rule import DOES_NOT_PAY, METHOD_BETTER, OPEN, PAYS
from geoaft.report import deciding, numbers, overview, regimes
from geoaft.report.overview import Setting
from geoaft.report.regime_map import Tile, ahead, line_of, strongest
from geoaft.report.roles import LORA
from geoaft.report.summaries import Study, text_of

_NAMED = 3
_OUTCOMES = {"passed": "Shown", "failed": "Ruled out", "inconclusive": "Undecided"}
Judged = list[tuple[Setting, Tile]]


class Statement(NamedTuple):
    lead: str
    rest: str


def findings(studies: Sequence[Study]) -> list[Statement]:
    """The first is the headline."""
    settings = [each for study in studies for each in overview.settings(study)]
    rows = [(each, each.overall) for each in settings if each.overall]
    judged: Judged = [(each, tile) for each, tile in rows if _counts(tile)]
    statements = list(_of_map(judged)) if judged else list(_of_best(settings))
    claims = list(_of_claims(studies))
    ordered = statements + claims if judged else claims + statements
    return [*ordered, *_of_amendments(studies, rows)]


def _counts(tile: Tile) -> bool:
    return tile.verdict != EXPLORATORY and not pd.isna(tile.row.estimate)


def _of_map(judged: Judged) -> Iterator[Statement]:
    places: dict[str, Judged] = {}
    for setting, tile in judged:
        places.setdefault(_place(setting), []).append((setting, tile))
    real = [pair for pair in judged if _place(pair[0]) != regimes.GENERATED] or judged
    subject, noun = (
        overview.subject([setting for setting, _ in judged]),
        "real-data setting" if len(real) < len(judged) else "setting",
    )
    counts = Counter(tile.verdict for _, tile in real)
    if len(real) == 1:
        (setting, tile), *_ = real
        outcome = {DOES_NOT_PAY: "did not beat", OPEN: "was not shown to beat"}
        by = " by the margin" * (ahead(tile.row) == tile.row.method)
        # A method that is no comparator may be better still, so a win claims only those.
        lead = f"{subject} beat every comparator in {setting.title}."
        if tile.verdict != PAYS:
            verb = outcome[tile.verdict]
            lead = f"{subject} {verb} the best alternative{by} in {setting.title}."
        yield Statement(lead, f"{_lead(setting, tile)} {_gains(real)}".strip())
    else:
        settings = numbers.count(len(real), noun)
        lead = f"In none of {settings} did {subject} beat the best alternative."
        if counts[PAYS]:
            lead = f"{subject} beat every comparator in {counts[PAYS]} of {settings}."
        details = [_gains(real), _rivals(real)] * (len(places) == 1)
        yield Statement(lead, " ".join(filter(None, _where(real) + _otherwise(counts) + details)))
    for place in (place for place in regimes.PLACES if place in places and len(places) > 1):
        group = places[place]
        wins = sum(tile.verdict == PAYS for _, tile in group)
        won = f"wins in {wins or 'none'} of {len(group)} settings"
        if len(group) == 1:
            won = f"{'wins' if wins else 'is not shown to win'} in {group[0][0].title}"
        lead = f"{place}, it {won}."
        yield Statement(lead, f"{_gains(group)} {_rivals(group)}".strip())


def _place(setting: Setting) -> str:
    return regimes.place(setting.study.plan_with(setting.regime).regimes[setting.regime])


def _where(group: Judged) -> list[str]:
    if not (wins := [setting for setting, tile in group if tile.verdict == PAYS]):
        return []
    is_alone = len({setting.study.name for setting, _ in group}) == 1
    names = [each.title if is_alone else f"{each.study.name} / {each.title}" for each in wins]
    more = [f"{len(names) - _NAMED} more"] * (len(names) > _NAMED)
    return [f"It wins in {'; '.join(names[:_NAMED] + more)}."]


def _otherwise(counts: Counter[str]) -> list[str]:
    forms = {DOES_NOT_PAY: "rule out a win by the margin in {}", OPEN: "leave {} open"}
    parts = [form.format(counts[name]) for name, form in forms.items() if counts[name]]
    return [f"The data {' and '.join(parts)}."] if parts else []


def _rivals(group: Judged) -> str:
    """How it stands against LoRA, and against the strongest comparator."""
    tiles = [tile for _, tile in group]
    name, times = Counter(tile.row.comparator for tile in tiles).most_common(1)[0]
    behind = sum(ahead(tile.row) == tile.row.comparator for tile in tiles)
    rival = name if times == len(tiles) else f"most often {name}"
    return (
        f"{_against_lora(group)} Its strongest comparator, {rival}, is clearly ahead of it in "
        f"{_share(behind, len(group))}."
    ).strip()


def _gains(group: Judged) -> str:
    if not (gains := [setting.gain.is_shown for setting, _ in group if setting.gain]):
        return ""
    if len(group) == 1:
        return f"It {'clearly improves' if gains[0] else 'is not shown to improve'} on base."
    if not any(gains):
        return "It is not shown to improve on the unadapted model."
    return f"It clearly improves on the unadapted model in {_share(sum(gains), len(gains))}."


def _share(some: int, every: int) -> str:
    return "none" if not some else f"all {every}" if some == every > 1 else f"{some} of {every}"


def _against_lora(group: Judged) -> str:
    tiles = []
    for setting, _ in group:
        line, study = line_of(setting.study, setting.regime), setting.study
        own = [t for name, t in line.tiles.items() if study.role(name) is LORA] if line else []
        if own := [tile for tile in own if _counts(tile)]:
            tiles.append(strongest(own))
    wins = sum(tile.verdict == METHOD_BETTER for tile in tiles)
    if not wins:
        return "It never beats the strongest LoRA." if tiles else ""
    return f"It beats LoRA in {_share(wins, len(tiles))}."


def _lead(setting: Setting, tile: Tile) -> str:
    metric, row = setting.study.metric(setting.regime, tile.row.metric), tile.row
    low, high = (numbers.brief(value, metric, row.margin) for value in (row.lower, row.upper))
    units = f"{'points of' if metric.fraction else 'in'} {row.metric}"
    interval = f" ({setting.study.map_confidence} interval {low} to {high})"
    interval *= not pd.isna(row.lower)
    return (
        f"Its lead over the strongest, {row.comparator}, is {tile.lead} {units}{interval}, "
        f"and a win takes more than {numbers.margin(row.margin, metric)}."
    )


def _of_best(settings: list[Setting]) -> Iterator[Statement]:
    sets = [best for each in settings if (best := each.study.best(each.regime))]
    if len(sets) == 1:
        (first, *others), own = sets[0], next(s for s in settings if s.study.best(s.regime))
        rest = f"{numbers.listing(others, 4)} could also be the best." if others else ""
        rivals = [row for name, row in own.study.ranked[own.regime].items() if name != first]
        if rivals and not others and not any(pd.isna(row.in_best_set) for row in rivals):
            rest = "It beats every other method."
        where = f" in {own.title}" * (len(settings) > 1)
        yield Statement(f"{first} has the best mean score{where}.", rest)
    elif sets:
        counts = Counter(name for best in sets for name in best).most_common(_NAMED)
        (name, times), others = counts[0], [f"{name} in {times}" for name, times in counts[1:]]
        rest = f"So could {numbers.listing(others)}." if others else ""
        yield Statement(f"{name} could be the best in {times} of {len(sets)} settings.", rest)


def _of_claims(studies: Sequence[Study]) -> Iterator[Statement]:
    gates = [(s, g) for s in studies for g in s.gates if g[0].verdict != EXPLORATORY]
    if len(gates) > _NAMED:
        counts = Counter(gate[0].verdict for _, gate in gates)
        about = "" if any(study.has_one_seed for study in studies) else " about a typical run"
        lead = f"Of {len(gates)} registered claims{about}, {counts['passed']} passed"
        left = len(gates) - counts["passed"] - counts["failed"]
        rest = f"The data do not decide the other {left}." if left else ""
        yield Statement(f"{lead} and {counts['failed']} failed.", rest)
        return
    for study, gate in gates:
        outcome = _OUTCOMES.get(gate[0].verdict, gate[0].verdict.capitalize())
        claim = f"{deciding.sentence(study, gate)}, {deciding.scope(gate[0])}."
        yield Statement(f"{outcome}: {claim}", "")


def _of_amendments(studies: Sequence[Study], rows: Judged) -> Iterator[Statement]:
    if not (names := [study.name for study in studies if study.is_exploratory]):
        return
    gates = [text_of(gate[0].exploratory_verdict) for study in studies for gate in study.gates]
    later = [text for _, tile in rows if (text := text_of(tile.row.exploratory_row_verdict))]
    parts = [f"the amended claims give {numbers.tally(gates)}"] * any(gates)
    if later:
        amended = numbers.count(len(later), "amended setting")
        parts.append(f"the method wins in {later.count(PAYS) or 'none'} of {amended}")
    rest = f"As exploratory results, {numbers.listing(parts)}." if parts else ""
    verb = "was" if len(names) == 1 else "were"
    amended = f"{numbers.listing(names, 4)} {verb} amended after test scores existed"
    yield Statement(f"{amended}, so the first verdicts stand.", rest)
