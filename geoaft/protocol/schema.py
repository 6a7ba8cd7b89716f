"""The preregistration format, as far as it does not depend on a task or a method."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from geoaft.errors import InputError, unknown
from geoaft.options import Earlier, Options
from geoaft.registry import Component

BASE = "base"
"""The method that every built-in task runs, whether or not it is listed."""
RESERVED_NAMES = ("all", "published")
MAX_CELLS = 5000
MAX_SEEDS = 1000
MAX_TRIALS = 256

Run = Literal["default", "on_request", "by_name"]
Selection = Literal["per_seed", "once"]
GateKind = Literal["superiority", "non_inferiority", "equivalence", "regime_contrast"]


def unused(value: Any) -> bool:
    """A key that joined format 1 later is written only where it is used, so it moves no hash."""
    return not value


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if repeated := [value for value, times in Counter(values).items() if times > 1]:
        raise InputError(f"{repeated[0]!r} is listed twice; list it once")
    return values


def _single(value: Any) -> Any:
    if isinstance(value, dict | list):
        raise InputError("expected one value; to vary part of a block, use a key like `teacher.p`")
    return value


def _one_or_list(value: Any) -> Any:
    names = value if isinstance(value, list | tuple) else [value]
    if any(type(name) not in (str, int, float) for name in names):
        raise InputError("expected a regime's name, or a list of names such as [a, b]")
    return value


def _printable(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise InputError(f"{name!r} cannot be a name; use printable characters")
    return name


def _study_name(name: str) -> str:
    if name.lower() in RESERVED_NAMES:
        raise InputError(f"{name!r} is reserved; choose another name")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise InputError(f"{name!r} will name a folder; use up to 64 of a-z, A-Z, 0-9, - and _")
    return name


def _python_file(name: str) -> str:
    if not name.endswith(".py") or PureWindowsPath(name).anchor:
        raise InputError(f"expected a .py file, relative to the preregistration; got {name!r}")
    return name


def _check_names(names: Iterable[str], methods: set[str], *key: str) -> None:
    for name in names:
        if name not in methods:
            raise InputError(unknown("method", name, methods), *key)


Name = Annotated[str, Field(max_length=200), AfterValidator(_printable)]
StudyName = Annotated[str, AfterValidator(_study_name)]
Names = Annotated[tuple[Name, ...], Field(min_length=1), AfterValidator(_distinct)]
SeedList = Annotated[
    tuple[Annotated[int, Field(ge=0, lt=2**63)], ...],
    Field(max_length=MAX_SEEDS),
    AfterValidator(_distinct),
    AfterValidator(lambda seeds: tuple(sorted(seeds))),
]
Axis = Annotated[
    tuple[Annotated[bool | int | float | str | None, BeforeValidator(_single)], ...],
    Field(min_length=1),
    AfterValidator(_distinct),
]
MapMargin = Annotated[float, Field(gt=0)]


class Seeds(Options):
    search: SeedList = ()
    """The seeds of a pilot and, with `selection: once`, of the search. They never see test."""
    final: SeedList = ()
    """The seeds whose chosen fits are scored on test, once. Imported results may bring theirs."""

    @model_validator(mode="after")
    def _apart(self) -> Self:
        if shared := sorted(set(self.search) & set(self.final)):
            raise InputError(
                f"{shared} are also search seeds; use seeds that chose nothing", "final"
            )
        return self


class Search(Options):
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)]
    """The size of every method's grid."""
    selection: Annotated[Selection, Earlier("once")] = Field(
        default="per_seed", exclude_if=lambda value: value == "once"
    )
    """`per_seed`: each final seed searches for itself. `once`: the search seeds choose for all."""
    metric: str | None = Field(default=None, exclude_if=unused)
    """What chooses trials and checkpoints. By default, each regime's main metric."""


class Statistics(Options):
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    correction: Literal["holm"] = "holm"
    max_diverged: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """Past this share of diverged final fits on either side, a gate is invalid."""


class Repeatability(Options):
    threads: Annotated[int, Field(ge=1, le=256)] = 1
    """Training threads per job. They are registered because they can change round-off."""
    tolerance: Annotated[float, Field(ge=0)] = 0.01
    """How far a fit's main metric may move when it is replayed on other hardware or code."""


class Resources(Options):
    """What one run of a user's command needs. Changing it repeats no finished run."""

    minutes: Annotated[float, Field(gt=0, le=100_000)] = 120
    """Its time limit, past which it is stopped."""
    mem_mb: Annotated[int, Field(ge=1)] = 8_000
    threads: Annotated[int, Field(ge=1, le=256)] | None = None
    """By default, `repeatability.threads`."""
    gpus: Annotated[int, Field(ge=0, le=64)] = 0


class RegimeEntry(Options, extra="allow"):
    """A task and its options."""

    task: str
    sweep: dict[str, Axis] = Field(default_factory=dict)
    """One regime for each combination of these options."""
    one_at_a_time: bool = Field(default=False, exclude_if=unused)
    """Sweep each option alone, from a centre that has the first value of every list."""
    metric: str | None = Field(default=None, exclude_if=unused)
    """The main metric, in place of the task's."""
    margin: MapMargin | None = None
    """The regime map's margin here, in place of the study's."""
    methods: Names | None = None
    """The methods that run here, beside `base`. By default, all."""
    only_first: tuple[Name, ...] = Field(default=(), exclude_if=unused)
    """The methods that run only in the sweep's first regime, such as a costly reference."""

    @model_validator(mode="after")
    def _has_sweep(self) -> Self:
        for key in ("one_at_a_time", "only_first"):
            if getattr(self, key) and not self.sweep:
                raise InputError("this is about a `sweep`; add one, or remove the key", key)
        if self.only_first and self.task == "imported":
            raise InputError("nothing trains here; list each regime's `methods`", "only_first")
        return self

    @property
    def centre(self) -> dict[str, Any] | None:
        return (
            {key: values[0] for key, values in self.sweep.items()} if self.one_at_a_time else None
        )


class MethodEntry(Options, extra="allow"):
    """A kind of method and its options."""

    kind: str
    grid: dict[str, Axis] = Field(default_factory=dict)
    """One trial for each combination of these options."""


class Sides(Options):
    method: Name
    comparators: Names

    def check_names(self, methods: set[str], *key: str) -> None:
        _check_names([self.method], methods, *key, "method")
        _check_names(self.comparators, methods, *key, "comparators")
        if self.method in self.comparators:
            raise InputError(
                f"{self.method!r} is the method itself; remove it", *key, "comparators"
            )


class MapRule(Sides):
    margin: MapMargin
    """In the units of each task's main metric."""


class Gate(Sides):
    kind: GateKind
    regime: Annotated[str | tuple[str, ...], BeforeValidator(_one_or_list)]
    """With a list, the claim is about the mean over those regimes, with equal weights."""
    reference: str | None = Field(default=None, exclude_if=unused)
    """In a `regime_contrast`, the regime where the method's advantage is claimed to be smaller."""
    metric: str | None = None
    """By default, each regime's main metric."""
    margin: Annotated[float, Field(ge=0)]
    """In the metric's own units."""
    max_parameter_ratio: Annotated[float, Field(gt=0)] | None = None
    """The most trainable parameters that the method may have, over each comparator's."""

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.kind == "equivalence" and not self.margin:
            raise InputError(
                "no data can show equivalence within 0; give a positive margin", "margin"
            )
        if self.kind == "regime_contrast" and not self.reference:
            raise InputError("a regime_contrast needs the regime to contrast with", "reference")
        if self.kind == "regime_contrast" and not isinstance(self.regime, str):
            raise InputError("a regime_contrast takes one regime, not a list", "regime")
        if self.kind != "regime_contrast" and self.reference is not None:
            raise InputError("only `kind: regime_contrast` takes this key; remove it", "reference")
        return self

    @property
    def pooled(self) -> tuple[str, ...]:
        """The regimes that it averages, if any."""
        return () if isinstance(self.regime, str) else self.regime

    @property
    def place(self) -> str:
        """Its regime, or its list of them as tables show it."""
        return self.regime if isinstance(self.regime, str) else f"[{', '.join(self.regime)}]"

    @property
    def measure(self) -> str:
        """Its metric, as tables show it. A lock names none where the regimes' main ones differ."""
        return self.metric or "main metrics"

    def regimes(self, regime: str) -> tuple[str, ...]:
        """The regimes that the gate reads, where it stands in `regime`."""
        return self.pooled or ((regime, self.reference) if self.reference else (regime,))

    def pairs(self, regime: str) -> list[tuple[str, str]]:
        """The regime and method of each cell that it reads there."""
        return list(product(self.regimes(regime), (self.method, *self.comparators)))

    def within_budget(self, parameters: float, comparators_parameters: float) -> bool:
        ratio = self.max_parameter_ratio
        return ratio is None or parameters <= ratio * comparators_parameters * (1 + 1e-12)


class Ladder(Options):
    """A family of conventional scorers."""

    methods: Annotated[tuple[Name, ...], AfterValidator(_distinct)] = ()
    """The family at each budget."""
    exact: Literal["beyond_bilinear", "beyond_key_bias", "compile_error"] | None = None
    """The measure that is zero, to round-off, if the family holds a geometry exactly."""


class KindsRule(Options):
    methods: Names
    """The geometries to classify, each in the regimes where it runs."""
    against: Annotated[dict[Name, Ladder], Field(min_length=1)]
    margin: MapMargin
    multiple: Annotated[float, Field(gt=1)] = 2.0
    """A geometry is economical if a match takes at least this many times its parameters."""
    tolerance: Annotated[float, Field(ge=0)] = 1e-10


class Plugin(Options):
    """A plug-in file, as it was frozen."""

    sha256: str
    provides: tuple[Component, ...]


def provide(plugins: Mapping[str, Plugin], components: Iterable[Component]) -> bool:
    """Whether any of the components is a plug-in's."""
    return any(each in plugin.provides for each in components for plugin in plugins.values())


class StudyKeys(Options):
    """The keys that a file and its lock have in common."""

    format: Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
    study: StudyName
    question: Annotated[str, AfterValidator(lambda text: " ".join(text.split()))] = ""
    seeds: Seeds = Seeds()
    search: Search = Search(trials=1)
    regimes: Annotated[dict[Name, RegimeEntry], Field(min_length=1)]
    methods: Annotated[dict[Name, MethodEntry], Field(min_length=1)]
    statistics: Statistics = Statistics()
    repeatability: Repeatability = Repeatability()
    map: MapRule | None = None
    kinds: KindsRule | None = None
    gates: dict[Name, Gate] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        methods = {BASE, *self.methods}
        tasks = {regime.task for regime in self.regimes.values()}
        if tasks <= {"external", "imported"}:
            methods = set(self.methods)
        for name, regime in self.regimes.items():
            _check_names(regime.methods or (), methods, "regimes", name, "methods")
            mapped = [self.map.method, *self.map.comparators] if self.map else []
            for method in (method for method in regime.only_first if method in mapped):
                problem = f"the map needs {method!r} in every regime; take it out of one of the two"
                raise InputError(problem, "regimes", name, "only_first")
        if self.kinds:
            _check_names(self.kinds.methods, methods, "kinds", "methods")
            for name, ladder in self.kinds.against.items():
                _check_names(ladder.methods, methods, "kinds", "against", name, "methods")
        if self.map:
            self.map.check_names(methods, "map")
        for name, gate in self.gates.items():
            gate.check_names(methods, "gates", name)
        kinds = (BASE,) if tasks - {"external", "imported"} else (BASE, "external")
        if BASE in self.methods and self.methods[BASE].kind not in kinds:
            raise InputError("this name is kept for `kind: base`; choose another", "methods", BASE)
        return self


class Protocol(StudyKeys):
    plugins: dict[str, Plugin] = Field(default_factory=dict, exclude_if=unused)


class Preregistration(StudyKeys):
    """The file: a protocol, and when to run it, which is outside the hash."""

    plugins: Annotated[
        tuple[Annotated[str, AfterValidator(_python_file)], ...], AfterValidator(_distinct)
    ] = ()
    """Python files that add families, methods, tasks or data sets."""
    run: Run = "default"

    @model_validator(mode="after")
    def _can_train(self) -> Self:
        """Imported results need no seeds and no search, and a command no search seeds."""
        tasks = {regime.task for regime in self.regimes.values()} - {"imported"}
        is_built_in = bool(tasks - {"external"})
        for block, is_needed in (("seeds", tasks), ("search", is_built_in)):
            if is_needed and block not in self.model_fields_set:
                raise InputError("this key is required; add it", block)
        if tasks and not self.seeds.final:
            raise InputError("list at least one seed", "seeds", "final")
        if (is_built_in or (tasks and self.search.selection == "once")) and not self.seeds.search:
            raise InputError("list at least one seed", "seeds", "search")
        return self
