"""Differences → verdicts, as pure functions: intersection-union within a gate, Holm across."""

from collections.abc import Sequence
from dataclasses import dataclass

from statsmodels.stats.multitest import multipletests

from geoaft.gates.statistics import Difference
from geoaft.protocol.schema import GateKind


def boundaries(kind: GateKind, margin: float) -> tuple[float, float | None]:
    """The claim is that the difference lies above the first, and below the second if any."""
    if kind in ("superiority", "regime_contrast"):
        return margin, None
    return -margin, margin if kind == "equivalence" else None


def p_for(kind: GateKind, margin: float, difference: Difference) -> float:
    low, high = boundaries(kind, margin)
    return max(difference.p_above(low), 0.0 if high is None else difference.p_below(high))


@dataclass(frozen=True)
class Claim:
    kind: GateKind
    margin: float
    differences: Sequence[Difference]
    """One for each comparator."""

    def p_value(self) -> float:
        """The claim needs every comparator, boundary and test, so the largest p is valid."""
        return max(p_for(self.kind, self.margin, each) for each in self.differences)

    def p_reversed(self) -> float:
        """One comparator or boundary can rule the claim out, so the smallest p pays for all."""
        low, high = boundaries(self.kind, self.margin)
        values = [each.p_below(low) for each in self.differences]
        if high is not None:
            values += [each.p_above(high) for each in self.differences]
        return min(1.0, min(values) * len(values))


@dataclass(frozen=True)
class Decision:
    verdict: str
    p_value: float
    p_adjusted: float
    p_reversed: float
    p_reversed_adjusted: float


def holm(p_values: Sequence[float]) -> list[float]:
    return list(map(float, multipletests(p_values, method="holm")[1])) if p_values else []


def decide(p_values: Sequence[tuple[float, float]], alpha: float) -> list[Decision]:
    """A study's verdicts, from each gate's p for its claim and against it."""
    forward, backward = (holm([pair[side] for pair in p_values]) for side in (0, 1))
    return [
        Decision(gate_verdict(adjusted, reverse, alpha), p, adjusted, p_reversed, reverse)
        for (p, p_reversed), adjusted, reverse in zip(p_values, forward, backward, strict=True)
    ]


def gate_verdict(p_adjusted: float, p_reversed_adjusted: float, alpha: float) -> str:
    if p_adjusted <= alpha:
        return "passed"
    return "failed" if p_reversed_adjusted <= alpha else "inconclusive"
