"""The part of a plan that a user's command or results stand for."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from geoaft.data.scores.results import Source, Wanted
from geoaft.errors import InputError, under, unknown
from geoaft.measures import DataFacts, Observed
from geoaft.protocol import variants
from geoaft.protocol.cell import Grid, Setting
from geoaft.protocol.outside import SUPPLIED, External, ExternalMethod, Imported
from geoaft.protocol.plan import Plan, Regime
from geoaft.protocol.schema import BASE, MethodEntry, Preregistration
from geoaft.protocol.variants import Variants


def trials_of(
    name: str, entry: MethodEntry, trials: int, commands: Sequence[External]
) -> Variants[ExternalMethod]:
    """`commands` are those that run the method. One that is not trained needs no grid."""
    fixed = {"allow_copies": name == BASE} | (entry.model_extra or {})
    found = Variants.of(ExternalMethod, fixed, entry.grid, "grid")
    if varied := entry.grid.keys() & {"allow_copies"}:
        raise InputError("this is no setting to search; give it one value", "grid", *varied)
    used = {key for command in commands for key in command.wanted()}
    for key in found.items[0].placeholders:
        if key not in used:
            fields = ExternalMethod.model_fields
            raise InputError(
                f"no command has {{{key}}}, so it would have no effect; remove it or add that"
                if commands
                else unknown("key", key, fields),
                *["grid"] * (key in entry.grid),
                key,
            )
    count, is_untrained = variants.size(entry.grid), found.items[0].allow_copies
    if entry.grid and not commands:
        raise InputError("no command runs this method, so nothing is searched; remove it", "grid")
    if commands and count != trials and not (is_untrained and count == 1):
        raise variants.unequal_trials(count, trials)
    return found


def grid_of(trials: Sequence[ExternalMethod]) -> Grid:
    dumps = tuple(trial.model_dump(mode="json") for trial in trials)
    return Grid(kind="external", trials=dumps, uses=())


def regime_of(
    stem: str,
    task: External | Imported,
    grids: Mapping[str, Grid],
    written: Preregistration,
    home: Path,
) -> Regime:
    entry, metrics, observed = written.regimes[stem], task.measures(), None
    if entry.metric is not None and entry.metric not in metrics:
        raise InputError(unknown("metric", entry.metric, metrics), "metric")
    if not grids:
        raise InputError("no method runs here; add one with `kind: external`")
    if isinstance(task, External):
        _check_command(task, grids, len(written.seeds.final))
        hashes = task.hashes(home)
    else:
        expected = wanted(task, grids, written.seeds.final)
        if expected.absent(home):
            hashes = expected.hashes(home)
        else:
            hashes = (observed := expected.read(home)[1]).hashes
    setting = Setting(
        task=entry.task,
        options=task.model_dump(mode="json", exclude={"resources"}),
        stem=stem,
        data=DataFacts(hashes=hashes),
        uses=(),
        runner="external" if isinstance(task, External) else "imported",
    )
    return Regime(
        setting=setting,
        design="crossed",
        metrics=metrics,
        main_metric=entry.metric or next(iter(metrics)),
        parameters={
            name: tuple(trial["trainable_parameters"] or 0 for trial in grid.trials)
            for name, grid in grids.items()
        },
        trains_alone=True,
        resources=task.resources if isinstance(task, External) else None,
        observed=observed,
    )


def _check_command(task: External, grids: Mapping[str, Grid], seeds: int) -> None:
    if seeds > 1 and "seed" not in task.wanted():
        raise InputError('every seed would be the same run; pass it "{seed}"', "command")
    for name, grid in grids.items():
        own: Collection[str] = ExternalMethod.parse(grid.trials[0]).placeholders
        for key in sorted(task.wanted().difference(SUPPLIED, own, task.placeholders)):
            raise InputError(
                f"method {name!r} has no option for {{{key}}}; give it one or, for those "
                f"characters themselves, write {{{{{key}}}}}",
                "command",
            )
        for key in sorted(task.placeholders.keys() & own):
            raise InputError(f"method {name!r} sets this too; keep one of the two", key)


def wanted(task: Imported, grids: Mapping[str, Grid], seeds: Sequence[int]) -> Wanted:
    sources = [Source(task.results)] if isinstance(task.results, str) else []
    files: Mapping[str, Any] = {} if isinstance(task.results, str) else task.results
    with under("results"):
        for method, own in files.items():
            if method not in grids:
                raise InputError(unknown("method", method, grids))
            by_seed = {None: own} if isinstance(own, str) else {int(s): p for s, p in own.items()}
            sources += [Source(pattern, method, seed) for seed, pattern in by_seed.items()]
        if files and (lacking := [method for method in grids if method not in files]):
            raise InputError(f"{lacking[0]!r} has no file; add one, or list the regime's `methods`")
    may_copy = [name for name, grid in grids.items() if grid.allows_copies]
    return Wanted(sources, task.measures(), task.filter, list(grids), may_copy, seeds)


def checked(plan: Plan) -> Plan:
    """The plan, settled by the results that exist. It refuses claims that those could not bear."""
    refuse_other_seeds({name: r.observed for name, r in plan.regimes.items() if r.observed})
    for name in plan.outside():
        counts = plan.regimes[name].parameters
        if plan.protocol.kinds and counts.keys() & plan.protocol.kinds.methods:
            raise InputError("only geometries that GeoAFT trains can be classified", "kinds")
        for (gate_name, stands_in), gate in plan.gates().items():
            sides = (method for regime, method in gate.pairs(stands_in) if regime == name)
            lacking = [method for method in sides if not all(counts.get(method, ()))]
            if gate.max_parameter_ratio and lacking:
                problem = f"{lacking[0]!r} has no count; give it `trainable_parameters`"
                raise InputError(problem, "gates", gate_name, "max_parameter_ratio")
    return plan.settled({})


def refuse_other_seeds(observed: Mapping[str, Observed]) -> None:
    for (first, ours), (second, theirs) in pairwise(observed.items()):
        if ours.seeds != theirs.seeds:
            raise InputError(
                f"{first!r} has the seeds {list(ours.seeds)} and {second!r} has "
                f"{list(theirs.seeds)}; a study has one set of seeds, so make them two studies"
            )
