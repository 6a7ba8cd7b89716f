"""The scores of one fit, and what a set of them must have in common to be compared."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from geoaft.errors import InputError
from geoaft.hashing import sha256
from geoaft.measures import Metric, Observed

_HARDLY_ANY = 3  # examples

Values = Mapping[str, NDArray[np.float64]]
"""By metric: one score for each example or group, or a single one with no axis."""


@dataclass(frozen=True)
class Scored:
    """One fit on one split."""

    examples: tuple[str, ...] | None
    """Their names, in the order of the scores. None if the fit has only one score a metric."""
    values: Values

    @property
    def test_set(self) -> tuple[int | None, str | None]:
        """The number of examples or groups, and a digest of their names."""
        if self.examples is None:
            return None, None
        return len(next(iter(self.values.values()))), sha256(self.examples)


def fit_name(method: str, seed: int | None) -> str:
    return repr(method) if seed is None else f"seed {seed} of {method!r}"


def shared_examples(fits: Mapping[str, Scored]) -> tuple[str, ...] | None:
    """The examples that most of the fits have."""
    return Counter(fit.examples for fit in fits.values()).most_common(1)[0][0]


def refuse_other_examples(fits: Mapping[str, Scored], usual: tuple[str, ...] | None) -> None:
    """Each fit is under the name that an error should give it."""
    for name, fit in fits.items():
        if fit.examples == usual:
            continue
        if fit.examples is None or usual is None:
            has = "a single score" if fit.examples is None else "a score for each example"
            raise InputError(f"{name} has {has}, and other fits do not; score them all alike")
        ours, theirs = set(fit.examples), set(usual)
        faults = (
            _some("lacks", [each for each in usual if each not in ours]),
            _some("also has", [each for each in fit.examples if each not in theirs]),
        )
        raise InputError(
            f"{name} {' and '.join(filter(None, faults))}, unlike other fits; "
            "score every fit on the same examples"
        )


def _some(verb: str, examples: Sequence[str]) -> str:
    more = f" (and {len(examples) - 1:,} more)" * (len(examples) > 1)
    return f"{verb} the example {examples[0]!r:.100}{more}" if examples else ""


def copied_seeds(by_seed: Mapping[int, Values]) -> tuple[int, int] | None:
    """Two seeds that are one run, unless chance explains their equal scores.

    It does where every example has the same score, as at a ceiling, and where two other seeds
    differ on hardly any example. With one score for each seed, it does unless all seeds agree.
    """
    scores = {seed: np.stack([*values.values()]) for seed, values in by_seed.items()}
    apart = {(a, b): (scores[a] != scores[b]).any(0).sum() for a, b in combinations(scores, 2)}
    if not (pairs := [pair for pair, count in apart.items() if not count]):
        return None
    if (first := scores[pairs[0][0]]).ndim == 1:
        return pairs[0] if len(pairs) == len(apart) else None
    if any(0 < count <= min(_HARDLY_ANY, first.shape[1] / 20) for count in apart.values()):
        return None
    return next((pair for pair in pairs if np.ptp(scores[pair[0]], axis=1).any()), None)


def refuse_copies(method: str, by_seed: Mapping[int, Values]) -> None:
    if pair := copied_seeds(by_seed):
        raise InputError(
            f"seeds {pair[0]} and {pair[1]} of {method!r} are exact copies, which would pass for "
            "repeated runs; train each seed afresh, or register one seed. If no seed can change "
            "this method's scores, give it `allow_copies: true`"
        )


def observe(
    fits: Sequence[Scored], seeds: Sequence[int], metrics: Mapping[str, Metric]
) -> Observed:
    """Of fits that share their examples."""
    count, digest = fits[0].test_set
    return Observed(
        seeds=tuple(sorted(seeds)),
        test_examples=count,
        test_digest=digest,
        fractions=fractions([fit.values for fit in fits], metrics),
    )


def fractions(fits: Sequence[Values], metrics: Mapping[str, Metric]) -> tuple[str, ...]:
    """Scores between 0 and 1. Where lower is better they may be a small loss, unless all 0 or 1."""

    def fits_in(scores: NDArray[np.float64], metric: Metric) -> bool:
        within = (
            (scores >= 0) & (scores <= 1) if metric.higher_is_better else np.isin(scores, (0, 1))
        )
        return bool(np.all(within))

    return tuple(n for n in sorted(metrics) if all(fits_in(fit[n], metrics[n]) for fit in fits))
