"""One method against one comparator, read from the store."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

from geoaft.gates.pooling import Part, pooled
from geoaft.gates.statistics import Difference, Scores, is_testable, paired
from geoaft.measures import Design, Metric
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import BASE
from geoaft.store.metrics import Store
from geoaft.store.record import DIVERGED

SEEDS_AND_DATA, SEEDS_AND_EXAMPLES = "seeds and their data", "seeds and examples"
EXAMPLES = "examples"
"""With one seed. The claim is about these trained models, and not about their methods."""
SEEDS = "seeds"
"""With one score for each seed on a shared test set, whose own noise is then left out."""
_NARROWEST_FIRST = (SEEDS, EXAMPLES, SEEDS_AND_EXAMPLES, SEEDS_AND_DATA)


def tested_over(design: Design, scores: Scores) -> str:
    """What a test of these scores takes to be a random sample."""
    if design == "redrawn":
        return SEEDS_AND_DATA
    if scores.ndim == 1:
        return SEEDS
    return EXAMPLES if len(scores) == 1 else SEEDS_AND_EXAMPLES


@dataclass(frozen=True)
class Comparison:
    estimate: float | None = None
    """The mean paired difference. Positive favours the method. None if a cell is missing."""
    difference: Difference | None = None
    """None if there is also only one score."""
    fault: str | None = None
    """Why the comparison may decide nothing."""
    nothing_learned: bool = False
    """Whether neither side beats `base` by more than the margin."""
    scores: Scores | None = None
    """The paired differences themselves, as (seeds,) or (seeds, examples)."""
    reach: float | None = None
    """The largest that one of them could be, if the scores are bounded."""
    tested_over: str | None = None
    examples: int | None = None
    """How many test examples it rests on, if the test is over examples."""
    parts: tuple[Part, ...] = ()
    """What was tested: the differences on each test set."""
    data_sets: tuple[Part, ...] = ()
    """Of a mean over regimes: the differences on each data set that is known to be another."""

    @classmethod
    def of(cls, part: Part, faults: list[str], idle: bool) -> Comparison:
        scores, reach, difference = part.scores, part.reach, None
        if is_testable(scores):
            difference = pooled([part]) if part.is_jackknifed else paired(scores, reach)
        fault = "; ".join(faults) or None
        return cls(float(scores.mean()), difference, fault, idle, scores, reach, parts=(part,))

    def interval(self, alpha: float) -> tuple[float | None, float | None]:
        return self.difference.interval(alpha) if self.difference else (None, None)


def final_scores(plan: Plan, store: Store, regime: str, method: str, metric: str) -> Scores | None:
    """A cell's test scores on the registered seeds, or None unless all are there.

    For a metric that is not a mean, its pseudo-values stand in for the examples' scores.
    """
    planned, seeds = plan.regimes[regime], plan.protocol.seeds.final
    if aggregation := planned.metrics[metric].aggregation:
        return store.pseudo_values(regime, method, aggregation, seeds, planned.predictions)
    return store.final(regime, method, metric, seeds, planned.examples_of(metric))


def compare(
    plan: Plan, store: Store, regime: str, metric: str, sides: tuple[str, str], margin: float
) -> Comparison:
    sign, seeds = plan.regimes[regime].metrics[metric].sign, plan.protocol.seeds.final
    scores, faults = [], []
    for side in sides:
        found = final_scores(plan, store, regime, side, metric)
        if found is None or store.final(regime, side, DIVERGED, seeds) is None:
            return Comparison(fault=f"{side} has no complete result")
        if fault := divergence(plan, store, regime, side):
            faults.append(fault)
        scores.append(sign * found)
    differences = scores[0] - scores[1]
    if plan.regimes[regime].design == "redrawn":
        differences = differences.reshape(len(seeds), -1).mean(1)
    base = final_scores(plan, store, regime, BASE, metric)
    idle = base is not None and all(s.mean() - (sign * base).mean() <= margin for s in scores)
    reach = reach_of(plan.regimes[regime].metrics[metric], *(sign * each for each in scores))
    size = plan.regimes[regime].setting.data.test_examples or differences.shape[-1]
    is_jackknifed = bool(plan.regimes[regime].metrics[metric].aggregation)
    return replace(
        Comparison.of(Part(differences, reach, is_jackknifed), faults, idle),
        tested_over=tested_over(plan.regimes[regime].design, differences),
        examples=size if differences.ndim == 2 else None,
    )


def divergence(plan: Plan, store: Store, regime: str, method: str) -> str | None:
    """Says so, if more of a cell's final fits diverged than the protocol allows."""
    diverged = store.final(regime, method, DIVERGED, plan.protocol.seeds.final)
    if diverged is None or diverged.mean() <= plan.protocol.statistics.max_diverged:
        return None
    return f"{method} diverged in {diverged.sum():.0f} of {len(diverged)} fits"


def reach_of(metric: Metric, *scores: Scores) -> float | None:
    """1 for a fraction that stays between 0 and 1, as accuracy does and recovery need not."""
    return 1.0 if metric.fraction and all(0 <= s.min() <= s.max() <= 1 for s in scores) else None


def identical_methods(plan: Plan, store: Store, regime: str) -> list[list[str]]:
    """Methods that got the same test scores, to the last bit. They are one method in effect."""
    planned, seeds, alike = plan.regimes[regime], plan.protocol.seeds.final, defaultdict(list)
    for method in planned.parameters:
        found = [
            store.final(regime, method, m, seeds, planned.examples_of(m)) for m in planned.metrics
        ]
        if scores := tuple(each.tobytes() for each in found if each is not None):
            alike[scores].append(method)
    return [methods for methods in alike.values() if len(methods) > 1]


def contrast(found: Mapping[str, Comparison]) -> Comparison:
    """The advantage in the first of two paired regimes, less the advantage in the second."""
    ours, theirs = found.values()
    faults = _faults(found)
    if ours.scores is None or theirs.scores is None:
        return Comparison(fault="; ".join(faults))
    idle = ours.nothing_learned and theirs.nothing_learned
    reach = ours.reach and theirs.reach and ours.reach + theirs.reach
    is_jackknifed = any(part.is_jackknifed for part in ours.parts)
    both = Comparison.of(Part(ours.scores - theirs.scores, reach, is_jackknifed), faults, idle)
    return replace(both, tested_over=ours.tested_over, examples=ours.examples)


def pool(found: Mapping[str, Comparison], digests: Mapping[str, str | None]) -> Comparison:
    """The mean advantage over regimes. Those with the same digest have the same test set."""
    fault = "; ".join(_faults(found)) or None
    if not all(each.difference for each in found.values()):
        return Comparison(fault=fault)
    own = {name: each.parts[0] for name, each in found.items()}
    data = {name: (digests[name] or name, own[name].scores.shape) for name in found}
    # Test sets of one size and no digest may be the same. If they are not, pairing does no harm.
    parts = averaged_by(((digests[name], own[name].scores.shape), own[name]) for name in found)
    difference, bases = pooled(parts), {each.tested_over for each in found.values()}
    return Comparison(
        difference.mean,
        difference,
        fault,
        all(each.nothing_learned for each in found.values()),
        # The claim is only as wide as its narrowest part.
        tested_over=next(basis for basis in _NARROWEST_FIRST if basis in bases),
        examples=sum({data[n]: each.examples or 0 for n, each in found.items()}.values()) or None,
        parts=tuple(parts),
        data_sets=tuple(averaged_by((data[name], own[name]) for name in found)),
    )


def averaged_by(parts: Iterable[tuple[Hashable, Part]]) -> list[Part]:
    """One part for each key."""
    groups = defaultdict(list)
    for key, part in parts:
        groups[key].append(part)
    return [Part.averaged(group) for group in groups.values()]


def _faults(found: Mapping[str, Comparison]) -> list[str]:
    return [f"in {regime}, {each.fault}" for regime, each in found.items() if each.fault]
