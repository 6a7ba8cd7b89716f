"""What tasks and methods answered about a protocol, so that later stages need not load them."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from geoaft.measures import Design, Metric, Observed
from geoaft.options import Options
from geoaft.protocol.cell import Cell, Grid, Setting
from geoaft.protocol.schema import BASE, Gate, Protocol, Resources, provide, unused

CENTRE = "centre"
GateKey = tuple[str, str]
"""A gate's name and its regime. A gate on a swept regime stands once for each value.

A gate on a list of regimes stands once, in a "regime" such as `[a, b]`."""


def regime_name(
    stem: str, choice: Mapping[str, Any], centre: Mapping[str, Any] | None = None
) -> str:
    """Such as `digits:latent_dim=4`, for one combination of a sweep.

    Around a centre, the name holds only what differs from it.
    """
    parts = [f"{key}={value}" for key, value in sorted(off_centre(choice, centre).items())]
    return ":".join([stem, *(parts or [CENTRE] * bool(centre))])


def off_centre(choice: Mapping[str, Any], centre: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in choice.items() if not centre or value != centre[key]}


class Regime(Options):
    setting: Setting
    design: Design
    metrics: dict[str, Metric]
    main_metric: str
    parameters: dict[str, tuple[int, ...]]
    """Trainable parameters, by trial, of each method that runs here."""
    trains_alone: bool | None = Field(default=None, exclude_if=lambda value: value is None)
    """Whether its fits train one at a time, and not stacked. Format 1 does not say."""
    resources: Resources | None = Field(default=None, exclude_if=unused)
    """Of a user's command."""
    observed: Observed | None = Field(default=None, exclude_if=unused)
    """In a lock: of imported results that existed when it was frozen."""

    def settled(self, observed: Observed | None) -> Regime:
        if (observed := self.observed or observed) is None:
            return self
        facts = observed.model_dump(include={"test_examples", "test_digest"})
        data = self.setting.data.model_copy(update=facts)
        has_examples = observed.test_examples is not None
        metrics = {
            name: metric.model_copy(
                update={"per_example": has_examples, "fraction": name in observed.fractions}
            )
            for name, metric in self.metrics.items()
        }
        setting = self.setting.model_copy(update={"data": data})
        return self.model_copy(
            update={"setting": setting, "metrics": metrics, "observed": observed}
        )

    @property
    def awaits_scores(self) -> bool:
        """Whether its examples and its scale are still unknown."""
        return bool(self.setting.runner) and self.observed is None

    @property
    def seeds_per_job(self) -> int:
        if self.trains_alone is not None:
            return 1 if self.trains_alone else 10
        return 1 if "layers" in self.setting.options else 32

    def examples_of(self, metric: str) -> int | None:
        """How many values of a metric the store holds for each final fit, if more than one."""
        return self.setting.data.test_examples if self.metrics[metric].per_example else None

    def has_examples(self, metric: str) -> bool:
        """Whether a test of the metric is over shared examples too, and not over seeds alone."""
        kind = self.metrics[metric]
        return self.design == "crossed" and bool(kind.per_example or kind.aggregation)

    @property
    def predictions(self) -> int:
        """How many the store holds for each final fit."""
        data, needed = self.setting.data, any(m.aggregation for m in self.metrics.values())
        return (data.test_rows or data.test_examples or 0) * needed

    def is_paired_with(self, other: Regime) -> bool:
        """Whether two regimes of a sweep have scores that match, one for one."""
        if "redrawn" in (self.design, other.design):
            return self.design == other.design
        ours, theirs = self.setting, other.setting
        if ours.data.test_digest and theirs.data.test_digest:
            return ours.data.test_digest == theirs.data.test_digest
        # Early locks hold no digest. In their one crossed task, these two options fix the test set.
        return ours.task == "prototype" and all(
            ours.options[key] == theirs.options[key] for key in ("data", "splits")
        )


class Plan(Options):
    """A protocol with every default filled in, and the regimes and trials that it stands for."""

    protocol: Protocol
    regimes: dict[str, Regime]
    methods: dict[str, Grid]

    def settled(self, observed: Mapping[str, Observed]) -> Self:
        """With what scores from outside have shown: their examples, their scale and their seeds.

        Statistics and reports can then treat those regimes as they do any other.
        """
        if not (outside := self.outside()):
            return self
        regimes = {name: self.regimes[name].settled(observed.get(name)) for name in outside}
        known = filter(None, (regime.observed for regime in regimes.values()))
        final = self.protocol.seeds.final or next((each.seeds for each in known), (0,))
        seeds = self.protocol.seeds.model_copy(update={"final": final})
        protocol = self.protocol.model_copy(update={"seeds": seeds})
        return self.model_copy(update={"protocol": protocol, "regimes": self.regimes | regimes})

    def outside(self) -> list[str]:
        """The regimes whose scores come from a user's command or files."""
        return [name for name, regime in self.regimes.items() if regime.setting.runner]

    def built_in_pairs(self) -> list[tuple[str, str]]:
        return [pair for pair in self.pairs() if not self.regimes[pair[0]].setting.runner]

    def cell(self, regime: str, method: str) -> Cell:
        setting, grid = self.regimes[regime].setting, self.methods[method]
        plugins = self.protocol.plugins
        return Cell(
            regime=regime,
            method=method,
            setting=setting,
            grid=grid,
            search_seeds=self.protocol.seeds.search,
            final_seeds=self.protocol.seeds.final,
            selection=self.protocol.search.selection,
            is_searched=self.is_searched(regime, method),
            metrics=self.regimes[regime].metrics,
            selects_by=self.selects_by(regime),
            threads=self.protocol.repeatability.threads,
            plugins=plugins if provide(plugins, (*setting.uses, *grid.uses)) else {},
        )

    def selects_by(self, regime: str) -> str:
        return self.protocol.search.metric or self.regimes[regime].main_metric

    def searching_seeds(self) -> tuple[int, ...]:
        """The seeds on which a run trains every trial."""
        seeds = self.protocol.seeds
        return seeds.search if self.protocol.search.selection == "once" else seeds.final

    def fit_count(self, regime: str, method: str) -> int:
        search, finals = self.protocol.search, len(self.protocol.seeds.final)
        if not self.is_searched(regime, method):
            return finals
        return search.trials * len(self.searching_seeds()) + finals * (search.selection == "once")

    def pairs(self) -> list[tuple[str, str]]:
        """The regime and method of every cell."""
        return [(name, m) for name, regime in self.regimes.items() for m in regime.parameters]

    def named(self, name: str) -> list[str]:
        """The regimes that a name stands for: itself, or every value of its sweep."""
        return [key for key, regime in self.regimes.items() if name in (key, regime.setting.stem)]

    def gates(self) -> dict[GateKey, Gate]:
        gates = sorted(self.protocol.gates.items())
        return {(name, regime): gate for name, gate in gates for regime in self.places(gate)}

    def places(self, gate: Gate) -> list[str]:
        return [gate.place] if gate.pooled else self.named(gate.place)

    def metric_of(self, gate: Gate, regime: str) -> str:
        """The metric that a gate reads in one of its regimes."""
        return gate.metric or self.regimes[regime].main_metric

    def scale_of(self, gate: Gate, place: str) -> Metric:
        """What gives a gate's numbers their units, which all its regimes share."""
        first = gate.regimes(place)[0]
        return self.regimes[first].metrics[self.metric_of(gate, first)]

    def hashes(self) -> dict[str, str]:
        """Of every data set and local model, with the commit of every Hub model."""
        return {k: v for r in self.regimes.values() for k, v in r.setting.data.hashes.items()}

    def map_pairs(self) -> list[tuple[str, str]]:
        """The map's method and comparators. With no `map` block, each method and `base`."""
        if rule := self.protocol.map:
            return [(rule.method, comparator) for comparator in rule.comparators]
        beside = (r.parameters for r in self.regimes.values() if BASE in r.parameters)
        elsewhere = {name for name, grid in self.methods.items() if not grid.uses}.difference(
            *beside
        )
        return [(method, BASE) for method in self.methods if method not in (BASE, *elsewhere)]

    def map_margin(self, regime: str) -> float | None:
        if self.protocol.map is None:
            return None
        own = self.protocol.regimes[self.regimes[regime].setting.stem].margin
        return own or self.protocol.map.margin

    def is_searched(self, regime: str, method: str) -> bool:
        """A cell with nothing to train has nothing to choose."""
        if runner := self.regimes[regime].setting.runner:
            return runner == "external" and len(self.methods[method].trials) > 1
        return any(self.regimes[regime].parameters[method])

    def choice(self, method: str, trial: int) -> dict[str, Any]:
        """The values that a trial takes from its grid."""
        options = self.methods[method].trials[trial]
        return {key: options[key] for key in sorted(self.protocol.methods[method].grid)}

    def edges(self, method: str, *tied: int) -> list[str]:
        """The numeric options for which every one of these trials is at an end of the grid."""
        choices = [self.choice(method, trial) for trial in tied]
        return [
            key
            for key, values in sorted(self.protocol.methods[method].grid.items())
            if len(values) > 1
            and len(numbers := [v for v in values if type(v) in (int, float)]) == len(values)
            and all(each[key] in (min(numbers), max(numbers)) for each in choices)  # type: ignore[type-var]
        ]
