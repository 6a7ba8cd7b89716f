"""What a study cannot show, and whose data and models it used. Both come from its lock."""

from collections.abc import Iterator

from geoaft.data.sets.catalogue import CATALOGUE
from geoaft.gates.audit import Finding
from geoaft.gates.statistics import failure_bound
from geoaft.protocol.cell import Setting
from geoaft.protocol.plan import Plan
from geoaft.report import numbers, regimes
from geoaft.report.summaries import Study

CHECKED = {
    "hashes": "The scores were made under this protocol, and are unchanged",
    "cells, seeds and examples": "Exactly the registered methods, seeds and examples are there",
    "seeds are not copies": "No two seeds are one run",
    "test split sealed": "No search saw a test score",
    "selections": "Each final fit is the trial that was best on validation",
    "metrics from predictions": "Metrics follow from the stored predictions",
    "trials and budgets": "Trials, steps and parameter counts are as frozen",
    "earlier results": "Results from before an amendment are unchanged",
    "verdicts": "Every verdict follows from the scores",
}
"""Each check of the audit, as what it confirms."""


def checks(study: Study) -> list[Finding]:
    """Imported results have no search, so a check of it would vouch for nothing."""
    is_imported = all(r.setting.runner == "imported" for r in study.plan.regimes.values())
    empty = ("test split sealed", "selections", "trials and budgets") if is_imported else ()
    return [each for each in study.checks if each.problems or each.check not in empty]


def limits(study: Study) -> Iterator[str]:
    plan = study.plan
    planned, seeds = list(plan.regimes.values()), plan.protocol.seeds
    cells = [cell for each in study.cells.values() for cell in each.values()]
    if missing := sum(cell.by_seed is None for cell in cells):
        yield f"{missing} of {len(cells)} cells have no complete result, and are marked as not run."
    yield scope(study)
    if any(map(regimes.is_synthetic, planned)):
        yield "Synthetic teachers test recovery of a known relation, not use on a natural task."
    if sizes := [size for regime in planned if (size := regime.setting.data.test_examples)]:
        covered = "seeds and examples" if len(seeds.final) > 1 else "examples"
        yield (
            f"A setting's seeds share one test set, of {numbers.span(sizes)} examples. Intervals "
            f"cover {covered}, but no other data set."
        )
    if any(regime.setting.options.get("redraw_classes") for regime in planned):
        yield (
            "Where seeds redraw the classes, intervals cover that draw from one data set. Its "
            "examples are used again by other seeds, so they do not cover new examples."
        )
    yield from _of_search(plan)
    if edges := sum(cell.choices_at_edge for cell in cells):
        choices = sum(cell.choices for cell in cells)
        yield f"{edges} of {choices} final fits use a value at the edge of their grid."
    if diverged := sum(cell.diverged for cell in cells):
        yield f"{numbers.count(diverged, 'final fit')} diverged, and scored as the unadapted model."
    yield from caveats(plan)
    if any("layers" in plan.regimes[name].setting.options for name in study.trained_here):
        yield (
            "For pretrained models, time, throughput and memory cover the adapted layers and the "
            "head only. Parameter counts include the head, which base also trains."
        )
    if study.trained_here:
        yield "Time and memory come from one short probe of each fit, on the hardware named here."
    if any(regime.resources for regime in planned):
        yield (
            "A command's time is the median of its chosen runs, from start to exit, and its memory "
            "is the peak of their largest process. Other jobs may have run beside them."
        )
    overlaps = {r.setting.stem: r.setting.data.overlaps for r in planned if r.setting.data.overlaps}
    if overlaps:
        found = numbers.listing(f"{count:,} in {stem}" for stem, count in overlaps.items())
        yield f"Examples found in two splits, and handled by the registered rule: {found}."


def _of_search(plan: Plan) -> Iterator[str]:
    """Of imported results, GeoAFT knows neither the search nor the budget."""
    settings = [r.setting for r in plan.regimes.values() if r.setting.runner != "imported"]
    if not settings:
        return
    seeds, search = plan.protocol.seeds, plan.protocol.search
    trials = f"Each method had {numbers.count(search.trials, 'trial')}"
    counts = [setting.options["steps"] for setting in settings if not setting.runner]
    steps = f", and {numbers.span(counts)} steps" if counts else ""
    if search.selection == "once":
        yield (
            f"{trials} on {numbers.count(len(seeds.search), 'search seed')}{steps}. Claims "
            "are about the chosen settings, since intervals leave out the luck of the search."
        )
    else:
        luck = "include" if len(seeds.final) > 1 else "leave out"
        yield f"{trials} for each seed{steps}. Intervals {luck} the luck of the search."
    yield "Another budget may order the methods otherwise."


def scope(study: Study) -> str:
    """What the study's claims are about, and what their tests leave out."""
    if study.has_one_seed:
        return (
            "Claims are about these trained models. With one seed, tests are over the examples, "
            "and another training run may order the methods otherwise."
        )
    if not (names := study.without_examples):
        return _typical_run(study)
    return (
        f"{_typical_run(study)} In {numbers.listing(names, 4)} there is only a score for each "
        "seed, so tests are over seeds, and the test set's own noise is left out."
    )


def _typical_run(study: Study) -> str:
    protocol = study.first_plan.protocol
    seeds, alpha = len(protocol.seeds.final), protocol.statistics.alpha
    unseen = failure_bound(0, seeds, alpha)
    text = (
        f"Claims are about a typical run. A kind of failure that {numbers.count(seeds, 'seed')} "
        f"did not show may still strike up to {unseen:.0%} of runs ({1 - alpha:.0%} bound)."
    )
    worst = max(
        (gate[0].failure_bound for gate in study.gates if gate[0].failure_bound > unseen + 1e-9),
        default=0,
    )
    return f"{text} Where fits diverged, the bound is up to {worst:.0%}." if worst else text


def caveats(*plans: Plan) -> Iterator[str]:
    """The limits that must stand beside the map too."""
    if any(regimes.is_emulated(regime) for plan in plans for regime in plan.regimes.values()):
        yield (
            "Every precision but fp32 is emulated: weights are rounded and arithmetic stays in "
            "float32, so nothing here says that it is faster."
        )
    settings = [regime.setting for plan in plans for regime in plan.regimes.values()]
    if any(setting.options.get("qk_dim") for setting in settings if not setting.runner):
        yield "Narrow heads (qk_dim) are emulated at the full width, so they save no time here."
    if any("model" in entry.sweep for plan in plans for entry in plan.protocol.regimes.values()):
        yield "Where the model is swept, its size is confounded with any change of pretraining."


def data_credits(study: Study) -> Iterator[str]:
    plan = study.plan
    settings = [regime.setting for regime in plan.regimes.values()]
    names = sorted({name for each in settings for table, name in each.uses if table == "data set"})
    entries = dict.fromkeys(CATALOGUE[name] for name in names if name in CATALOGUE)
    for entry in entries:
        yield f"{entry.title}, by {entry.credit}. {entry.citation}. Licence: {entry.licence}."
    yield from dict.fromkeys(note for setting in settings for note in _of_data(setting))
    for name, digest in sorted((frozen := plan.hashes()).items()):
        if name not in CATALOGUE:  # a model, a plug-in's data or the user's own
            yield f"{name}, frozen at {digest[:12]}."
    for observed in study.results.store.provenance.observed.values():
        later = (each for each in observed.hashes.items() if each[0] not in frozen)
        yield from (f"{name}, imported at {digest[:12]}." for name, digest in later)


def _of_data(setting: Setting) -> Iterator[str]:
    if columns := setting.data.columns:
        yield f"The features of {setting.stem} are {numbers.listing(columns, 100)}."
    if piloted := setting.data.piloted:
        scored = numbers.count(piloted, "example")
        yield f"Pilots scored {scored} of {setting.stem}, and test has none of them."


def machines(study: Study) -> list[str]:
    facts = (e.hardware | e.packages for e in study.results.store.provenance.environments)
    return list(dict.fromkeys(map(numbers.choice, facts)))
