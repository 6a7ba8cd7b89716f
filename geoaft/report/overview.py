"""The overview's map: in each setting, how the mapped method did, and what could be best."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from geoaft.gates.comparison import compare
from geoaft.gates.map_rule import read_row
from geoaft.protocol.schema import BASE
from geoaft.report import definitions, numbers
from geoaft.report.regime_map import Tile, line_of
from geoaft.report.summaries import Study

_NAMED = 3


class Choice(NamedTuple):
    method: str
    cost: str


class Gain(NamedTuple):
    text: str
    is_shown: bool
    """Whether its interval lies above zero."""


@dataclass(frozen=True)
class Setting:
    study: Study
    regime: str

    @property
    def title(self) -> str:
        return self.study.title(self.regime)

    @property
    def units(self) -> str:
        """Of its leads, unless they are in points."""
        name = self.overall.row.metric if self.overall else None
        return "" if (scale := self.study.scale(self.regime, name)) == "points" else scale

    @property
    def gap(self) -> str:
        """Why no method could be the best."""
        if (cells := self.study.cells.get(self.regime)) is None:
            return "removed by an amendment"
        return "diverged" if any(cell.diverged for cell in cells.values()) else "not run"

    @cached_property
    def overall(self) -> Tile | None:
        line = line_of(self.study, self.regime)
        return line.overall if line else None

    @cached_property
    def gain(self) -> Gain | None:
        """Of the mapped method over `base`, whether or not the map lists that, as first scored."""
        if self.overall is None:
            return None
        study, regime, row = self.study, self.regime, self.overall.row
        stored = study.stored_at(row.revision) or study.results
        plan, sides = stored.lock.current, (row.method, BASE)
        if regime not in plan.regimes or row.method == BASE:
            return None
        found = compare(plan, stored.store, regime, row.metric, sides, 0)
        if found.estimate is None:
            return None
        lower = read_row([found.difference], 0, plan.protocol.statistics.alpha)[0].lower
        is_shown = lower is not None and lower > 0 and not found.fault
        text = numbers.brief(found.estimate, study.metric(regime, row.metric), row.margin)
        return Gain(text + "*" * is_shown + self.overall.dagger, is_shown)

    @cached_property
    def choices(self) -> list[Choice]:
        """Of those that could be best: the first by their means, and the smallest."""
        best, cells = self.study.best(self.regime), self.study.cells.get(self.regime, {})
        sizes = {name: cells[name].costs["trainable_parameters"] or 0 for name in best}
        smallest = [min(best, key=sizes.__getitem__)] if best else []
        kept = list(dict.fromkeys([*best[:1], *smallest, *best]))[:_NAMED]
        return [Choice(name, cells[name].cost) for name in best if name in kept]

    @property
    def more(self) -> int:
        return len(self.study.best(self.regime)) - len(self.choices)


def mapped(studies: Sequence[Study]) -> dict[str, list[Setting]]:
    """By study. Generated data give no advice, so they are shown only where there is no other."""
    shown = [study for study in studies if not study.synthetic] or studies
    return {study.name: settings(study) for study in shown}


def settings(study: Study) -> list[Setting]:
    names = dict.fromkeys([*study.plan.regimes, *study.comparisons])
    return [Setting(study, name) for name in names]


def subject(found: Sequence[Setting]) -> str:
    """One name for the methods that these settings map."""
    methods = [(each.study, each.overall.row.method) for each in found if each.overall]
    if all(study.is_geometry(method) for study, method in methods):
        return "GeoAFT"
    names = {str(method) for _, method in methods}
    return names.pop() if len(names) == 1 else "the mapped method"


def glossary(shown: dict[str, list[Setting]]) -> dict[str, list[str]]:
    """The methods that the map names, by what they are."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for setting in (each for group in shown.values() for each in group):
        row = setting.overall.row if setting.overall else None
        names = [*([row.method, row.comparator] if row else []), *dict(setting.choices)]
        for name in names:
            plan = setting.study.plan_with(setting.regime, name)
            if name in plan.methods and plan.methods[name].kind != "external":
                found[definitions.meaning(plan, name)][name] = None
    return {text: list(names) for text, names in sorted(found.items(), key=lambda i: list(i[1]))}
