"""What a study's guarantees rest on where GeoAFT did not train. The audit and the report say it."""

from collections.abc import Iterator

from geoaft.data.scores.scored import copied_seeds
from geoaft.gates.results import Results

_COMMAND = (
    "scores come from the study's own command. GeoAFT hashed its files, ran every trial and seed, "
    "chose on validation, and kept only the chosen trial's test scores. That test examples are "
    "kept out of training, that methods get equal budgets, that the seed is used, and that scores "
    "are right all rest on that code."
)
_IMPORT = (
    "scores were computed elsewhere and imported. GeoAFT hashed them, and checked that methods "
    "share their examples and seeds. That test examples were kept out of training and tuning, "
    "that methods had equal budgets, that no run was left out, and that scores are right all rest "
    "on the code that made them."
)


def reliances(results: Results) -> Iterator[str]:
    plan = results.lock.current
    for runner, text in (("external", _COMMAND), ("imported", _IMPORT)):
        if stems := [r.setting.stem for r in plan.regimes.values() if r.setting.runner == runner]:
            yield f"In {', '.join(dict.fromkeys(stems))}, {text}"
    if plan.outside() and not (plan.source.get("seeds") or {}).get("final"):
        yield "No seeds were registered, so nothing shows that their number was fixed in advance."
    for regime, method, _ in copies(results):
        if plan.methods[method].allows_copies:
            yield f"In {regime}, seeds of {method} have the same scores, which the study allows."


def after_the_data(results: Results) -> Iterator[str]:
    """For results that existed when the protocol that first judged them was fixed."""
    late = []
    for name in results.lock.current.outside():
        plans = results.lock.revisions[results.rounds[0].revision :]
        first = next(plan.regimes[name] for plan in plans if name in plan.regimes).setting
        late += [first.stem] * bool(first.runner == "imported" and first.data.hashes)
    if late:
        yield (
            f"The analysis came after the data: the results of {', '.join(dict.fromkeys(late))} "
            "existed when the study was frozen or amended, so its claims and margins may have "
            "been chosen to fit them."
        )


def copies(results: Results) -> Iterator[tuple[str, str, tuple[int, int]]]:
    """Each regime and method from outside with two seeds that are one run, and those seeds."""
    plan, store = results.lock.current, results.store
    seeds = plan.protocol.seeds.final
    for name in plan.outside():
        regime = plan.regimes[name]
        for method in regime.parameters:
            found = {
                metric: scores
                for metric in regime.metrics
                if (scores := store.final(name, method, metric, seeds, regime.examples_of(metric)))
                is not None
            }
            by_seed = {s: {m: each[n] for m, each in found.items()} for n, s in enumerate(seeds)}
            if found and (pair := copied_seeds(by_seed)):
                yield name, method, pair
